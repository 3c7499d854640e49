"""The arrivals of a ramp's steps, their ideal response times, and the loads that follow from those."""

from bisect import bisect
from dataclasses import dataclass
from statistics import fmean

from analysis.queueing import MAX_INTERPOLATION_GAP, simulate_processor_sharing
from workloads.network.ramp import Arrivals, generate_arrival_times

PACED_LOADS = (0.75, 0.97, 1.1)
MAX_THRESHOLD_PERCENT = 105
BRACKET_PERCENTS = (5, 7, 10, 12)
"""The distances of a step from the ideal threshold that are tried, in percent of the capacity."""
MIN_SLOWDOWN_MARGIN = 1.07
"""The least ratio between the limit and the ideal slowdown of a step that brackets it."""
MAX_STEP_GAP_PERCENT = round(100 * MAX_INTERPOLATION_GAP) - 1


@dataclass(frozen=True)
class ArrivalModel:
    """Equal transfers on one port that is shared ideally."""

    kind: Arrivals
    seed: int
    full_rate_s: float
    """The time of a transfer's payload at the port's rate."""
    efficiency: float
    width: float
    """The number of transfers that saturate the port."""
    latency_s: float

    @property
    def unloaded_s(self) -> float:
        """The response time of a transfer alone."""
        return self.full_rate_s / self.efficiency * self.width + self.latency_s

    def generate_times(self, load: float, step_length: int) -> list[float]:
        """Return the arrival times of a step at `load` that lasts `step_length` transfer times."""
        transfer_count = max(2, round(load * step_length * self.width))
        return generate_arrival_times(self.kind, transfer_count, self.full_rate_s / load, self.seed)

    def compute_response_time(self, arrivals_s: list[float]) -> float:
        """Return the mean response time of transfers that arrive at `arrivals_s`."""
        service_s = self.full_rate_s / self.efficiency
        return fmean(simulate_processor_sharing(arrivals_s, service_s, self.width)) + self.latency_s

    def choose_loads(self, factor: float, step_length: int) -> tuple[float, ...]:
        """Return loads that bracket the one at which steps of `step_length` slow down by `factor`.

        Paced arrivals queue only at the goodput. For Poisson arrivals that load depends on the seed.
        """
        if self.kind == "paced":
            return PACED_LOADS

        def compute_slowdown(percent: int) -> float:
            arrivals_s = self.generate_times(percent / 100, step_length)
            return self.compute_response_time(arrivals_s) / self.unloaded_s

        threshold = bisect(range(MAX_THRESHOLD_PERCENT), factor, lo=1, key=compute_slowdown)
        lows = [max(1, threshold - distance) for distance in BRACKET_PERCENTS]
        highs = [threshold + distance for distance in BRACKET_PERCENTS]
        low = next(
            (p for p in lows if compute_slowdown(p) <= factor / MIN_SLOWDOWN_MARGIN), lows[-1]
        )
        high = next(
            (p for p in highs if compute_slowdown(p) >= factor * MIN_SLOWDOWN_MARGIN), highs[-1]
        )
        # Other traffic lowers the threshold, so there is a step further down.
        lowest = max(1, low // 2, low - MAX_STEP_GAP_PERCENT)
        return lowest / 100, low / 100, high / 100
