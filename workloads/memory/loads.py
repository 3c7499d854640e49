"""Steady loads: flows of a constant rate, which take it from their ports before any transfer."""

import math
from dataclasses import dataclass

import numpy as np

from workloads.memory.state import Floats, Indices


@dataclass(eq=False)
class LoadInterval:
    """The time that one load spends on one path."""

    ports: Indices
    bytes_per_s: float
    start_s: float
    end_s: float = math.inf


class SteadyLoads:
    """The loads on `port_count` ports. Sizes and rates count payload bytes."""

    def __init__(self, port_count: int) -> None:
        self.port_rates = np.zeros(port_count)
        """The current sum of the loads on each port."""
        self._intervals: list[LoadInterval] = []

    def start(self, ports: Indices, bytes_per_s: float, time_s: float) -> LoadInterval:
        """Put a load of `bytes_per_s` on `ports`, from `time_s` on."""
        self.port_rates[ports] += bytes_per_s
        self._intervals.append(LoadInterval(ports, bytes_per_s, time_s))
        return self._intervals[-1]

    def stop(self, interval: LoadInterval, time_s: float) -> float:
        """End `interval` at `time_s`, and return its bytes."""
        self.port_rates[interval.ports] -= interval.bytes_per_s
        interval.end_s = time_s
        return interval.bytes_per_s * (time_s - interval.start_s)

    def compute_sent_bytes(self, times_s: Floats) -> Floats:
        """Return the loads' bytes up to each of `times_s`, by time and port."""
        sent_bytes = np.zeros((len(times_s), len(self.port_rates)))
        for interval in self._intervals:
            elapsed_s = times_s.clip(interval.start_s, interval.end_s) - interval.start_s
            sent_bytes[:, interval.ports] += interval.bytes_per_s * elapsed_s[:, np.newaxis]
        return sent_bytes
