"""Kernel routes: of the VMs and endpoints on any data plane, and of the switches on `linux`."""

import errno
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from testbed.kernel import routes as route_requests
from testbed.kernel.routes import MAIN_TABLE
from testbed.supervisor.arp import ArpTables
from testbed.supervisor.wiring import LOOPBACK_RETURN_DEVICE, Wiring
from topologies.model import LOOPBACK_PORT, Topology
from topologies.routing import Routes, routes

DELIVERY_TABLE = 100
"""A host's table for packets from the fabric or from its hairpin. Packets from a VM use another
table, which reaches the host's other VMs only through the hairpin."""
FIRST_ADAPTER_TABLE = 1000
"""Plus an adapter's index: the table for packets from its addresses, if its node has several."""

type SourceRule = tuple[str, int]
"""A source address and its table."""
type NextHopsByRoute = dict[tuple[int, str], bytes]
"""Encoded next hops, by table and prefix."""


class KernelRoutes:
    """The routes of the nodes `names` of a wiring."""

    def __init__(self, wiring: Wiring, names: Iterable[str]) -> None:
        self._wiring = wiring
        self._installed: dict[str, NextHopsByRoute] = {name: {} for name in names}
        self._pending_deletions: dict[str, list[bytes]] = {}
        self._rules: dict[str, set[SourceRule]] = defaultdict(set)
        """The source rules that may be in the kernel, stale ones included."""
        self._arp_tables = ArpTables(wiring) if wiring.uses_arp else None
        topology = wiring.topology
        for name in self._installed:
            if topology.by_name[name].kind == "host":
                adapters = [port.interface for port in topology.adapters_of[name]]
                requests = [
                    route_requests.add_device_rule(device, DELIVERY_TABLE)
                    for device in (LOOPBACK_RETURN_DEVICE, *adapters)
                ]
                wiring.namespaces[name].netlink.apply("add routing rules", requests)

    def install(self, rewrite: bool = False) -> None:
        """Add and replace routes for the wiring's topology. `prune` then removes the stale ones.

        With `rewrite`, also send the routes that should already be in the kernel.
        """
        wiring, previous = self._wiring, self._installed
        routing = routes(wiring.topology)
        tcp_metrics = route_requests.encode_tcp_metrics(
            wiring.tcp.min_rto_s, wiring.tcp.initial_window_packets
        )
        self._installed = {
            name: self._build_routes(name, routing, tcp_metrics) for name in previous
        }
        batches = {}
        for name, node_routes in self._installed.items():
            batches[name] = [
                route_requests.set_route(prefix, next_hops, table)
                for (table, prefix), next_hops in node_routes.items()
                if rewrite or previous[name].get((table, prefix)) != next_hops
            ]
            self._pending_deletions[name] = [
                route_requests.delete_route(prefix, table)
                for table, prefix in previous[name].keys() - node_routes.keys()
                if table != DELIVERY_TABLE  # the kernel removed that with the migrated VM's device
            ]
        wiring.namespaces.apply_batches("add routes", batches)
        self._add_rules(rewrite)
        if self._arp_tables:
            self._arp_tables.update(routing.adapter_graph, rewrite)

    def prune(self) -> None:
        """Delete the rules and routes that the last `install` made stale."""
        self._delete_stale_rules()
        batches, self._pending_deletions = self._pending_deletions, {}
        self._wiring.namespaces.apply_batches("remove routes", batches, ignored_errno=errno.ESRCH)

    def _add_rules(self, rewrite: bool) -> None:
        batches = {}
        for name, rules in _build_source_rules(self._wiring.topology).items():
            missing_rules = rules if rewrite else rules - self._rules[name]
            batches[name] = [route_requests.add_source_rule(*rule) for rule in missing_rules]
            self._rules[name] |= rules
        self._wiring.namespaces.apply_batches("add rules", batches, ignored_errno=errno.EEXIST)

    def _delete_stale_rules(self) -> None:
        batches = {}
        for name, rules in _build_source_rules(self._wiring.topology).items():
            stale_rules, self._rules[name] = self._rules[name] - rules, rules
            batches[name] = [route_requests.delete_source_rule(*rule) for rule in stale_rules]
        self._wiring.namespaces.apply_batches("remove rules", batches, ignored_errno=errno.ENOENT)

    def _build_routes(self, name: str, routing: Routes, tcp_metrics: bytes) -> NextHopsByRoute:
        wiring, topology = self._wiring, self._wiring.topology
        node = topology.by_name[name]
        attributes = tcp_metrics if node.ip else b""
        if node.ip and name in topology.adapter_ips:
            attributes += route_requests.encode_preferred_source(node.ip)

        @cache
        def encode_ports(ports: tuple[int, ...]) -> bytes:
            # Linux selects a next hop by the hash's high digits, which earlier hops have used.
            repeated_ports = ports * routing.get_repeat_count(name, ports)
            ifindexes = [wiring.ifindexes[name, port] for port in repeated_ports]
            if wiring.arp_ifindexes.intersection(ifindexes):
                return route_requests.encode_direct_hops(ifindexes) + attributes
            return route_requests.encode_next_hops(ifindexes) + attributes

        if node.kind == "vm":
            next_hops = encode_ports((1,)) if node.connected else b""
            return {(MAIN_TABLE, topology.default_prefix): next_hops}
        tables = dict(enumerate(routing.adapter_tables.get(name, ()), FIRST_ADAPTER_TABLE))
        tables[MAIN_TABLE] = routing.tables[name]
        node_routes = {
            (table_id, prefix): encode_ports(ports)
            for table_id, table in tables.items()
            for prefix, ports in table.items()
        }
        if node.kind == "host":
            for vm in topology.workers_on[name]:
                prefix = f"{topology.by_name[vm].ip}/32"
                for table_id in tables:
                    node_routes[table_id, prefix] = encode_ports((LOOPBACK_PORT,))
                node_routes[DELIVERY_TABLE, prefix] = route_requests.encode_next_hops(
                    [wiring.get_vf_ifindex(vm)]
                )
                if not topology.by_name[vm].connected:  # unreachable, or packets would loop
                    node_routes |= {(table, prefix): b"" for table in (*tables, DELIVERY_TABLE)}
        return node_routes


def _build_source_rules(topology: Topology) -> dict[str, set[SourceRule]]:
    """Return the rules of each endpoint with several adapters: for its VMs, or its own addresses."""
    rules = {}
    for name in topology.multi_adapter_endpoints:
        if ips := topology.adapter_ips.get(name):
            rules[name] = {(ip, table) for table, ip in enumerate(ips, FIRST_ADAPTER_TABLE)}
        else:
            vms = map(topology.node, topology.workers_on[name])
            rules[name] = {(vm.ip or "", FIRST_ADAPTER_TABLE + vm.adapter) for vm in vms}
    return rules
