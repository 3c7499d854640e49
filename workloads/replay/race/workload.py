"""Compare the job rates that Replay and Hadoop sustain, for each popularity curve and r."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

from analysis.findings import Section
from analysis.results import Part
from topologies.errors import InputError, add_error_context
from topologies.model import Topology
from workloads.network.ramp import Load, Slowdown
from workloads.replay.hotspots import (
    HOTSPOT_CLASSES,
    HotspotClass,
    PopularityCurve,
    compute_hotness,
    compute_typical_curves,
    sample_requests,
    sort_descending,
)
from workloads.replay.model import HIGH_R_VALUES, PAPER_R_VALUES, break_even
from workloads.replay.platforms import ReplayPlatform
from workloads.replay.race.ramp import PlatformRamp
from workloads.replay.race.report import build_section
from workloads.replay.settings import PlatformWorkload, TrafficRatios
from workloads.replay.trace import Trace
from workloads.replay.transport import ClientTransport
from workloads.replay.trials import build_platform_plan
from workloads.workload import Plan, Trial, Value

NARROW_LOADS = (0.95, 1.2)
"""Sufficient if arrivals are paced and one line is the only bottleneck."""
WIDE_LOADS = (0.1, 0.25, 0.45, 0.6, 0.75, 0.9, 1.1, 1.3, 2.0)
DEFAULT_STEP_LENGTHS = {"paced": 20, "poisson": 60}
MIN_TRANSFERS_PER_WINDOW = 2
"""If a cache leaves fewer, a step gets more windows."""
MAX_JOBS_PER_STEP = 200_000
MAX_CANDIDATE_STREAMS = 64
CANDIDATE_JOB_BUDGET = 20_000
"""The total number of jobs in all candidate streams, rounded up to complete streams."""


class Replay(PlatformWorkload, frozen=True, kw_only=True):
    """The `replay` workload."""

    hotspots: tuple[HotspotClass, ...] = HOTSPOT_CLASSES
    trace: Path | None = None
    """A SWIM trace with input paths, whose popularity is measured in addition to the classes."""
    curve: tuple[Annotated[int, Meta(ge=1, le=10**12)], ...] = ()
    """An additional popularity curve: the number of requests for each shard."""
    r: TrafficRatios = PAPER_R_VALUES + HIGH_R_VALUES
    factor: Slowdown = 2.0
    loads: tuple[Load, ...] = ()
    """The steps, as fractions of the job rate that saturates the lines or Replay's cores."""
    step_length: Annotated[int, Meta(ge=5, le=10_000)] | None = None
    """Per line: the number of jobs for Hadoop, and of windows for Replay."""

    def plans(self, topology: Topology, seed: int) -> list[Plan]:
        """Return a ramp on `topology` for each curve, platform and r, with jobs from `seed`."""
        transport = self.create_transport(topology, seed)
        return [
            plan
            for name, curve in self._load_curves().items()
            for plan in self._plan_curve(transport, name, curve, seed)
        ]

    def _load_curves(self) -> dict[str, PopularityCurve]:
        curves: dict[str, PopularityCurve] = {
            name: compute_typical_curves()[name] for name in self.hotspots
        }
        if self.trace:
            with add_error_context("trace"):
                curves["trace"] = Trace(self.trace).popularity
        if self.curve:
            curves["curve"] = sort_descending(self.curve)
        if not curves:
            raise InputError("`hotspots` is empty: set `hotspots`, `trace` or `curve`")
        return curves

    def _plan_curve(
        self, transport: ClientTransport, name: str, curve: PopularityCurve, seed: int
    ) -> list[Plan]:
        """Return Replay's ramp for `curve`, followed by Hadoop's ramp for each r."""
        step_length = (self.step_length or DEFAULT_STEP_LENGTHS[self.arrivals]) * self.lines
        shards = self._select_stream(curve, step_length, seed)
        columns: dict[str, Value] = {
            "hotspots": name,
            "hotness": compute_hotness(curve),
            "break_even": break_even(curve, "stream", self.create_packing()),
        }
        core_limit_hz = self.cores / self.job_time if self.job_time else math.inf
        replay = self.create_replay_platform(transport)
        ramp = PlatformRamp(replay, shards, self.window, core_limit_hz, self.arrivals, seed)
        plans = [self._plan_ramp(ramp, columns | {"platform": "replay", "r": None})]
        for r in sorted(set(self.r)):
            hadoop = self.create_hadoop_platform(transport, r)
            ramp = PlatformRamp(hadoop, shards[:step_length], 1, math.inf, self.arrivals, seed)
            plans.append(self._plan_ramp(ramp, columns | {"platform": "hadoop", "r": r}))
        return plans

    def _select_stream(self, curve: PopularityCurve, step_length: int, seed: int) -> list[int]:
        """Sample streams from `curve`, and return the one nearest the expected transfer count.

        A short step then has the break-even of an infinite stream, as well as its exact load.
        """
        packing = self.create_packing()
        transfers_per_window = packing.compute_expected_transfers(curve)
        if not transfers_per_window:
            raise InputError(f"a cache of {self.cache} holds every shard, so Replay sends nothing")
        length_factor = max(1, MIN_TRANSFERS_PER_WINDOW / transfers_per_window)
        window_count = math.ceil(step_length * length_factor)
        job_count = window_count * self.window
        if job_count > MAX_JOBS_PER_STEP:
            raise InputError(
                f"a step would take {job_count:,} jobs, and the limit is {MAX_JOBS_PER_STEP:,}:"
                " lower step_length, window or cache"
            )
        stream_count = min(MAX_CANDIDATE_STREAMS, math.ceil(CANDIDATE_JOB_BUDGET / job_count))
        requests = sample_requests(curve, stream_count * job_count, np.random.default_rng(seed))
        streams: list[list[int]] = requests.reshape(stream_count, -1).tolist()
        expected_count = window_count * transfers_per_window
        return min(
            streams, key=lambda shards: abs(packing.count_transfers(shards) - expected_count)
        )

    def _plan_ramp(self, ramp: PlatformRamp, columns: dict[str, Value]) -> Plan:
        is_narrow = not self.loads and self._has_threshold_near_line_rate(ramp)
        short_ramp = ramp.shorten() if is_narrow else ramp
        trials = [Trial(columns | {"load": 0.0}, short_ramp.run_unloaded)]
        for load in sorted(set(NARROW_LOADS if is_narrow else self.loads or WIDE_LOADS)):
            run_step = short_ramp.run_step if load < 1 else ramp.run_step
            trials.append(Trial(columns | {"load": load}, partial(run_step, load)))
        return build_platform_plan(ramp.platform, trials)

    def _has_threshold_near_line_rate(self, ramp: PlatformRamp) -> bool:
        if isinstance(ramp.platform, ReplayPlatform):
            has_spare_cores = ramp.line_limit_hz < ramp.core_limit_hz / 2
            if self.cache or not has_spare_cores:
                return False
        has_default_line = self.lines == 1 and self.line_rate is None
        return has_default_line and self.arrivals == "paced" and self.factor == 2

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Build the report section for `part`."""
        return build_section(part)
