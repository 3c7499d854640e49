"""The `locality-load` workload: ramp up the fabric's load until host-local placement pays."""

import asyncio
import math
import random
from functools import partial
from itertools import count
from statistics import fmean
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from analysis.findings import Section
from analysis.results import Part
from topologies.model import Link, LocalityLevel, Topology
from topologies.units import Size
from workloads.lab import Lab, Transfer, sleep_until
from workloads.memory.estimates import FlowSet, Pair
from workloads.network.locality.under_load.cross_traffic import CrossTraffic, UniformTraffic
from workloads.network.locality.under_load.report import build_section
from workloads.network.locality.workload import Locality
from workloads.network.ramp import Load, Slowdown
from workloads.workload import Demand, NotApplicableError, Outcome, Plan, Trial

IDLE_STEP_LENGTH = 4
WARM_UP_FACTOR = 2
"""The warm-up over the time by which the first period's cross traffic outlasts that period."""
MAX_CROSS_TRAFFIC_SPEEDUP = 2
"""Cross traffic that avoids the measured bottleneck may exceed the scale's link rate by this."""
MIN_RELAXATION_TIMES = 6
"""A queue at utilization u settles in about 1 / (1 - u)^2 transfer times. A period with fewer of
these underestimates the gap."""
SKIPPED_STEPS_NOTE = (
    "Loads at or near a case's saturation load were skipped. A higher `step_length` allows loads"
    " nearer to it."
)


