from itertools import product

import pytest

from tests.support.graphs import EXAMPLE_GRAPH
from topologies.changes import TopologyChange
from topologies.errors import InputError
from topologies.parsing.files import parse_yaml
from topologies.parsing.spec import convert
from topologies.routing import routes
from topologies.sources import load

VM_TOPOLOGY = "leaf-spine,spines=2,leaves=2,hosts=1,vms=2"


def test_link_change_selects_all_parallel_links_or_one_port():
    topology = load(parse_yaml(EXAMPLE_GRAPH + "  - [leaf2, spine]"))

    def count_down_links(*ends):
        changed = convert({"link": ends, "state": "down"}, TopologyChange).apply_to(topology)
        return sum(not link.up for link in changed.links)

    assert (count_down_links("spine", "leaf2"), count_down_links("spine", "leaf2:7")) == (2, 1)
    with pytest.raises(InputError, match="no link joins"):
        count_down_links("m", "spine")


@pytest.mark.parametrize("routing_mode", ["static", "ecmp"])
def test_only_disconnected_vm_loses_its_routes(routing_mode):
    initial = load(f"{VM_TOPOLOGY},routing={routing_mode}")
    topology = TopologyChange(link=["h1-vm1", "h1"], state="down").apply_to(initial)
    routing, initial_routing = routes(topology), routes(initial)
    for source, destination, flow_hash in product(topology.workers, topology.workers, (None, 1)):
        is_isolated = (source, destination).count("h1-vm1") == 1
        for method in ("path", "get_flow_ports"):
            arguments = source, destination, flow_hash
            expected = None if is_isolated else getattr(initial_routing, method)(*arguments)
            assert getattr(routing, method)(*arguments) == expected
    assert TopologyChange(link=["h1", "h1-vm1"], state="up").apply_to(topology) == initial


@pytest.mark.parametrize("peer", ["h2", "leaf1", "h1-vm2", "h1-vm1"])
def test_other_end_must_be_current_host(peer):
    with pytest.raises(InputError, match="expected h1-vm1 and h1"):
        TopologyChange(link=["h1-vm1", peer], state="down").apply_to(load(VM_TOPOLOGY))


def apply_changes(topology, *changes):
    for change in changes:
        topology = convert(change, TopologyChange).apply_to(topology)
    return topology


def list_down_links(topology):
    return sorted(f"{link.a}-{link.b}" for link in topology.links if not link.up)


def test_link_between_two_down_nodes_comes_up_with_the_last():
    initial = load(VM_TOPOLOGY)
    topology = apply_changes(initial, {"node": ["spine[1-2]", "leaf1"], "state": "down"})
    assert len(list_down_links(topology)) == 5
    topology = apply_changes(topology, {"node": "spine[1-2]", "state": "up"})
    assert list_down_links(topology) == ["h1-leaf1", "leaf1-spine1", "leaf1-spine2"]
    assert apply_changes(topology, {"node": "leaf1", "state": "up"}) == initial


def test_host_lists_select_links_and_vms():
    topology = apply_changes(
        load(VM_TOPOLOGY),
        {"link": ["h[1-2]", "leaf[1-2]"], "state": "down"},
        {"link": ["leaf[1-2]", "spine2"], "state": "down"},
        {"migrate": ["h1-vm[1-2]", "h2"]},
    )
    assert list_down_links(topology) == ["h1-leaf1", "h2-leaf2", "leaf1-spine2", "leaf2-spine2"]
    assert topology.workers_on["h1"] == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"node": "spine[1-3]", "state": "down"}, "unknown node 'spine3'"),
        ({"node": "spine1", "rate": "1Gbit"}, "`node` with `state`"),
        ({"node": [], "state": "down"}, "empty name"),
        ({"node": "spine1", "link": ["h1", "leaf1"], "state": "down"}, "got link, node, state"),
        ({"link": ["h[1-2]", "spine1"], "state": "down"}, "no link joins h1 and spine1"),
        ({"link": ["leaf[1-3]", "spine1"], "state": "down"}, "unknown node 'leaf3'"),
    ],
)
def test_invalid_change_is_rejected(change, message):
    with pytest.raises(InputError, match=message):
        apply_changes(load(VM_TOPOLOGY), change)
