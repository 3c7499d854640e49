"""Forwarding tables by address prefix, as a pure function of the topology.

They hold shortest paths, static or ECMP, or else the topology's own tables. With shortest paths, a
switch has routes only for the traffic that reaches it.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from topologies.model import Port, Topology
from topologies.routing.adapters import AdapterGraph, list_receivers
from topologies.routing.addressing import Destination, assign_prefixes, map_destinations
from topologies.routing.endpoint_tables import build_adapter_tables, build_main_tables
from topologies.routing.paths import Routes
from topologies.routing.port_tables import get_port_tables
from topologies.routing.search import compute_distances
from topologies.routing.static import compute_static_rows, order_adapters
from topologies.routing.tables import NO_ROUTE, ForwardingTable, get_subnet

type NextHops = dict[str, list[Port]]
"""Each node's ports on shortest paths to one destination, the farthest node first."""


class _Target(NamedTuple):
    """Prefixes that share their routes, which lead to the nearest of `adapters`."""

    prefixes: list[str]
    adapters: list[Port]


@lru_cache(maxsize=8)
def routes(topology: Topology) -> Routes:
    """Return the routes of `topology`.

    Results are cached, but each call hashes `topology`: call it outside loops.
    """
    prefixes, graph = assign_prefixes(topology), AdapterGraph(topology)
    is_multi_adapter = bool(topology.multi_adapter_endpoints)
    targets: list[_Target] = []
    if is_multi_adapter:
        destinations = map_destinations(topology, prefixes)
        targets += _list_adapter_targets(topology, graph, destinations)
        for name in topology.adapter_ips:
            if destinations[prefixes[name]].adapter is None:
                targets.append(_Target([prefixes[name]], topology.adapters_of[name]))
    else:
        for endpoint, adapters in topology.adapters_of.items():
            targets.append(_Target([prefixes[endpoint]], adapters))
    migrated_prefixes = []
    for vm in topology.list_names("vm"):
        host, prefix = topology.host_of(vm), prefixes[vm]
        if prefix != prefixes[host] and get_subnet(prefix) != prefixes[host]:
            migrated_prefixes.append(prefix)
            if not is_multi_adapter:
                targets.append(_Target([prefix], topology.adapters_of[host]))

    tables: dict[str, ForwardingTable] = {name: {} for name in topology.ports_of}
    upstream_buckets = {}
    if topology.routing == "ecmp":
        builder = _EcmpBuilder(topology, graph.neighbors, tables)
        for target in targets:
            builder.add_routes(*target)
        upstream_buckets = builder.upstream_buckets
    elif topology.tables:
        tables |= _copy_subnet_tables(topology, targets)
    else:
        tables |= _build_static_tables(topology, targets)
    for prefix in migrated_prefixes:
        # A switch without a route must drop the packets, or they follow the /24 to the old host.
        subnet = get_subnet(prefix)
        for switch in graph.neighbors:
            if subnet in tables[switch]:
                tables[switch].setdefault(prefix, ())

    for name, adapters in topology.adapters_of.items():
        if len(adapters) == 1 and adapters[0].up:
            tables[name][topology.default_prefix] = (adapters[0].number,)
    adapter_tables = {}
    if is_multi_adapter:
        adapter_tables = build_adapter_tables(topology, graph, destinations)
        node_destinations = {prefix: destinations[prefix] for prefix in prefixes.values()}
        for name, ips in topology.adapter_ips.items():
            if topology.by_name[name].prefix_length:  # no /24 covers these addresses
                node_destinations |= {f"{ip}/32": destinations[f"{ip}/32"] for ip in ips}
        tables |= {name: own_tables[0] for name, own_tables in adapter_tables.items()}
        tables |= build_main_tables(topology, graph, node_destinations)
    return Routes(tables, adapter_tables, prefixes, upstream_buckets, topology, graph)


def _list_adapter_targets(
    topology: Topology, graph: AdapterGraph, destinations: dict[str, Destination]
) -> list[_Target]:
    """Return each adapter, with all the `destinations` that it receives for."""
    prefixes: dict[Port, list[str]] = defaultdict(list)
    for prefix, (endpoint, adapter) in destinations.items():
        if adapter is not None:
            for uplink in list_receivers(graph.uplinks_of[endpoint], adapter):
                prefixes[topology.adapters_of[endpoint][uplink.adapter]].append(prefix)
    return [_Target(prefixes[port], [port]) for port in order_adapters(topology)]


