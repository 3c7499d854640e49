"""Flows on a set of ports: the Python side of the compiled event loop."""

import numpy as np
from numpy.typing import NDArray

from workloads.lab import SharingModel, TrialError
from workloads.memory.state import Indices, create_state, grow_state
lazy from workloads.memory import kernel
lazy from workloads.memory.credit.solver import DEFAULT_LIMITS, solve_credit_rates

MIN_SAMPLES, MAX_SAMPLES, TARGET_SAMPLED_VALUES = 16, 48, 30_000
"""A trial ends with at least half as many. Large fabrics get fewer, to keep their results small."""


class FlowSimulator:
    """Flows have indices, which are reused. Sizes and rates count payload bytes."""

    def __init__(self, capacities: NDArray[np.float64], sharing: SharingModel) -> None:
        sample_count = np.clip(TARGET_SAMPLED_VALUES // len(capacities), MIN_SAMPLES, MAX_SAMPLES)
        self._state = create_state(len(capacities), sample_count // 2 * 2)
        self._scalars = self._state.scalars[0]
        self._scalars["has_external_solver"] = self._uses_credits = sharing == "credit"
        self._free_indices = list(range(len(self._state.flows)))
        self._max_hops = int(self._scalars["max_hops"])
        self.set_capacities(capacities)

    @property
    def solve_count(self) -> int:
        return int(self._scalars["solve_count"])

    @property
    def rates(self) -> NDArray[np.float64]:
        """By flow index, as of the last `advance`."""
        return self._state.flows["rate"]

    def set_capacities(self, capacities: NDArray[np.float64]) -> None:
        """Set the ports' `capacities`. No flow may be sending: remove all, and add them again."""
        self._state.ports["capacity"] = capacities

    def add_flow(self, path: Indices, size: float, latency_s: float) -> int:
        """Start sending `size` bytes on `path`, and return the flow's index.

        The flow finishes `latency_s` after its last byte has left.
        """
        if len(path) > self._max_hops:
            self._max_hops = len(path)
            self._state = grow_state(self._state, len(self._state.flows), self._max_hops)
        if not self._free_indices:
            count = len(self._state.flows)
            self._state = grow_state(self._state, 2 * count, self._max_hops)
            self._free_indices = list(range(2 * count - 1, count - 1, -1))
        index = self._free_indices.pop()
        kernel.start_flow(self._state, index, path, size, latency_s)
        return index

    def remove_flow(self, index: int) -> float:
        """Stop flow `index`, and return the bytes that it has not sent."""
        self._free_indices.append(index)
        return kernel.stop_flow(self._state, index)

    def is_sending(self, index: int) -> bool:
        """Return False if flow `index` only waits for its last byte to arrive."""
        return bool(self._state.flows[index]["hop_count"])

    def skip_to(self, time_s: float) -> None:
        """Set the time to `time_s`. Only before the first flow: earlier samples count as 0."""
        self._scalars["now_s"] = time_s

    def advance(self, until_s: float) -> tuple[float, list[int]]:
        """Run until flows finish or until `until_s`. Return the time and the finished flows."""
        while True:
            now_s, finished_count = kernel.advance(self._state, until_s)
            if finished_count or not (self._uses_credits and self._scalars["dirty_count"]):
                break
            self._solve_credits()
        finished = self._state.finished_flows[:finished_count].tolist()
        self._free_indices += finished
        return now_s, finished

    def get_sent_bytes(self) -> NDArray[np.float64]:
        """Return the bytes that each port has sent so far."""
        ports = self._state.ports
        elapsed_s = self._scalars["now_s"] - ports["updated_s"]
        sent_bytes: NDArray[np.float64] = ports["sent_bytes"] + ports["load"] * elapsed_s
        return sent_bytes

    def get_samples(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return evenly spaced times before the present, and each port's sent bytes at each."""
        count = max(self._scalars["sample_count"], 1)
        return np.arange(count) * self._scalars["sample_interval_s"], self._state.samples[:count]

    def _solve_credits(self) -> None:
        state = self._state
        indices = np.flatnonzero(state.flows["hop_count"]).astype(np.int32)
        hop_counts = state.flows["hop_count"][indices]
        paths = state.hops["port"].reshape(-1, self._max_hops)[indices]
        rates = np.zeros(len(indices))
        capacities = state.ports["capacity"].copy()
        if not solve_credit_rates(paths, hop_counts, capacities, rates, *DEFAULT_LIMITS):
            raise TrialError(
                f"the credit model has no solution for the {len(indices):,} flows at"
                f" {self._scalars['now_s']:g} s: the solve did not converge, or the routes cause a"
                " credit deadlock"
            )
        kernel.set_rates(state, indices, rates)