class LocalityUnderLoad(Locality, frozen=True, kw_only=True):
    """Find the load on the fabric from which host-local transfers are `speedup` times as fast."""

    size: Size = Size(16e6)
    loads: Annotated[tuple[Load, ...], Meta(min_length=1)] = (0.1, 0.25, 0.4)
    """The payload rate that each machine sends and receives, as a fraction of its host link's."""
    speedup: Slowdown = 1.5
    """The gap from which host-local placement counts as paying."""
    oversubscription: Annotated[float, Meta(ge=0.01, le=100)] | None = None
    """The ratio of each rack's host link capacity to its uplink capacity. Default: the topology's.
    If it is set, rack-local transfers are skipped, because they use no uplink."""
    step_length: Annotated[int, Meta(ge=10, le=100_000)] = 30
    """The measured period, in multiples of the time of one transfer alone on the idle network."""

    def plans(self, topology: Topology, seed: int) -> list[Plan]:
        """Plan a ramp for each placement on `topology`. `seed` selects the traffic.

        Each is a group, so that a fast loopback does not set the scale of a slow uplink's ramp.
        """
        if self.loopback:
            topology = topology.with_loopback(self.loopback)
        if self.oversubscription:
            topology = _apply_oversubscription(topology, self.oversubscription)
        pairs_by_placement = self.choose_pairs(topology, random.Random(seed))
        if self.oversubscription:
            pairs_by_placement.pop("rack", None)
        if "host" not in pairs_by_placement or len(pairs_by_placement) < 2:
            raise NotApplicableError(
                "The gap under load was skipped: it needs a host with two VMs, and a second machine."
            )
        traffic = UniformTraffic(topology, seed)
        return [
            self._plan_ramp(placement, pairs, traffic, seed)
            for placement, pairs in pairs_by_placement.items()
        ]

    def _plan_ramp(
        self, placement: LocalityLevel, pairs: list[Pair], traffic: UniformTraffic, seed: int
    ) -> Plan:
        topology = traffic.topology
        cross_traffic, flow_set = CrossTraffic(traffic, pairs), FlowSet(topology, pairs, seed)
        loads, notes = [0.0], []
        if placement != "host":  # no other traffic crosses a loopback
            max_utilization = 1 - math.sqrt(MIN_RELAXATION_TIMES / self.step_length)
            max_load = max_utilization * cross_traffic.saturation_load
            loads += [load for load in sorted(set(self.loads)) if load <= max_load]
            if max(self.loads) > max_load:
                notes = [SKIPPED_STEPS_NOTE]
        flow_bps = flow_set.compute_max_flow_rate()
        trials = []
        for load in loads:
            period_s = 8 * self.size / flow_bps * (self.step_length if load else IDLE_STEP_LENGTH)
            period_s = cross_traffic.round_period(load, self.size, period_s)
            run = partial(self._run_step, pairs, cross_traffic, load, period_s, seed)
            trials.append(Trial({"placement": placement, "load": load}, run))
        peak_bps = flow_set.estimate_peak_rate() + loads[-1] * cross_traffic.total_bps
        if loads[-1]:
            flow_bps = max(flow_bps, cross_traffic.max_flow_bps / MAX_CROSS_TRAFFIC_SPEEDUP)
        # No `fastest_bps`: with a larger window, a transfer would run ahead between two bottlenecks.
        demand = Demand(peak_bps, flow_bps, self.size, reports_only_totals=True)
        return Plan(trials, demand, topology, notes)

    async def _run_step(
        self,
        pairs: list[Pair],
        cross_traffic: CrossTraffic,
        load: float,
        period_s: float,
        seed: int,
        lab: Lab,
    ) -> Outcome:
        """Time back-to-back transfers between `pairs` for one period of the repeating arrivals.

        The first period lacks the transfers that an earlier one would have left running. The same
        transfers run on into the second, which shows how long the warm-up must be.
        """
        arrivals = cross_traffic.generate_arrivals(load, self.size, period_s, seed)
        end_s = math.inf if arrivals else period_s
        cross_transfers: list[asyncio.Future[Transfer]] = []

        async def send_cross_traffic() -> None:
            if not arrivals:
                return
            for period_start_s in count(0, period_s):
                for time_s, (src, dst) in arrivals:
                    await sleep_until(lab, period_start_s + time_s)
                    cross_transfers.append(lab.transfer(src, dst, self.size, "cross-traffic"))

        async def measure_pair(src: str, dst: str) -> float:
            transfers: list[Transfer] = []
            while not transfers or transfers[-1].end_s < end_s:
                transfers.append(await lab.transfer(src, dst, self.size, "locality"))
            return _compute_mean_completion(transfers, end_s - period_s, end_s)

        async with asyncio.TaskGroup() as group:
            sender = group.create_task(send_cross_traffic())
            tasks = [group.create_task(measure_pair(src, dst)) for src, dst in pairs]
            if arrivals:
                await sleep_until(lab, period_s)
                timeout_s = period_s / WARM_UP_FACTOR
                await asyncio.wait(cross_transfers[: len(arrivals)], timeout=timeout_s)
                end_s = period_s + WARM_UP_FACTOR * (lab.now - period_s)
            await asyncio.wait(tasks)
            sender.cancel()
        await asyncio.gather(*cross_transfers)
        completion_s = fmean(task.result() for task in tasks)
        return Outcome({
            "completion_s": completion_s,
            "throughput_bps": 8 * self.size / completion_s,
            "saturation_load": cross_traffic.saturation_load,
            "path_saturation_load": cross_traffic.path_saturation_load,
        })  # fmt: skip

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Build the report section for `part`."""
        return build_section(part)


def _compute_mean_completion(transfers: list[Transfer], start_s: float, end_s: float) -> float:
    """Return the mean time of `transfers`, each weighted by its part from `start_s` to `end_s`."""
    weights = [
        max(min(transfer.end_s, end_s) - max(transfer.start_s, start_s), 0) / transfer.seconds
        for transfer in transfers
    ]
    return fmean([transfer.seconds for transfer in transfers], weights)


def _apply_oversubscription(topology: Topology, ratio: float) -> Topology:
    """Scale each rack's uplinks in `topology`, so that its host links have `ratio` times theirs."""
    rates_bps = {}
    for switch in topology.racks:
        ports = [port for port in topology.ports_of[switch].values() if port.up]
        host_bps = sum(port.rate_bps for port in ports if port.tier == "host")
        uplinks = [port for port in ports if topology.levels[port.peer] > topology.levels[switch]]
        uplink_bps = sum(port.rate_bps for port in uplinks)
        for port in uplinks:
            rates_bps[switch, port.number] = port.rate_bps * host_bps / uplink_bps / ratio
    if not rates_bps:
        raise NotApplicableError("`oversubscription` was skipped: no rack has uplinks.")

    def scale_link(link: Link) -> Link:
        rate_bps = rates_bps.get((link.a, link.a_port)) or rates_bps.get((link.b, link.b_port))
        return replace(link, rate_bps=rate_bps) if rate_bps else link

    return topology.with_links(scale_link)
