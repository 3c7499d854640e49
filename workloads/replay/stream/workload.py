"""Both platforms under one job stream at a fixed rate, to test windows, circuits and caches."""

from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta

from analysis.findings import Section
from analysis.results import Part
from topologies.model import Topology
from topologies.units import Duration
from workloads.lab import Lab
from workloads.network.ramp import generate_arrival_times
from workloads.replay.hotspots import HotspotClass, generate, sample_flash_crowd, sample_requests
from workloads.replay.packing import ShardJob
from workloads.replay.platforms import JobPlatform
from workloads.replay.settings import PlatformWorkload, TrafficRatio
from workloads.replay.stream.report import build_section
from workloads.replay.trials import build_platform_plan, compute_trial_metrics
from workloads.workload import Outcome, Plan, Trial


class ReplayStream(PlatformWorkload, frozen=True, kw_only=True):
    """The `replay-stream` workload."""

    hotspots: HotspotClass = "A"
    """Each repeat draws another curve of this class."""
    flash_crowd: bool = False
    """Whether the hot items grow to flash during the stream."""
    r: TrafficRatio = 0.5
    jobs: Annotated[int, Meta(ge=1, le=200_000)] = 200
    job_rate: Annotated[float, Meta(ge=0.001, le=10**7)] = 30
    """In jobs per second."""
    window_time: Duration | None = None
    """The duration of a window. If set, it replaces `window`."""

    def plans(self, topology: Topology, seed: int) -> list[Plan]:
        """Return a group for each platform on `topology`, with the same jobs from `seed`."""
        jobs = self._generate_jobs(seed)
        transport = self.create_transport(topology, seed)
        platforms: dict[str, JobPlatform] = {
            "hadoop": self.create_hadoop_platform(transport, self.r),
            "replay": self.create_replay_platform(transport, self.window_time),
        }
        plans = []
        for name, platform in platforms.items():
            trial = Trial({"platform": name}, partial(_run_trial, platform, jobs))
            plans.append(build_platform_plan(platform, [trial]))
        return plans

    def _generate_jobs(self, seed: int) -> list[ShardJob]:
        rng = np.random.default_rng(seed)
        sets = generate(rng, self.hotspots)
        if self.flash_crowd:
            shards = sample_flash_crowd(sets, self.jobs, rng)
        else:
            shards = sample_requests(sets.curve(), self.jobs, rng)
        popularity_ranks = np.argsort(np.argsort(-sets.curve(), kind="stable"))
        arrivals_s = generate_arrival_times(self.arrivals, self.jobs, 1 / self.job_rate, seed)
        return list(map(ShardJob, arrivals_s, popularity_ranks[shards].tolist(), strict=True))

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Build the report section for `part`."""
        return build_section(part)


async def _run_trial(platform: JobPlatform, jobs: list[ShardJob], lab: Lab) -> Outcome:
    delays = await platform.run_jobs(lab, jobs)
    return Outcome(compute_trial_metrics(lab, platform, delays, platform.count_transfers(jobs)))
