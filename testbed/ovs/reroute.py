"""An example app, loaded with `--app reroute`: it moves large flows off a shared link.

Static routes can put two large flows on one uplink while another idles. This app counts the bytes
between each pair of machines at the sender's leaf. When two large flows cross one port, it gives
one of them a shortest path on which there is none.
"""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace
from os_ken.controller import ofp_event
from os_ken.controller.handler import MAIN_DISPATCHER, set_ev_cls
from os_ken.lib import hub

from testbed.ovs.app import FabricApp, add_flow, delete_flows, ipv4_match
from topologies.model import Port
from topologies.routing import get_subnet, routes

POLL_INTERVAL_S = 0.1
LARGE_FLOW_UTILIZATION = 0.15
"""A flow is large above this utilization of its host link."""
PRIORITY = 1000
COOKIE_FLAG = 1 << 63
"""Marks this app's flows. The other bits are the pair's number, or 0 after the first switch."""

type MachinePair = tuple[str, str]


class Reroute(FabricApp):
    """Reroutes colliding large flows, by the switches' flow statistics."""

    def start(self) -> None:
        """Start the thread that polls the flow statistics."""
        super().start()
        self.pairs: list[MachinePair] = []
        hub.spawn(self.poll_statistics)

    def install(self) -> None:
        """Reset all pairs to their static paths, with a counting rule at each first switch."""
        topology = self.fabric.topology
        for datapath in self.fabric.datapaths.values():
            delete_flows(datapath, cookie=COOKIE_FLAG, cookie_mask=COOKIE_FLAG)
        self.ecmp_routes = routes(replace(topology, routing="ecmp"))
        static_routes = routes(replace(topology, routing="static"))
        # Rules are by subnet, so a machine that a VM has left or joined keeps its static routes.
        # So does one with several adapters, whose subnet has more than one path.
        migrated_vms = [
            node
            for node in topology.nodes
            if node.host and get_subnet(node.ip) != self.get_prefix(node.host)
        ]
        machines = [
            machine
            for machine in topology.endpoints
            if len(topology.adapters_of[machine]) == 1
            and all(self.get_prefix(machine) != get_subnet(vm.ip) for vm in migrated_vms)
        ]
        paths = {
            (src, dst): static_routes.path(src, dst) or [] for src in machines for dst in machines
        }
        self.paths = {pair: path[1:] for pair, path in paths.items() if len(path) > 2}
        self.last_samples: dict[MachinePair, tuple[float, int]] = {}
        self.large_flows: set[MachinePair] = set()
        self.pairs = list(self.paths)
        for pair, path in self.paths.items():
            self.install_path(pair, path[:1])

    def poll_statistics(self) -> None:
        """Request the flow statistics of every leaf, periodically."""
        while True:
            time.sleep(POLL_INTERVAL_S)
            if not self.pairs:
                continue
            for leaf in self.fabric.topology.racks:
                datapath = self.fabric.datapaths[leaf]
                datapath.send_msg(
                    datapath.ofproto_parser.OFPFlowStatsRequest(
                        datapath, cookie=COOKIE_FLAG, cookie_mask=COOKIE_FLAG
                    )
                )

    @set_ev_cls(ofp_event.EventOFPFlowStatsReply, MAIN_DISPATCHER)
    def on_flow_statistics(self, event: Any) -> None:
        """Classify the flows in `event`, and reroute large flows that share a port."""
        now, pairs = time.monotonic(), self.pairs
        for flow in event.msg.body:
            if 0 < flow.cookie - COOKIE_FLAG <= len(pairs):
                self.classify_flow(pairs[flow.cookie - COOKIE_FLAG - 1], now, flow.byte_count)
        for pair in sorted(self.large_flows):
            flow_counts = Counter(
                port for other in self.large_flows - {pair} for port in self.paths[other][:-1]
            )
            if any(flow_counts[port] for port in self.paths[pair][:-1]):
                self.reroute_pair(pair, flow_counts)

    def classify_flow(self, pair: MachinePair, now: float, byte_count: int) -> None:
        """Update whether `pair` is a large flow, from its `byte_count` at the time `now`."""
        previous_time, previous_count = self.last_samples.get(pair, (now - POLL_INTERVAL_S, 0))
        # Open vSwitch updates a flow's counters only twice a second.
        if byte_count != previous_count or now - previous_time > 1:
            self.last_samples[pair] = now, byte_count
            link_bps = self.fabric.scale.to_emulated_bps(
                self.fabric.topology.get_host_link(pair[0]).rate_bps
            )
            rate_bps = 8 * (byte_count - previous_count) / (now - previous_time)
            if rate_bps > LARGE_FLOW_UTILIZATION * link_bps:
                self.large_flows.add(pair)
            else:
                self.large_flows.discard(pair)

    def reroute_pair(self, pair: MachinePair, flow_counts: Counter[Port]) -> None:
        """Move `pair` to a shortest path on whose ports `flow_counts` has no large flow."""
        for path in self.iter_shortest_paths(self.paths[pair][0].node, pair[1]):
            if not any(flow_counts[port] for port in path[:-1]):
                self.logger.info(
                    "%s to %s now takes %s", *pair, " ".join(port.node for port in path)
                )
                self.paths[pair] = path
                self.install_path(pair, path)
                return

    def iter_shortest_paths(self, node: str, dst: str) -> Iterator[list[Port]]:
        """Yield each shortest path from `node` to `dst`."""
        if node == dst:
            yield []
            return
        for number in self.ecmp_routes.tables[node].get(self.get_prefix(dst), ()):
            port = self.fabric.topology.ports_of[node][number]
            yield from ([port, *rest] for rest in self.iter_shortest_paths(port.peer, dst))

    def install_path(self, pair: MachinePair, path: list[Port]) -> None:
        """Add the rules of `pair` along `path`, last hop first, so that no packet precedes them."""
        for port in reversed(path):
            datapath = self.fabric.datapaths[port.node]
            match = ipv4_match(
                datapath, ipv4_src=self.get_prefix(pair[0]), ipv4_dst=self.get_prefix(pair[1])
            )
            cookie = COOKIE_FLAG + (self.pairs.index(pair) + 1 if port is path[0] else 0)
            add_flow(
                datapath,
                PRIORITY,
                match,
                datapath.ofproto_parser.OFPActionOutput(port.number),
                cookie=cookie,
            )

    def get_prefix(self, machine: str) -> str:
        """Return the prefix by which `machine` is routed."""
        return self.ecmp_routes.prefixes[machine]
