"""The arrays against the paths that the back ends follow."""

from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.analyzed_fabrics import build_fabric
from topologies.routing import routes
from topologies.sources import load
from workloads.fabric_analysis.network.connectivity import CutOffFinder
from workloads.fabric_analysis.network.forwarding import build_forwarding
from workloads.fabric_analysis.network.paths import count_routes, trace_paths
from workloads.fabric_analysis.network.patterns import build_shifts, list_shift_distances
from workloads.fabric_analysis.network.ports import PortGraph
from workloads.memory.state import NONE


@st.composite
def generate_fabric(draw, routing="static"):
    switches = list("abcdefg"[: draw(st.integers(2, 7))])
    links = [[name, draw(st.sampled_from(switches[:i]))] for i, name in enumerate(switches) if i]
    links += draw(st.lists(st.lists(st.sampled_from(switches), min_size=2, max_size=2), max_size=6))
    host_counts = {name: draw(st.integers(name in "ab", 3)) for name in switches}
    return load(build_fabric(host_counts, links, routing=routing))


def trace_all_pairs(graph):
    shifts = build_shifts(graph, list_shift_distances(graph), np.random.default_rng(0))
    paths = trace_paths(build_forwarding(graph), shifts)
    ports = [[graph.ports[port] for port in path if port != NONE] for row in paths for path in row]
    return {(path[0].node, path[-1].peer): path for path in ports}


@settings(max_examples=25)
@given(generate_fabric())
def test_paths_and_route_counts_are_those_of_the_back_ends(topology):
    graph, routing = PortGraph(topology), routes(topology)
    expected = {pair: routing.path(*pair) for pair in permutations(topology.workers, 2)}
    assert trace_all_pairs(graph) == expected
    expected_counts = Counter(port for path in expected.values() for port in path)
    counts = count_routes(build_forwarding(graph))
    assert counts.by_port.tolist() == [expected_counts[port] for port in topology.ports]
    assert not counts.unrouted


@settings(max_examples=15)
@given(generate_fabric("ecmp"))
def test_ecmp_paths_are_among_those_of_the_back_ends(topology):
    paths = trace_all_pairs(PortGraph(topology))
    assert paths.keys() == set(permutations(topology.workers, 2))
    for pair, path in paths.items():
        assert set(path) <= set(routes(topology).get_flow_ports(*pair, None).possible)


def test_ecmp_spreads_routes_and_flows_evenly():
    graph = PortGraph(load("leaf-spine,spines=3,leaves=2,hosts=20,vms=0,routing=ecmp"))
    counts = count_routes(build_forwarding(graph)).by_port[graph.is_between_switches]
    assert counts == pytest.approx([20 * 20 / 3] * 12)
    spines = Counter(path[1].peer for path in trace_all_pairs(graph).values() if len(path) == 4)
    assert list(spines.values()) == pytest.approx([800 / 3] * 3, abs=45)  # 3.4 standard deviations


@settings(max_examples=25)
@given(generate_fabric())
def test_adapters_that_are_not_cut_off_are_the_largest_connected_set(topology):
    graph = PortGraph(topology)
    finder = CutOffFinder(graph)
    cases = [
        (topology.with_nodes_down(name), finder.find_adapters_behind_switch(np.flatnonzero(graph.senders == i)))
        for i, name in enumerate(graph.switches)
    ] + [
        (topology.with_link(f"{port.node}:{port.number}", port.peer, up=False), finder.find_adapters_behind_cable(i))
        for i, port in enumerate(graph.ports)
        if graph.is_between_switches[i] and port.node < port.peer
    ]  # fmt: skip
    for failed, cut_off in cases:
        uplinks_of = routes(failed).adapter_graph.uplinks_of
        sizes = Counter(uplink.plane for uplinks in uplinks_of.values() for uplink in uplinks)
        assert len(topology.workers) - len(cut_off) == max(sizes.values(), default=0)
