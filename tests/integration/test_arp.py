"""Distinct MAC addresses and ARP under a user's controller, on real Open vSwitch."""

from itertools import permutations

import pytest

import testbed
from topologies.changes import TopologyChange
from topologies.parsing.spec import convert

# Open vSwitch's NORMAL action is a learning switch.
LEARNING_APP = """
from testbed.ovs.app import FabricApp, add_flow

class Learning(FabricApp):
    def install(self):
        for datapath in self.fabric.datapaths.values():
            parser = datapath.ofproto_parser
            add_flow(datapath, 0, parser.OFPMatch(), parser.OFPActionOutput(datapath.ofproto.OFPP_NORMAL))
"""
TREE = {
    "rate": "50Mbit",
    "switches": ["s1", "s2"],
    "hosts": [
        {"name": "a", "switch": "s1", "vms": ["a1"]},
        {"name": "b", "switch": ["s1", "s2"], "vms": ["b1", "b2"]},
    ],
    "metal": [{"name": "m", "switch": ["s2", "s1"]}, {"name": "n", "switch": "s2"}],
    "links": [["s1", "s2"]],
}


@pytest.fixture
def controller(tmp_path):
    (tmp_path / "learning.py").write_text(LEARNING_APP)
    return tmp_path / "learning.py"


def list_lost_pings(net):
    return [
        (source.name, target.name)
        for source, target in permutations(net.hosts, 2)
        if " 0% packet loss" not in source.cmd(f"ping -c1 -W1 {target.IP()}")
    ]


def read_mac(node, device):
    return node.cmd(f"cat /sys/class/net/{device}/address").strip()


def test_learning_switch_survives_migration_and_link_changes(controller):
    with testbed.up(TREE, switch="ovs", controller=controller) as net:
        assert list_lost_pings(net) == []
        macs = {name: read_mac(net[name], "ib0") for name in ("a", "a1", "b", "b1", "m", "n")}
        assert len(set(macs.values())) == len(macs)
        assert {name: net[name].MAC() for name in ("a1", "n")}.items() <= macs.items()
        for vm, host, device in (("a1", "a", "ib0"), ("b1", "b", "ib0"), ("b2", "b", "ib1")):
            assert read_mac(net[host], device) in net["n"].cmd(f"ip neigh show {net[vm].IP()}")

        net.client.apply_change(convert({"migrate": ["a1", "b"]}, TopologyChange))
        assert list_lost_pings(net) == []
        for status in ("down", "up"):
            net.configLinkStatus("b", "s1", status)
            net.configLinkStatus("m", "s2", status)
            assert list_lost_pings(net) == []


def test_neighbor_entries_of_many_nodes_are_exempt_from_the_limit(controller):
    source = "leaf-spine,spines=1,leaves=2,hosts=9,vms=0,rate=10Mbit"
    with testbed.up(source, switch="ovs", controller=controller) as net:
        for status in ("down", "up"):
            net.configLinkStatus("n1", "leaf1", status)
        assert "lladdr" not in net["n1"].cmd("ip neigh")
        assert " 0% packet loss" in net["n1"].cmd("ping -c1 -W2 n18")
        entry = net["n1"].cmd(f"ip neigh show {net['n18'].IP()}").split()
        assert {read_mac(net["n18"], "ib0"), "extern_learn", "REACHABLE"} <= set(entry)


def test_builtin_routing_uses_no_arp():
    with testbed.up(TREE) as net:
        assert read_mac(net["a1"], "ib0") == read_mac(net["n"], "ib0") == "02:00:00:00:00:01"
        assert "NOARP" in net["n"].cmd("ip link show ib0")
