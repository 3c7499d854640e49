"""The incremental solver and the event loop, against a plain full solve after every event."""

import asyncio
import math
import random
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

from topologies.sources import load
from workloads.memory import MemoryLab
from workloads.memory.simulator import FlowSimulator

SEEDS = range(24)


def solve_reference(paths, capacities):
    """Return the max-min rate of each flow in `paths`, by progressive filling in exact numbers."""
    residuals, rates = [Fraction(capacity) for capacity in capacities], {}
    while unsolved := [flow for flow in paths if flow not in rates]:
        flow_counts = Counter(port for flow in unsolved for port in paths[flow])
        share, bottleneck = min((residuals[p] / count, p) for p, count in flow_counts.items())
        for flow in unsolved:
            if bottleneck in paths[flow]:
                rates[flow] = float(share)
                for port in paths[flow]:
                    residuals[port] -= share
    return rates


class RandomScenario:
    """Applies random events to a simulator, and tracks the state that they must lead to."""

    def __init__(self, seed):
        self.generator = random.Random(seed)
        self.has_equal_shares = seed % 2
        self.port_count = self.generator.choice([3, 12, 40])
        self.capacities = self.draw_capacities()
        self.simulator = FlowSimulator(self.capacities, "max-min")
        self.paths, self.remaining_bytes = {}, {}
        self.sent_bytes = np.zeros(self.port_count)
        self.now_s = 0.0

    def draw_value(self):
        """Few distinct values cause ties, and a wide range causes rounding errors."""
        if self.has_equal_shares:
            return float(self.generator.choice([1, 2, 4]))
        return 10 ** self.generator.uniform(-1, 2)

    def draw_capacities(self):
        return np.array([1e9 * self.draw_value() for _ in range(self.port_count)])

    def add_flow(self, path, size):
        index = self.simulator.add_flow(np.array(path, np.int32), size, 0.0)
        assert index not in self.paths
        self.paths[index], self.remaining_bytes[index] = path, size

    def remove_flow(self, index):
        size = self.simulator.remove_flow(index)
        assert size == pytest.approx(self.remaining_bytes.pop(index), abs=1)
        return self.paths.pop(index), size

    def apply_random_event(self, max_hops):
        generator = self.generator
        kind = generator.choices(["none", "arrival", "burst", "removal", "rates"], [8, 12, 1, 4, 1])
        match kind:
            case ["arrival" | "burst"]:
                for _ in range(1 if kind == ["arrival"] else generator.randint(2, 30)):
                    hop_count = generator.randint(1, min(max_hops, self.port_count))
                    path = generator.sample(range(self.port_count), hop_count)
                    self.add_flow(path, 1e8 * self.draw_value())
            case ["removal"] if self.paths:
                self.remove_flow(generator.choice(list(self.paths)))
            case ["rates"]:
                flows = [self.remove_flow(index) for index in list(self.paths)]
                self.capacities = self.draw_capacities()
                self.simulator.set_capacities(self.capacities)
                for path, size in flows:
                    self.add_flow(path, size)

    def advance(self):
        """Run for a random time, and check the result against the reference."""
        rates = solve_reference(self.paths, self.capacities)
        durations_s = {flow: self.remaining_bytes[flow] / rate for flow, rate in rates.items()}
        timeout_s = self.generator.expovariate(10)
        now_s, finished = self.simulator.advance(self.now_s + timeout_s)
        elapsed_s, self.now_s = now_s - self.now_s, now_s
        assert elapsed_s == pytest.approx(min([timeout_s, *durations_s.values()]), abs=1e-9)
        for flow, rate in rates.items():
            self.remaining_bytes[flow] -= rate * elapsed_s
            self.sent_bytes[self.paths[flow]] += rate * elapsed_s
            if flow in finished:
                assert self.remaining_bytes.pop(flow) == pytest.approx(0, abs=1)
                del self.paths[flow]
            else:
                assert self.simulator.rates[flow] == pytest.approx(rate, rel=1e-8)
        assert self.simulator.get_sent_bytes() == pytest.approx(self.sent_bytes, rel=1e-8, abs=1)


