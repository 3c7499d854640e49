"""The fluid model of credit-based flow control, against arithmetic, hardware and a packet model."""

import random
from collections import Counter, defaultdict
from itertools import pairwise, permutations

import numpy as np
import pytest

from tests.support.packet_model import simulate_packets
from workloads.memory.credit.solver import MAX_ELIMINATION_WORK, MAX_STEPS, solve_credit_rates


def index_ports(routes, get_capacity):
    """Convert routes of node names to paths of port indices, and the ports' capacities."""
    ports = {}
    paths = [[ports.setdefault(link, len(ports)) for link in pairwise(route)] for route in routes]
    return paths, [get_capacity(link) for link in ports]


def pack_paths(paths):
    packed = np.full((len(paths), 8), -1, np.int32)
    for row, path in zip(packed, paths, strict=True):
        row[: len(path)] = path
    return packed, np.array([len(path) for path in paths], np.int32)


def solve(paths, capacities, max_steps=MAX_STEPS, previous_rate=0.0):
    """Return the rates and whether they converged, after checking them against `capacities`."""
    rates = np.full(len(paths), previous_rate)
    capacities = np.array(capacities, float)
    converged = solve_credit_rates(
        *pack_paths(paths), capacities, rates, max_steps, MAX_ELIMINATION_WORK
    )
    loads = np.zeros(len(capacities))
    for path, rate in zip(paths, rates, strict=True):
        loads[path] += rate
    assert (rates > 0).all()
    assert (loads <= capacities * (1 + 1e-9)).all()
    return rates, converged


def get_rates(paths, capacities):
    rates, converged = solve(paths, capacities)
    assert converged
    return rates


def build_random_flows(generator, hosts, flows_per_source, get_switches):
    routes = [
        [source, *get_switches(source, destination), destination]
        for source in hosts
        for destination in generator.choices(
            [host for host in hosts if host != source], k=flows_per_source
        )
    ]
    return index_ports(routes, lambda link: generator.choice([32, 40, 56, 56]))


def build_leaf_spine(seed, flows_per_source, leaf_count=4, hosts_per_leaf=3):
    """Random flows over random spines, on links of random rates. A host is (leaf, number)."""
    generator = random.Random(seed)
    spines = [f"spine{index}" for index in range(generator.randint(1, hosts_per_leaf))]
    hosts = [(leaf, number) for leaf in range(leaf_count) for number in range(hosts_per_leaf)]

    def get_switches(source, destination):
        if source[0] == destination[0]:
            return [source[0]]
        return [source[0], generator.choice(spines), destination[0]]

    return build_random_flows(generator, hosts, flows_per_source, get_switches)


def assert_steady_state(paths, capacities, rates, tolerance=1e-9):
    """From each source, a chain of busiest queues must lead to a saturated port."""
    port_loads, queue_loads = Counter(), defaultdict(Counter)
    for path, rate in zip(paths, rates, strict=True):
        for port in path:
            port_loads[port] += rate
        for input_port, output_port in pairwise(path):
            queue_loads[output_port][input_port] += rate
    limited = [
        port for port, load in port_loads.items() if load > capacities[port] * (1 - tolerance)
    ]
    for port in limited:  # breadth-first, upstream
        loads = queue_loads[port]
        for input_port, load in loads.items():
            if load > max(loads.values()) * (1 - tolerance) and input_port not in limited:
                limited.append(input_port)
    assert {path[0] for path in paths} <= set(limited)


@pytest.mark.parametrize(
    "expected",
    [
        [13, 13],
        [13 / 2, 13 / 2, 13 / 2],
        [13 / 4, 13 / 4, 13 / 4, 13 / 2],
        [13 / 6, 13 / 6, 13 / 6, 13 / 3, 13 / 3],
    ],
)
def test_congestion_spreads_to_victim_flow(expected):
    """Switches 1 and 2 are joined at 32 Gbit/s, and hosts have 13. The victim is A to D."""
    routes = ["A12D", "B12E", "C12E", "F2E", "G2E"][: len(expected)]
    fabric = index_ports(routes, lambda link: 32 if link == ("1", "2") else 13)
    assert get_rates(*fabric) == pytest.approx(expected, rel=1e-9)
    assert simulate_packets(*fabric, slot_count=6000) == pytest.approx(expected, rel=0.01)


# The next two are measurements of RoCE with PFC on 40 Gbit/s links: Zhu et al., "Congestion Control
# for Large-Scale RDMA Deployments", SIGCOMM 2015, section 2.2. Digits are switches.
def test_sender_on_receivers_switch_matches_hardware():
    rates = get_rates(*index_ports(["A132R", "B132R", "C132R", "D2R"], lambda link: 40))
    assert rates[-1] == pytest.approx(20, rel=0.1)


