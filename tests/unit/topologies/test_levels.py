"""Switch levels and link tiers when hosts are attached above the leaves."""

from collections import Counter
from itertools import combinations, pairwise, product
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from tests.support.dumps import SMALL_DUMP
from topologies.builders import FatTree, LeafSpine
from topologies.exporters.svg import draw_topology
from topologies.graph import Graph, MetalSpec
from topologies.sources import load
from workloads.replay.client import attach_client

LEVEL_BY_PREFIX = {"leaf": 1, "spine": 2, "agg": 2, "core": 3}


def add_hosts(graph, switches):
    hosts = [MetalSpec(f"extra{index}", switch=[name]) for index, name in enumerate(switches)]
    return replace(graph, metal=(*graph.metal, *hosts)).build("test")


def get_switch_levels(topology):
    return {name: topology.levels[name] for name in topology.list_names("switch")}


@pytest.mark.parametrize(
    ("fabric", "switches"),
    [
        (LeafSpine(spines=1, leaves=2, hosts=1), ["spine1"]),
        (LeafSpine(spines=2, leaves=2, hosts=1), ["spine1"]),
        (LeafSpine(spines=2, leaves=4, hosts=1), ["spine2"] * 9),
        (LeafSpine(spines=2, leaves=3, hosts=1), ["spine1", "spine2"]),
        (LeafSpine(spines=4, leaves=2, hosts=4), ["spine1", "spine2", "spine3", "spine4"]),
        (FatTree(k=2), ["core1"]),
        (FatTree(k=4), ["agg3"]),
        (FatTree(k=4), ["core1"] * 5),
        (FatTree(k=4, hosts=1), ["core1", "core2", "core3", "core4"]),
        (FatTree(k=4), ["agg1", "agg2", "agg5", "core1", "core4"]),
        (FatTree(k=6), [f"agg{n}" for n in range(1, 19)] + [f"core{n}" for n in range(1, 10)]),
    ],
)
def test_hosts_on_upper_switches_change_no_level_or_tier(fabric, switches):
    topology = add_hosts(fabric.graph(), switches)
    for name, level in get_switch_levels(topology).items():
        assert level == LEVEL_BY_PREFIX[name.rstrip("0123456789")]
    for port in topology.ports:
        ends = port.node + port.peer
        if "extra" in ends:
            assert port.tier == "host"
        elif "core" in ends:
            assert port.tier == "core"
        elif "agg" in ends or "spine" in ends:
            assert port.tier == "rack"
    ElementTree.fromstring(draw_topology(topology))


def test_host_on_spine_in_dump(tmp_path):
    path = tmp_path / "dump"
    path.write_text(SMALL_DUMP)
    assert get_switch_levels(load(path)) == {"leaf-a": 1, "leaf-b": 1, "spine": 2}


def test_daisy_chained_switch_keeps_its_neighbor_a_leaf():
    graph = LeafSpine(spines=2, leaves=3, hosts=2).graph()
    graph = replace(
        graph, switches=(*graph.switches, "leaf4"), links=(*graph.links, ["leaf4", "leaf1"])
    )
    levels = get_switch_levels(add_hosts(graph, ["leaf4"] * 4 + ["spine1"]))
    assert levels == {"leaf1": 1, "leaf2": 1, "leaf3": 1, "leaf4": 1, "spine1": 2, "spine2": 2}


@pytest.mark.parametrize(
    "links",
    [pairwise("ab"), pairwise("abcde"), pairwise("abcda"), combinations("abcd", 2)],
    ids=["pair", "chain", "ring", "full-mesh"],
)
def test_direct_network_has_only_leaves(links):
    links = tuple(map(list, links))
    switches = tuple(sorted({name for link in links for name in link}))
    topology = add_hosts(Graph(switches=switches, links=links), switches)
    assert set(get_switch_levels(topology).values()) == {1}


@pytest.mark.parametrize("size", [3, 4, 5])
def test_torus_with_uneven_host_counts_has_only_leaves(size):
    switches = tuple(f"s{row}x{column}" for row, column in product(range(size), repeat=2))
    links = tuple(
        [f"s{row}x{column}", f"s{(row + down) % size}x{(column + right) % size}"]
        for row, column, (down, right) in product(range(size), range(size), [(0, 1), (1, 0)])
    )
    topology = add_hosts(Graph(switches=switches, links=links), switches * 3 + switches[:5])
    assert set(get_switch_levels(topology).values()) == {1}


def test_long_daisy_chain_creates_no_core_links():
    graph = LeafSpine(spines=2, leaves=4, hosts=4).graph()
    links = (*graph.links, ["leaf1", "middle"], ["middle", "end"])
    graph = replace(graph, switches=(*graph.switches, "middle", "end"), links=links)
    topology = add_hosts(graph, ["middle", "end"] * 4)
    assert topology.levels["leaf1"] == 1
    assert "core" not in {port.tier for port in topology.ports}


def test_link_between_spines_keeps_the_hierarchy():
    graph = LeafSpine(spines=2, leaves=2, hosts=1).graph()
    graph = replace(graph, links=(*graph.links, ["spine1", "spine2"]))
    levels = get_switch_levels(add_hosts(graph, ["spine1"]))
    assert levels == {"leaf1": 1, "leaf2": 1, "spine1": 2, "spine2": 2}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("fat-tree,k=4,vms=0", {"host": 2 * (16 + 3), "rack": 32, "core": 32}),
        ("leaf-spine,spines=2,leaves=1,hosts=2,vms=0", {"host": 2 * (2 + 3), "rack": 4}),
    ],
)
def test_replay_client_on_core_changes_no_level_or_tier(source, expected):
    topology = load(source)
    with_client = attach_client(topology, "core", 3, None).topology
    assert Counter(port.tier for port in with_client.ports) == expected
    assert get_switch_levels(with_client) == get_switch_levels(topology)
