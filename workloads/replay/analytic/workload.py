"""The paper's model of Replay against Hadoop. It needs no testbed and no privileges."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from analysis.findings import Section
from analysis.results import Part
from topologies.errors import InputError, add_error_context
from topologies.model import Topology
from topologies.units import Duration
from workloads.lab import Lab
from workloads.replay.analytic.report import build_section
from workloads.replay.analytic.simulation import simulate_runs, summarize_runs
from workloads.replay.hotspots import (
    HOT_SHARD_FRACTION,
    SHARD_COUNT,
    PopularityCurve,
    compute_hotness,
    generate_curves_by_class,
)
from workloads.replay.model import PAPER_R_VALUES, READINGS, break_even
from workloads.replay.settings import PackingWorkload, TrafficRatios
from workloads.replay.trace import Trace
from workloads.workload import Demand, Outcome, Plan, Trial, Value

CURVES_PER_CLASS = 400
MAX_JOBS_PER_RUN = 10_000_000
MIN_HOTSPOT_REQUESTS = 100
DEFAULT_THRESHOLDS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)

TrafficThreshold = Annotated[float, Meta(gt=0, le=10_000)]
TrafficThresholds = Annotated[tuple[TrafficThreshold, ...], Meta(min_length=1, max_length=30)]


class ReplayModel(PackingWorkload, frozen=True, kw_only=True):
    """The `replay-model` workload."""

    runs: Annotated[int, Meta(ge=1000, le=2_000_000)] = 100_000
    r: TrafficRatios = PAPER_R_VALUES
    thresholds: TrafficThresholds = DEFAULT_THRESHOLDS
    """The values of C, in shards."""
    trace: Path | None = None
    """A SWIM trace with input paths."""
    window_time: Duration = Duration(10)
    """The duration of a window for the trace's jobs. With 0, they are packed by `window`."""

    def __post_init__(self) -> None:
        if self.cache >= SHARD_COUNT and not self.trace:
            raise InputError(
                f"a cache of {self.cache} holds all of the model's {SHARD_COUNT} shards"
            )
        job_count = round(max(self.thresholds) / min(self.r))
        if job_count > MAX_JOBS_PER_RUN:
            raise InputError(
                f"threshold {max(self.thresholds):g} with r = {min(self.r):g} needs {job_count:,}"
                f" jobs in one run, and the limit is {MAX_JOBS_PER_RUN:,}"
            )

    def plan(self, topology: Topology, seed: int) -> Plan:
        """Return one trial that simulates all runs from `seed`. `topology` is unused."""
        metrics: dict[str, Value] = {}
        if self.trace:  # read here, so that an invalid trace is rejected before any trial runs
            with add_error_context("trace"):
                traffic = Trace(self.trace).traffic(self.create_packing(self.window_time))
            metrics = {f"trace_{key}": value for key, value in traffic._asdict().items()}
            metrics["trace_name"] = self.trace.name
        return Plan([Trial({}, partial(self._run_trial, metrics, seed))], Demand(0, 0, None))

    async def _run_trial(self, metrics: dict[str, Value], seed: int, lab: Lab) -> Outcome:
        curves = generate_curves_by_class(CURVES_PER_CLASS, seed)
        r_values, thresholds = sorted(set(self.r)), sorted(set(self.thresholds))
        runs = simulate_runs(curves, r_values, thresholds, self.window, self.runs, seed)
        ttc_rows: Any = summarize_runs(runs).to_dict("records")
        tables = {
            "replay_ttc": ttc_rows,
            "replay_curves": [
                {"hotspots": name} | self._summarize_curve(curve)
                for name in curves
                for curve in curves[name]
            ],
            "replay_examples": [
                {"hotspots": name, "rank": rank, "requests": int(request_count)}
                for name in curves
                for rank, request_count in enumerate(curves[name][0], 1)
            ],
        }
        return Outcome(metrics, tables)

    def _summarize_curve(self, curve: PopularityCurve) -> dict[str, Value]:
        packing = self.create_packing()
        with_cache = packing._replace(cache=math.ceil(HOT_SHARD_FRACTION * SHARD_COUNT))
        return {
            "hotness": compute_hotness(curve),
            "mean_requests": float(curve.mean()),
            "hot_shards": int((curve >= MIN_HOTSPOT_REQUESTS).sum()),
            **{reading: break_even(curve, reading, packing) for reading in READINGS},
            "stream_without_cache": break_even(curve, "stream", packing._replace(cache=0)),
            "stream_with_cache": break_even(curve, "stream", with_cache),
        }

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Build the report section for `part`."""
        return build_section(part)
