"""Sample the port counters and the CPU utilization during a trial."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from testbed.client import Client
from testbed.control.messages import CounterSample, Setup
from testbed.errors import TestbedError
from testbed.kernel.scheduling import use_real_time_priority

MIN_INTERVAL_S = 0.1
INTERVAL_S_PER_PORT = {"linux": 1.3e-4, "ovs": 4e-3}
"""Large fabrics are sampled less often, so that sampling takes a small fraction of one core."""
MAX_SAMPLES = 400
"""At this count, every other sample is dropped and the interval doubles."""
IDLE_THRESHOLD, IDLE_INTERVAL_S, MAX_IDLE_CHECKS = 0.15, 0.1, 30


class CounterSampler(threading.Thread):
    """Fills `samples` for the length of a `with` block."""

    def __init__(self, client: Client, setup: Setup) -> None:
        super().__init__(daemon=True)
        self.samples: list[CounterSample] = []
        self._client = client
        self._interval_s = max(
            MIN_INTERVAL_S, len(setup.topology.ports) * INTERVAL_S_PER_PORT[setup.switch]
        )
        self._stop_event = threading.Event()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self.join()

    def run(self) -> None:
        """Sample until the block ends."""
        # It needs the trial's priority, since that waits while this thread holds the GIL. The trial
        # gets the same error, and reports it.
        with use_real_time_priority(), suppress(TestbedError):
            while not self._stop_event.wait(self._interval_s):
                self.samples.append(self._client.read_counters(False))
                if len(self.samples) == MAX_SAMPLES:
                    del self.samples[::2]
                    self._interval_s *= 2


class CpuTimes(NamedTuple):
    """Of the cores in our affinity mask. The kernel times idleness exactly, but samples work."""

    wall_s: float
    idle_s: float

    @classmethod
    def read(cls) -> CpuTimes:
        """Return the current times."""
        cores = {f"cpu{number}" for number in os.sched_getaffinity(0)}
        rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
        idle_ticks = sum(int(row[4]) + int(row[5]) for row in rows if row[0] in cores)
        return cls(time.monotonic(), idle_ticks / os.sysconf("SC_CLK_TCK") / len(cores))

    def compute_utilization(self, earlier: CpuTimes) -> float:
        """Return a lower bound on the utilization since `earlier`: times are in whole ticks."""
        idle_s = self.idle_s - earlier.idle_s + 1 / os.sysconf("SC_CLK_TCK")
        return max(0.0, 1 - idle_s / (self.wall_s - earlier.wall_s))


def wait_for_idle_cpus() -> float:
    """Return 0 once the CPUs are idle, or else their utilization.

    The kernel may still be freeing the previous testbed.
    """
    for _ in range(MAX_IDLE_CHECKS):
        earlier = CpuTimes.read()
        time.sleep(IDLE_INTERVAL_S)
        utilization = CpuTimes.read().compute_utilization(earlier)
        if utilization < IDLE_THRESHOLD:
            return 0.0
    return utilization
