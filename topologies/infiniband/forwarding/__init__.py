"""A subnet manager's forwarding tables: loaded from files, or computed by OpenSM."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from topologies.errors import add_error_context
from topologies.infiniband.emulated import Subnet
from topologies.infiniband.forwarding.binding import bind_tables
from topologies.infiniband.forwarding.matching import FabricTables
from topologies.infiniband.forwarding.parser import read_tables
from topologies.infiniband.machines import Site
from topologies.model import RoutingMode, Topology
lazy from topologies.infiniband.forwarding import opensm

__all__ = ["FabricTables", "add_tables", "bind_tables", "load_fabric_tables"]


def load_fabric_tables(
    site: Site, routing: RoutingMode, path: Path | None, switch_guids: Iterable[int]
) -> FabricTables:
    """Return the tables of `site` in `path`, or else OpenSM's for the planes of `switch_guids`."""
    if not path:
        with add_error_context(f"routing={routing}"):
            return opensm.compute_tables(site, routing.removeprefix("opensm-"), switch_guids)
    with add_error_context(f"tables: {path}"):
        fabric = FabricTables(site, read_tables(path), path.resolve().name)
        fabric.check_same_fabric()
    return fabric


def add_tables(topology: Topology, routing: RoutingMode, path: Path | None = None) -> Topology:
    """Return `topology` with the tables in `path`, or with those of the OpenSM engine `routing`."""
    site = Site(Subnet(topology.with_links(lambda link: replace(link, up=True))).inventory)
    switch_guids = [device.guid for device in site.inventory.devices if device.kind == "switch"]
    fabric = load_fabric_tables(site, routing, path, switch_guids)
    return bind_tables(replace(topology, routing=routing), fabric)
