"""Adaptive time dilation: run each phase of a trial as fast as the CPUs allow.

A slowdown divides the rates of all shapers and of the clock. Windows, segments and bursts keep their
sizes in bytes, so the network behaves the same in the cluster's time.
"""

import os
import time
from collections.abc import Hashable, Sized

from testbed.backends.emulation.scale import MIN_STEP_S
from testbed.backends.emulation.session import EmulatorSession
from testbed.control.engine_protocol import LOAD_REPORT_INTERVAL_S
from testbed.control.load_meter import LoadMeter
from testbed.control.messages import Setup
from workloads.clock import Clock

MAX_PORT_COUNT = 256
"""The shapers change one after the other, and all of them should within about a step."""
MIN_SLOWDOWN, MAX_SLOWDOWN = 0.45, 8
MAX_FAST_TRANSFER_COUNT = 48
"""More transfers could end at once, so the slowdown is then at least 1."""
TARGET_UTILIZATION = 0.52
"""Of all cores, and of each process. It omits the kernel's work on otherwise idle cores."""
HYSTERESIS = 1.4
MAX_SPEEDUP_PER_CHANGE = 2
CPU_S_PER_TRANSFER, BURST_SLOWDOWN = 0.7e-3, 1.4
"""A burst of starts gets at least this slowdown at once, because load reports would be too late."""


def can_pace(setup: Setup) -> bool:
    """Return whether the shapers alone determine the speed of `setup`, and can change quickly."""
    topology = setup.topology
    return (
        setup.switch == "linux"
        and len(topology.ports) <= MAX_PORT_COUNT
        and not any(link.delay_s or link.loss for link in topology.links)
    )


class Pacer:
    """Sets the slowdown of `session` and `clock`. `transfers` holds the running ones."""

    def __init__(self, session: EmulatorSession, clock: Clock, transfers: Sized) -> None:
        self._session, self._clock, self._transfers = session, clock, transfers
        self._is_active = False
        self._step_s = session.setup.scale.step_s
        self._core_count = len(os.sched_getaffinity(0))
        self._reports: dict[Hashable, tuple[float, float]] = {}
        """The time and the utilization of each engine's last report."""
        self._load_meter = LoadMeter()
        self._backlog_end_s = 0.0
        """When the CPUs will have served all starts, by `CPU_S_PER_TRANSFER`."""

    def start(self) -> None:
        """Follow the load from now on."""
        self._is_active = True
        self.set_slowdown(1)

    def stop(self) -> None:
        """Return to slowdown 1, and stay there."""
        if self._is_active:
            self._is_active = False
            self.set_slowdown(1)

    def record_transfer_start(self) -> None:
        """Slow down if the recent starts would cause lag."""
        if not self._is_active:
            return
        clock, now_s = self._clock, time.monotonic()
        if clock.is_running:
            self._backlog_end_s = max(self._backlog_end_s, now_s) + CPU_S_PER_TRANSFER
        is_burst = self._backlog_end_s > now_s + clock.lag_tolerance_s
        self._adjust_slowdown(max(clock.slowdown, BURST_SLOWDOWN if is_burst else 0))

    def record_load(self, engine: Hashable, utilization: float) -> None:
        """Store the `utilization` of `engine`, and move that of the CPUs toward the target."""
        now_s = time.monotonic()
        self._reports[engine] = now_s, utilization
        if not (self._is_active and (own_report := self._load_meter.poll_report(now_s))):
            return
        oldest_s = now_s - 2 * LOAD_REPORT_INTERVAL_S
        utilizations = [value for time_s, value in self._reports.values() if time_s > oldest_s]
        utilizations.append(own_report.utilization)
        factor = max(sum(utilizations) / self._core_count, *utilizations) / TARGET_UTILIZATION
        self._adjust_slowdown(self._clock.slowdown * max(factor, 1 / MAX_SPEEDUP_PER_CHANGE))

    def set_slowdown(self, slowdown: float) -> None:
        """Change the shapers and the clock to `slowdown`, at the same time."""
        # A busy shaper first pays for its last segment at the old rate: on average, half a step.
        wall_s = self._session.set_slowdown(slowdown) + self._step_s * self._clock.slowdown / 2
        time.sleep(max(0, wall_s - time.monotonic()))
        self._clock.set_slowdown(slowdown, wall_s)
        self._load_meter = LoadMeter()

    def _adjust_slowdown(self, slowdown: float) -> None:
        """Move to `slowdown` within the limits, unless that is a small change."""
        current = self._clock.slowdown
        if 1 / HYSTERESIS < slowdown / current < HYSTERESIS:
            slowdown = current
        has_many_transfers = len(self._transfers) > MAX_FAST_TRANSFER_COUNT
        min_slowdown = 1 if has_many_transfers else max(MIN_SLOWDOWN, MIN_STEP_S / self._step_s)
        slowdown = min(max(slowdown, min_slowdown), MAX_SLOWDOWN)
        if slowdown != current:
            self.set_slowdown(slowdown)