@pytest.mark.parametrize("seed", SEEDS)
def test_incremental_solver_equals_full_solve(seed):
    scenario = RandomScenario(seed)
    for step in range(150):
        scenario.apply_random_event(max_hops=4 if step < 100 else 9)
        scenario.advance()


def run_random_transfers(seed, sharing):
    """Return a lab that has run random transfers on an oversubscribed fat-tree."""
    generator = random.Random(seed)
    routing = generator.choice(["static", "ecmp"])
    lab = MemoryLab(load(f"fat-tree,k=4,oversubscription=2,routing={routing}"), seed, sharing)
    sizes = [round(10 ** generator.uniform(3, 9)) for _ in range(100)]

    async def run_trial(lab):
        futures = []
        for size in sizes:
            await asyncio.sleep(generator.choice([0, generator.expovariate(500)]))
            futures.append(lab.transfer(*generator.sample(lab.topology.workers, 2), size, "t"))
        return await asyncio.gather(*futures)

    assert [transfer.bytes for transfer in lab.run(run_trial)] == sizes
    return lab


@pytest.mark.parametrize("sharing", ["max-min", "credit"])
@pytest.mark.parametrize("seed", SEEDS[:6])
def test_no_port_exceeds_its_rate(seed, sharing):
    lab = run_random_transfers(seed, sharing)
    history = lab.get_counter_history()
    max_bytes = np.outer(np.diff(history.time_s), [p.rate_bps / 8 for p in lab.topology.ports])
    sent_bytes = np.diff(history.sent_bytes, axis=0)
    assert (sent_bytes >= -1e-3).all()
    assert (sent_bytes <= max_bytes + 1e-3).all()
    assert (sent_bytes > 0.99 * max_bytes).any()


@pytest.mark.parametrize("sharing", ["max-min", "credit"])
@pytest.mark.parametrize("seed", SEEDS[:6])
def test_bytes_are_conserved_at_every_node(seed, sharing):
    lab = run_random_transfers(seed, sharing)
    expected_sent, expected_received, sent, received = (Counter() for _ in range(4))
    for transfer in lab.transfers:
        wire_bytes = transfer.bytes * (4092 + 14) / (4092 - 52)
        expected_sent[lab.topology.host_of(transfer.src)] += wire_bytes
        expected_received[lab.topology.host_of(transfer.dst)] += wire_bytes
    for port, size in lab.sent_bytes().items():
        sent[port.node] += size
        received[port.peer] += size
    for host in lab.topology.endpoints:
        assert sent[host] == pytest.approx(expected_sent[host], abs=1)
        assert received[host] == pytest.approx(expected_received[host], abs=1)
    for switch in lab.topology.list_names("switch"):
        assert sent[switch] == pytest.approx(received[switch], abs=1)


@pytest.mark.parametrize("sharing", ["max-min", "credit"])
def test_simultaneous_events_cost_one_solve(sharing):
    """Each of 3 rounds starts 15 flows at once, which end at once, a latency before the next."""

    async def run_trial(lab):
        target, *senders = lab.topology.workers
        for _ in range(3):
            await asyncio.gather(*(lab.transfer(name, target, 1e6, "t") for name in senders))

    lab = MemoryLab(load("leaf-spine,spines=1,leaves=1,hosts=16,vms=0"), sharing=sharing)
    lab.run(run_trial)
    assert 3 <= lab.solve_count <= 2 * 3


def test_idle_simulator_does_not_advance_to_infinity():
    simulator = FlowSimulator(np.ones(1), "max-min")
    index = simulator.add_flow(np.zeros(1, np.int32), 2.0, 0.5)
    assert simulator.advance(math.inf) == (2.5, [index])
    assert simulator.advance(math.inf) == (2.5, [])