def test_victim_flow_matches_hardware():
    routes = ["A132R", "B132R", "C142R", "D142R", "V135W"]
    rates = get_rates(*index_ports(routes, lambda link: 40))
    assert rates[-1] == pytest.approx(10, rel=0.1)


def test_flows_of_one_source_have_one_rate():
    """A's flow to X is as slow as its flow to R, which has a third of R's link."""
    fabric = index_ports(["A1R", "A1X", "B1R", "C1R"], lambda link: 30)
    assert get_rates(*fabric) == pytest.approx([10] * 4, rel=1e-9)
    assert simulate_packets(*fabric) == pytest.approx([10] * 4, rel=0.01)


def test_one_hop_paths_share_their_port():
    assert get_rates([[2], [0], [2], [2]], [5, 1, 12]) == pytest.approx([4, 5, 4, 4], rel=1e-9)


def test_empty_flow_set_converges():
    assert len(get_rates([], [10])) == 0


def test_symmetric_all_to_all_has_equal_rates():
    """Each leaf's uplink of 40 carries 4 x 12 flows."""
    hosts = [(leaf, number) for leaf in range(4) for number in range(4)]
    routes = [
        [a, a[0], b] if a[0] == b[0] else [a, a[0], "spine", b[0], b]
        for a, b in permutations(hosts, 2)
    ]
    rates = get_rates(*index_ports(routes, lambda link: 40))
    assert rates == pytest.approx([40 / 48] * len(routes), rel=1e-9)


def test_one_flow_per_source_matches_packet_model():
    errors = []
    for seed in range(20):
        fabric = build_leaf_spine(seed, flows_per_source=1)
        errors.extend(abs(get_rates(*fabric) / simulate_packets(*fabric, slot_count=3000) - 1))
    assert np.quantile(errors, 0.95) < 0.02


def test_several_flows_per_source_match_packet_model_on_average():
    """Both models reach a steady state, but where there are several, not always the same one."""
    errors = []
    for seed in range(12):
        fabric = build_leaf_spine(seed, flows_per_source=3)
        expected = simulate_packets(*fabric, slot_count=4000)
        errors.append(abs(get_rates(*fabric).mean() / np.mean(expected) - 1))
        assert_steady_state(*fabric, expected, tolerance=0.03)
    assert np.mean(errors) < 0.05
    assert np.median(errors) < 0.005


def test_random_flows_reach_steady_state():
    """Seeds 25, 142, 147 and 156 need Newton's method, and 42 and 157 need the homotopy."""
    for seed in range(160):
        fabric = build_leaf_spine(seed, flows_per_source=4, leaf_count=8, hosts_per_leaf=6)
        assert_steady_state(*fabric, get_rates(*fabric))


@pytest.mark.parametrize("rotation", range(5))
def test_congestion_spreads_along_cyclic_buffer_dependency(rotation):
    """Switches 1 to 5 form a ring. F and H share G's link, which slows C, then B, but not A.

    A's link has 2 and the other hosts' links have 12. Flow order decides where the cycle is broken.
    """
    expected = {"A123C": 2, "B234D": 6, "C345E": 6, "D451A": 12, "E512B": 12, "F34G": 6, "H4G": 6}
    routes = list(expected)[rotation:] + list(expected)[:rotation]
    fabric = index_ports(
        routes, lambda link: 48 if "".join(link).isdigit() else 2 if link[0] == "A" else 12
    )
    expected_rates = pytest.approx([expected[route] for route in routes], rel=0.02)
    assert get_rates(*fabric) == expected_rates
    assert simulate_packets(*fabric, slot_count=4000) == expected_rates


def test_credit_deadlock_is_reported_as_non_convergence():
    fabric = index_ports(["A1234D", "B2345E", "C3451A", "D4512B", "E5123C"], lambda link: 12)
    assert simulate_packets(*fabric) == [0] * 5
    _, converged = solve(*fabric)
    assert not converged


def test_previous_rates_do_not_change_result():
    fabric = build_leaf_spine(0, flows_per_source=3)
    assert (solve(*fabric, previous_rate=3.0)[0] == solve(*fabric)[0]).all()


@pytest.mark.parametrize("max_steps", [0, 1, 50])
def test_step_limit_reports_non_convergence_with_feasible_rates(max_steps):
    paths, capacities = build_leaf_spine(42, flows_per_source=4, leaf_count=8, hosts_per_leaf=6)
    loopback = [len(capacities)]  # a later component that converges must not hide the failure
    _, converged = solve([*paths, loopback], [*capacities, 100], max_steps)
    assert not converged
