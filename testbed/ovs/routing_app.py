"""The default controller app."""

from functools import cache
from typing import Any

from testbed.ovs.app import FabricApp, add_flow, delete_flows, ipv4_match
from testbed.ovs.tables import FlowRule, build_rules
from topologies.model import Topology


class RoutingApp(FabricApp):
    """Installs the routing tables proactively."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._installed: dict[str, set[FlowRule]] = {}
        self._stale: list[tuple[str, FlowRule]] = []
        self._groups: set[tuple[str, int]] = set()
        self._get_match = cache(
            lambda prefix: ipv4_match(next(iter(self.fabric.datapaths.values())), ipv4_dst=prefix)
        )

    def install(self) -> None:
        """Add the rules that the current topology needs, and mark the others as stale."""
        previous_tables, self._installed = self._installed, build_rules(self.fabric.topology)
        for switch, table in self._installed.items():
            previous_table = previous_tables.get(switch, set())
            self._stale += [(switch, rule) for rule in previous_table - table]
            datapath = self.fabric.datapaths[switch]
            for rule in sorted(table - previous_table):
                add_flow(
                    datapath,
                    rule.priority,
                    self._get_match(rule.prefix),
                    self._build_action(switch, rule),
                )

    def adopt_rules(self, topology: Topology) -> None:
        """Have `prune` remove the rules for `topology`, which an earlier controller installed."""
        self._stale += [
            (switch, rule) for switch, table in build_rules(topology).items() for rule in table
        ]

    def prune(self) -> None:
        """Delete the stale rules."""
        prefixes = {
            switch: {rule.prefix for rule in table} for switch, table in self._installed.items()
        }
        while self._stale:
            switch, rule = self._stale.pop()
            if rule.prefix in prefixes[switch]:  # a current rule has replaced it
                continue
            delete_flows(
                self.fabric.datapaths[switch],
                priority=rule.priority,
                match=self._get_match(rule.prefix),
            )

    def _build_action(self, switch: str, rule: FlowRule) -> Any:
        datapath = self.fabric.datapaths[switch]
        parser, protocol = datapath.ofproto_parser, datapath.ofproto
        if not rule.ports:
            return None
        if rule.group is None:
            return parser.OFPActionOutput(rule.ports[0])
        if (switch, rule.group) not in self._groups:
            self._groups.add((switch, rule.group))
            buckets = [
                parser.OFPBucket(weight=1, actions=[parser.OFPActionOutput(port)])
                for port in rule.ports
            ]
            datapath.send_msg(
                parser.OFPGroupMod(
                    datapath, protocol.OFPGC_ADD, protocol.OFPGT_SELECT, rule.group, buckets
                )
            )
        return parser.OFPActionGroup(rule.group)
