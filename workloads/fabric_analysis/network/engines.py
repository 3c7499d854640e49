"""The tables that each of OpenSM's routing engines computes for a fabric."""

from typing import get_args

from topologies.errors import InputError
from topologies.infiniband.emulated import Subnet
from topologies.infiniband.forwarding import bind_tables, ibsim, opensm
from topologies.infiniband.machines import Site
from topologies.model import RoutingMode, Topology
from topologies.routing.port_tables import PortTables

ENGINES = tuple(
    mode.removeprefix("opensm-") for mode in get_args(RoutingMode) if mode.startswith("opensm-")
)
MAX_TABLE_ENTRIES = 1_000_000
"""Switches times LIDs. OpenSM takes minutes on larger fabrics. Unlike a timeout, this limit gives
the same result on every machine."""
TIMEOUT_S = 120.0


def build_site(topology: Topology) -> Site:
    """Return `topology` as input for ibsim, or raise `InputError` if OpenSM cannot route it."""
    if ibsim.list_missing_requirements():
        raise InputError(f"OpenSM or ibsim is missing (sudo apt-get install {ibsim.PACKAGES})")
    switch_count = len(topology.list_names("switch"))
    lid_count = switch_count + sum(map(len, topology.adapters_of.values()))
    if switch_count * lid_count > MAX_TABLE_ENTRIES:
        raise InputError(
            f"tables of more than {MAX_TABLE_ENTRIES:,} entries take too long; the option"
            " `routing=opensm-ENGINE` analyzes the fabric under one engine"
        )
    return Site(Subnet(topology).inventory)


def compute_engine_tables(topology: Topology, site: Site, engine: str) -> PortTables:
    """Return the tables of `engine` for `topology` and its `site`, or raise `InputError`."""
    guids = [device.guid for device in site.inventory.devices if device.kind == "switch"]
    tables = bind_tables(topology, opensm.compute_tables(site, engine, guids, TIMEOUT_S)).tables
    assert tables
    return tables.ports
