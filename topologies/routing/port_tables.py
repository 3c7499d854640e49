"""The destination-based tables that a topology forwards by, and whose they are."""

from functools import lru_cache

from msgspec.structs import replace

from topologies.errors import InputError
from topologies.model import Topology
from topologies.routing.repair import RouteRepairer
from topologies.routing.static import compute_static_rows, order_adapters
from topologies.routing.tables import NO_ROUTE, PortTables, pack_row

__all__ = ["NO_ROUTE", "PortTables", "describe_routes", "get_port_tables"]


@lru_cache(maxsize=8)
def get_port_tables(topology: Topology) -> PortTables:
    """Return the tables of `topology` for the links that are up. Raise `InputError` under ECMP."""
    if topology.routing == "ecmp":
        raise InputError(
            "routing=ecmp selects a path for each flow, so it has no destination-based tables"
        )
    if not topology.tables:
        return _compute_tables(topology, None)
    tables = topology.tables.ports
    if tables.adapters != list_adapters(topology):  # a workload has added endpoints
        tables = _compute_tables(topology.with_links(lambda link: replace(link, up=True)), tables)
    if down_links := [link for link in topology.links if not link.up]:
        return RouteRepairer(topology, tables).repair(down_links).apply_to(tables)
    return tables


def list_adapters(topology: Topology) -> tuple[tuple[str, int], ...]:
    """Return `PortTables.adapters` for `topology`."""
    adapters_of = topology.adapters_of
    return tuple((name, port.number) for name in adapters_of for port in adapters_of[name])


def _compute_tables(topology: Topology, given: PortTables | None) -> PortTables:
    """Return tables with the columns of `given`, and static routes to all other adapters."""
    given_adapters = given.adapters if given else ()
    ports = [
        port
        for port in order_adapters(topology)
        if not (given and (port.node, port.number) in given.columns)
    ]
    rows = compute_static_rows(topology, [[port] for port in ports], is_complete=True)
    if given:
        for row, given_row in zip(rows, given.rows, strict=True):
            row.extend(given_row)
    routed_adapters = [*((port.node, port.number) for port in ports), *given_adapters]
    indexes = {adapter: index for index, adapter in enumerate(routed_adapters)}
    adapters = list_adapters(topology)
    order = [indexes[adapter] for adapter in adapters]
    packed_rows = tuple(pack_row([row[index] for index in order]) for row in rows)
    return PortTables(adapters, tuple(topology.list_names("switch")), packed_rows)


def describe_routes(topology: Topology) -> str:
    """Return a sentence that says whose routes `topology` forwards by."""
    if topology.tables and topology.routing != "ecmp":
        if topology.routing == "static":
            owner = f"the fabric's own, from the forwarding tables in {topology.tables.source}"
        else:
            owner = f"those that {topology.tables.source} computes for this cabling"
        return f"Routes are {owner}; after a failure testbed recomputes only the broken ones."
    if topology.routing == "ecmp":
        sentence = "Routes are testbed's own: each flow takes one of the shortest paths (ECMP)"
    else:
        sentence = "Routes are testbed's own balanced shortest paths"
    if topology.origin:
        return f"{sentence}; the real fabric's may differ, and `tables=PATH` loads them."
    return f"{sentence}."
