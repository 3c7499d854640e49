import pytest

from tests.support.dumps import SMALL_DUMP
from topologies.errors import InputError
from topologies.exporters.slurm import format_topology_conf
from topologies.graph import Graph, MetalSpec
from topologies.sources import load

LEAF_SPINE = "leaf-spine,spines=2,leaves=2,hosts=1,metal=1"


def build_topology(links, switch_by_host):
    switches = tuple(sorted({name for link in links for name in link}))
    metal = tuple(MetalSpec(name, switch=[switch]) for name, switch in switch_by_host.items())
    return Graph(switches=switches, metal=metal, links=tuple(links)).build("test")


def test_one_switch_covers_all_racks():
    assert format_topology_conf(load(LEAF_SPINE)).splitlines() == [
        "SwitchName=leaf1 Nodes=h1-vm[1-2],n1",
        "SwitchName=leaf2 Nodes=h2-vm[1-2],n2",
        "SwitchName=spine1 Switches=leaf[1-2]",
        "SwitchName=spine2 Switches=leaf[1-2]",
    ]
    pair = build_topology([["a", "b"]], {"n1": "a", "n2": "b"})
    assert format_topology_conf(pair).endswith("SwitchName=fabric Switches=a,b\n")


def test_hierarchy_with_hosts_on_spines():
    links = [[leaf, spine] for leaf in "abc" for spine in "st"]
    hosts = {"n1": "a", "n2": "b", "n3": "c", "login": "s", "store": "t"}
    assert format_topology_conf(build_topology(links, hosts)).splitlines() == [
        "SwitchName=a Nodes=n1",
        "SwitchName=b Nodes=n2",
        "SwitchName=c Nodes=n3",
        "SwitchName=s-nodes Nodes=login",
        "SwitchName=t-nodes Nodes=store",
        "SwitchName=s Switches=a,b,c,s-nodes,t-nodes",
        "SwitchName=t Switches=a,b,c,s-nodes,t-nodes",
    ]


def test_machines_without_host_name_are_omitted_and_listed(cli, tmp_path):
    (tmp_path / "dump").write_text(SMALL_DUMP.replace("old mlx4_0", "MT25408 ConnectX Mellanox"))
    result = cli("topology", "export", "dump", "--format", "slurm")
    comments = "".join(line for line in result.stdout.splitlines() if line.startswith("#"))
    for guid in ("0000000b00100000", "0000000b00400000", "0000000b00500000"):
        assert guid in comments
        assert guid in result.stderr
    assert [line for line in result.stdout.splitlines() if not line.startswith("#")] == [
        "SwitchName=leaf-b Nodes=big",
        "SwitchName=spine-nodes Nodes=store",
        "SwitchName=spine Switches=leaf-b,spine-nodes",
    ]


def test_export_fails_if_no_machine_has_a_host_name():
    topology = build_topology([["a", "b"]], {"node-0000000b00100000": "a"})
    with pytest.raises(InputError, match="no machine has a host name"):
        format_topology_conf(topology)
