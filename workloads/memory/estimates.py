"""Bounds and ideal figures for a set of flows, computed from their paths alone."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from topologies.errors import InputError
from topologies.model import Topology
from topologies.routing.ecmp import FlowHasher
from workloads.memory.paths import get_path_table
from workloads.memory.state import Floats

type Pair = tuple[str, str]


class FlowSet:
    """The flows between `pairs`, on the paths that the simulator gives them with `seed`."""

    def __init__(self, topology: Topology, pairs: Iterable[Pair], seed: int) -> None:
        table, hasher = get_path_table(topology), FlowHasher(topology, seed)
        port_bytes, hop_counts, latencies_s = bytearray(), [], []
        for src, dst in pairs:
            flow_hash = hasher.get_next_hash(src, dst)
            path = table.find_path(src, dst, flow_hash)
            if not path:
                fault = table.find_table_fault(src, dst, flow_hash)
                raise InputError(f"no route leads from {src} to {dst}: {fault or 'a link is down'}")
            port_bytes += path.ports.tobytes()
            hop_counts.append(len(path.ports))
            latencies_s.append(path.latency_s)
        self.latencies_s = np.array(latencies_s)
        self._table = table
        # All paths, one after another.
        self._hop_ports = np.frombuffer(port_bytes, np.int32)
        self._hop_flows = np.repeat(np.arange(len(hop_counts), dtype=np.int32), hop_counts)
        self._first_hops = np.cumsum(hop_counts) - hop_counts

    def compute_max_flow_rate(self) -> float:
        """Return the highest rate that one flow reaches alone, in bits per second on the wire."""
        return float(self._find_path_minima(self._table.rates_bps).max())

    def estimate_peak_rate(self) -> float:
        """Return an upper bound on the flows' total rate: that of their most contended ports."""
        rates_bps = self._table.rates_bps
        shares = rates_bps / np.bincount(self._hop_ports, minlength=len(rates_bps)).clip(1)
        is_bottleneck = shares[self._hop_ports] == self._find_path_minima(shares)[self._hop_flows]
        hops = np.flatnonzero(is_bottleneck)
        first_hops = hops[np.searchsorted(hops, self._first_hops)]
        return float(rates_bps[np.unique(self._hop_ports[first_hops])].sum())

    def compute_fair_rates(self) -> Floats:
        """Return each flow's max-min rate while all are sending, in payload bytes per second."""
        residuals = self._table.capacities.copy()
        rates = np.zeros(len(self._first_hops))
        while not rates.all():
            is_unsolved = rates == 0
            counts = np.bincount(self._hop_ports, is_unsolved[self._hop_flows], len(residuals))
            shares = self._find_path_minima(residuals / counts.clip(1))
            is_limited = is_unsolved & (shares == shares[is_unsolved].min())
            rates[is_limited] = shares[is_limited]
            loads = (rates * is_limited)[self._hop_flows]
            residuals -= np.bincount(self._hop_ports, loads, len(residuals))
        return rates

    def compute_min_end_time(self, sizes: ArrayLike, start_times_s: ArrayLike) -> float:
        """Return when the busiest port ends flows of `sizes` with ascending `start_times_s`."""
        order = np.argsort(self._hop_ports, kind="stable")
        ports, flows = self._hop_ports[order], self._hop_flows[order]
        service_s = np.asarray(sizes)[flows] / self._table.capacities[ports]
        # A port cannot end before a flow's start plus the service of it and all later flows.
        total_s = np.cumsum(service_s)
        remaining_s = total_s[np.searchsorted(ports, ports, side="right") - 1] - total_s + service_s
        end_s = (np.asarray(start_times_s)[flows] + remaining_s).max()
        return float(end_s + self.latencies_s.min())

    def _find_path_minima(self, port_values: Floats) -> Floats:
        return np.minimum.reduceat(port_values[self._hop_ports], self._first_hops)
