"""After a failure, only the broken routes change."""

import random
from collections import Counter
from itertools import permutations

import numba
import pytest
from msgspec.structs import replace

from tests.support.forwarding import format_path, format_tables, write_fabric
from topologies.routing import routes
from topologies.routing.port_tables import get_port_tables
from topologies.routing.repair import RouteRepairer
from topologies.routing.tables import SubnetTables
from topologies.sources import load


def freeze_tables(topology):
    """Return `topology` with its static routes as a subnet manager's tables."""
    tables = get_port_tables(topology)
    return replace(topology, tables=SubnetTables("test", tables, (0,) * len(tables.adapters)))


def build_random_fabric(rng):
    switches = [f"s{index}" for index in range(9)]
    links = [[switches[index], rng.choice(switches[:index])] for index in range(1, 9)]
    links += [rng.sample(switches, 2) for _ in range(7)]
    metal = [{"name": f"n{index}", "switch": rng.choice(switches)} for index in range(8)]
    return load({"switches": switches, "links": links, "metal": metal})


def test_failure_reroutes_broken_paths_until_the_link_returns(tmp_path):
    topology = load(write_fabric(tmp_path))
    failed = topology.with_link("a", "s1", up=False)
    assert format_path(failed, "a1", "b1") == "a:6 s2:2 b:1"
    assert format_path(failed, "c1", "a1") == "c:6 s2:1 a:1"
    assert format_path(failed, "c1", "b1") == "c:5 s1:2 b:1"
    assert format_path(failed, "a1", "b2") == "a:6 s2:4 x:2 b:2"  # intact, although it is longer
    assert format_path(topology.with_nodes_down("x"), "a1", "b2") == "a:6 s2:2 b:2"
    assert get_port_tables(failed.with_link("a", "s1", up=True)) == topology.tables.ports


def test_failed_adapter_is_replaced_by_another_of_its_host(tmp_path):
    failed = load(write_fabric(tmp_path)).with_link("dual", "a", up=False)
    assert format_path(failed, "c1", "dual", 0) == "c:6 s2:2 b:3"


def test_repair_does_not_fill_in_a_fault(tmp_path):
    topology = load(write_fabric(tmp_path, format_tables({("x", "b2"): None})))
    for a, b in (("a", "s2"), ("s2", "x"), ("x", "b")):
        assert format_path(topology.with_link(a, b, up=False), "a1", "b2") is None


def test_repair_may_use_a_switch_whose_missing_entry_no_route_reached(tmp_path):
    topology = load(write_fabric(tmp_path, format_tables({("s1", "b2"): None})))
    assert topology.notes[1].endswith("no route depends on that.")
    assert format_path(topology.with_nodes_down("s2"), "a1", "b2") == "a:5 s1:2 b:2"


def test_rerouted_destinations_are_spread_over_the_remaining_uplinks():
    topology = freeze_tables(load("leaf-spine,spines=4,leaves=2,hosts=12,vms=0"))
    row = get_port_tables(topology.with_nodes_down("spine1")).egress_ports["leaf1"]
    assert Counter(row[12:]) == {14: 4, 15: 4, 16: 4}


@pytest.mark.parametrize("seed", range(40))
def test_random_failures_keep_intact_paths_and_connectivity(seed):
    rng = random.Random(seed)
    topology = freeze_tables(build_random_fabric(rng))
    failed = topology.with_links(lambda link: replace(link, up=rng.random() > 0.2))
    before, after, shortest = routes(topology), routes(failed), routes(replace(failed, tables=None))
    for pair in permutations(topology.workers, 2):
        original = [failed.ports_of[port.node][port.number] for port in before.path(*pair)]
        path = after.path(*pair)
        if all(port.up for port in original):
            assert path == original
        elif shortest.path(*pair):
            assert all(port.up for port in path) and path[-1].peer == pair[1]
            assert len(path) == len(shortest.path(*pair))
        else:
            assert path is None


@pytest.mark.slow
def test_compiled_repair_gives_the_same_changes():
    topology = build_random_fabric(random.Random(1))
    tables = get_port_tables(topology)
    plain, compiled = RouteRepairer(topology, tables), RouteRepairer(topology, tables, numba.njit)
    changes = [plain.repair([link]) for link in topology.links]
    assert any(change.rows for change in changes)
    assert [compiled.repair([link]) for link in topology.links] == changes
