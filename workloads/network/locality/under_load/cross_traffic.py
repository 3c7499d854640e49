"""Uniform random traffic between the machines, as far as it competes with measured transfers."""

import random
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from topologies.model import Port, Topology
from topologies.routing import routes
from topologies.routing.ecmp import FlowHasher
from workloads.memory.estimates import Pair

MAX_PEER_COUNT = 16
"""The number of machines to which each machine sends, and from which it receives."""
PATH_SAMPLE_COUNT = 8
"""For a flow whose transfers take different paths."""


class UniformFlow(NamedTuple):
    """The traffic from one machine to another."""

    pair: Pair
    rate_bps: float
    """The payload rate at a load of 1."""
    ports: list[Port]
    """Its path, or several samples of it, one after another, if it is not fixed."""


class Arrival(NamedTuple):
    """The start of one transfer."""

    time_s: float
    pair: Pair


class UniformTraffic:
    """Each machine of `topology` sends equally to others, which `seed` selects.

    At a load of 1, each machine sends and receives payload at the rate of its host link.
    """

    def __init__(self, topology: Topology, seed: int) -> None:
        self.topology = topology
        self._routes, self._hasher = routes(topology), FlowHasher(topology, seed)
        self.has_fixed_paths = topology.routing != "ecmp" and not topology.adapter_ips
        """False under ECMP, and if a bare-metal node spreads its transfers over several adapters."""
        self._sample_count = 1 if self.has_fixed_paths else PATH_SAMPLE_COUNT
        rng = random.Random(seed)
        machines = [workers for workers in topology.workers_on.values() if workers]
        rng.shuffle(machines)
        peer_count = min(len(machines) - 1, MAX_PEER_COUNT)
        self.flows: list[UniformFlow] = []
        self._offered_bps: dict[Port, float] = defaultdict(float)
        """The payload rate on each port, at a load of 1."""
        for index, senders in enumerate(machines):
            for offset in range(1, peer_count + 1):
                pair = rng.choice(senders), rng.choice(machines[(index + offset) % len(machines)])
                link_bps = min(topology.get_host_link(worker).rate_bps for worker in pair)
                self._add_flow(UniformFlow(pair, link_bps / peer_count, self.list_ports(pair)))

    def list_ports(self, pair: Pair) -> list[Port]:
        """Return the ports on the path of `pair`, as in `UniformFlow.ports`."""
        hashes = [self._hasher.get_next_hash(*pair) for _ in range(self._sample_count)]
        return [port for flow_hash in hashes for port in self._routes.path(*pair, flow_hash) or ()]

    def compute_saturation_load(self, ports: Iterable[Port]) -> float:
        """Return the load at which the first of `ports` saturates, or else an ideal host link."""
        utilizations = [self._offered_bps[port] / port.rate_bps for port in ports]
        return self.topology.efficiency / max([1, *utilizations])

    def _add_flow(self, flow: UniformFlow) -> None:
        if flow.ports:
            self.flows.append(flow)
        for port in flow.ports:
            self._offered_bps[port] += flow.rate_bps / self._sample_count


class CrossTraffic:
    """The flows of `traffic` that share a port with the transfers between `measured_pairs`.

    Unless the paths are fixed, it has all flows.
    """

    def __init__(self, traffic: UniformTraffic, measured_pairs: list[Pair]) -> None:
        measured_ports = {port for pair in measured_pairs for port in traffic.list_ports(pair)}
        shared_ports = {
            flow.pair: sorted(measured_ports.intersection(flow.ports)) for flow in traffic.flows
        }
        self.flows = sorted(
            (
                flow
                for flow in traffic.flows
                if shared_ports[flow.pair] or not traffic.has_fixed_paths
            ),
            key=lambda flow: shared_ports[flow.pair],
        )
        """Those that share the same ports are adjacent."""
        self.total_bps = sum(flow.rate_bps for flow in self.flows)
        """At a load of 1."""
        self.max_flow_bps = max(
            (min(port.rate_bps for port in flow.ports) for flow in self.flows), default=0
        )
        """The highest rate that one of their transfers reaches alone."""
        self.path_saturation_load = traffic.compute_saturation_load(measured_ports)
        """The load at which `traffic` saturates a port of the measured transfers."""
        self.saturation_load = traffic.compute_saturation_load(
            port for flow in self.flows for port in flow.ports
        )
        """The load at which `traffic` saturates a port of one of `flows`."""

    def round_period(self, load: float, size: float, period_s: float) -> float:
        """Return the time nearest to `period_s` in which whole transfers of `size` offer `load`."""
        transfers_per_s = load * self.total_bps / 8 / size
        transfer_count = round(transfers_per_s * period_s)
        return transfer_count / transfers_per_s if transfer_count else period_s

    def generate_arrivals(
        self, load: float, size: float, period_s: float, seed: int
    ) -> list[Arrival]:
        """Return the transfers of `size` bytes that offer `load` for `period_s`, in order of time.

        Their times are uniform, from `seed`: a Poisson process conditioned on its count. Their flows
        are a systematic sample, so that each measured port gets almost exactly its mean load. The
        period starts where the backlog of all arrivals is lowest, which shortens the warm-up.
        """
        rng = np.random.default_rng([seed, round(1e6 * load)])
        expected_counts = [load * flow.rate_bps * period_s / 8 / size for flow in self.flows]
        bounds = np.cumsum([0, *expected_counts])
        indices = np.searchsorted(bounds, np.arange(rng.random(), bounds[-1]), side="right") - 1
        if not len(indices):
            return []
        times_s = rng.uniform(0, period_s, len(indices))
        times_s = (times_s - _find_lowest_backlog_time(np.sort(times_s), period_s)) % period_s
        pairs = [self.flows[i].pair for i in indices]
        return sorted(map(Arrival, times_s.tolist(), pairs, strict=True))


def _find_lowest_backlog_time(times_s: NDArray[np.float64], period_s: float) -> float:
    """Return the middle of the gap in which the ascending `times_s` lag their mean rate most."""
    index = np.argmax(times_s - np.linspace(0, period_s, len(times_s), endpoint=False))
    gaps_s = np.diff(times_s, prepend=times_s[-1] - period_s)
    return float(times_s[index] - gaps_s[index] / 2)