def _build_static_tables(topology: Topology, targets: list[_Target]) -> dict[str, ForwardingTable]:
    rows = compute_static_rows(topology, [target.adapters for target in targets], is_complete=False)
    return {
        switch: {
            prefix: (number,)
            for target, number in zip(targets, row, strict=True)
            if number != NO_ROUTE
            for prefix in target.prefixes
        }
        for switch, row in zip(topology.list_names("switch"), rows, strict=True)
    }


def _copy_subnet_tables(topology: Topology, targets: list[_Target]) -> dict[str, ForwardingTable]:
    port_tables = get_port_tables(topology)
    columns = [port_tables.columns[adapter.node, adapter.number] for _, (adapter,) in targets]
    # Without a route, a prefix is unreachable, or a /32 would follow the /24 to another adapter.
    unreachable: ForwardingTable = {prefix: () for target in targets for prefix in target.prefixes}
    return {
        switch: unreachable
        | {
            prefix: (row[column],)
            for target, column in zip(targets, columns, strict=True)
            if row[column] != NO_ROUTE
            for prefix in target.prefixes
        }
        for switch, row in port_tables.egress_ports.items()
    }


class _EcmpBuilder:
    """Adds one destination at a time to `tables`."""

    def __init__(
        self,
        topology: Topology,
        neighbors: dict[str, list[str]],
        tables: dict[str, ForwardingTable],
    ) -> None:
        self.tables = tables
        self.upstream_buckets: dict[str, int] = {}
        self._ports_of, self._neighbors = topology.ports_of, neighbors
        self._active_ports = {
            name: [port for port in topology.ports_of[name].values() if port.up]
            for name in neighbors
        }
        self._source_buckets: dict[str, int] = {}
        for name, adapters in topology.adapters_of.items():
            active_adapters = [port for port in adapters if port.up]
            bucket_count = len(active_adapters) if name in topology.adapter_ips else 1
            for port in active_adapters:
                if bucket_count > self._source_buckets.get(port.peer, 0):
                    self._source_buckets[port.peer] = bucket_count

        # Consecutive destinations on the same switches share one search.
        self._leaves: set[str] = set()
        self._next_hops: NextHops = {}

    def add_routes(self, prefixes: list[str], adapters: list[Port]) -> None:
        """Add the switches' routes that lead all `prefixes` to the nearest of `adapters`."""
        last_hops: NextHops = {}
        for port in adapters:
            if port.up:
                last_hop = self._ports_of[port.peer][port.peer_number]
                last_hops.setdefault(port.peer, []).append(last_hop)
        if last_hops.keys() != self._leaves:
            self._leaves = set(last_hops)
            self._next_hops = dict(self._find_next_hops(self._leaves))
        self._add_ecmp_routes(prefixes, self._next_hops | last_hops)

    def _find_next_hops(self, leaves: set[str]) -> Iterator[tuple[str, list[Port]]]:
        """Yield each node with its ports on shortest paths to `leaves`, the farthest node first."""
        distances = compute_distances(sorted(leaves), self._neighbors.__getitem__)
        switches_by_distance: dict[int, set[str]] = {}
        for name, distance in distances.items():
            switches_by_distance.setdefault(distance, set()).add(name)
        for name, distance in reversed(distances.items()):
            nearer = switches_by_distance.get(distance - 1, ())
            yield name, [port for port in self._active_ports[name] if port.peer in nearer]

    def _add_ecmp_routes(self, prefixes: list[str], next_hops: NextHops) -> None:
        bucket_counts = dict(self._source_buckets)
        for name, ports in next_hops.items():
            if name not in bucket_counts:
                continue
            if len(ports) > 1 and bucket_counts[name] > self.upstream_buckets.get(name, 1):
                self.upstream_buckets[name] = bucket_counts[name]
            for prefix in prefixes:
                self.tables[name][prefix] = tuple([port.number for port in ports])
            downstream_count = bucket_counts[name] * len(ports)
            for port in ports:
                if downstream_count > bucket_counts.get(port.peer, 0):
                    bucket_counts[port.peer] = downstream_count
