"""The `contention` workload: ramp up the load on one port until response times rise."""

import asyncio
import math
from functools import partial
from itertools import cycle, islice
from typing import Annotated

import numpy as np
from msgspec import Meta

from analysis.findings import Section
from analysis.results import Part
from topologies.model import Tier, Topology
from topologies.units import Size
from workloads.lab import Lab, Transfer, sleep_until
from workloads.memory.estimates import FlowSet
from workloads.network.contention.arrivals import ArrivalModel
from workloads.network.contention.bottleneck import Bottleneck, find_bottleneck
from workloads.network.contention.report import build_section
from workloads.network.ramp import Arrivals, Load, Slowdown, compute_response_metrics
from workloads.workload import Demand, NotApplicableError, Outcome, Plan, Trial, Value, Workload

DEFAULT_STEP_LENGTHS = {"paced": 120, "poisson": 200}
MAX_UNLOADED_TRANSFERS = 16
SHORT_STEP_DIVISOR = 8
"""`step_length` over this is the transfer count of a default step that forms no queue."""


class Contention(Workload, frozen=True, kw_only=True):
    """Find the contention threshold of a port in the tier `bottleneck`."""

    bottleneck: Tier = "host"
    arrivals: Arrivals = "paced"
    size: Size = Size(256e6)
    factor: Slowdown = 2.0
    """The largest multiple of the unloaded response time that counts as free of contention."""
    loads: tuple[Load, ...] = ()
    """The load of each step, as a fraction of the port's rate. Default: around the threshold."""
    step_length: Annotated[int, Meta(ge=10, le=100_000)] | None = None
    """In multiples of the time of one transfer on the idle network."""

    def plan(self, topology: Topology, seed: int) -> Plan:
        """Plan the unloaded trial and one for each load, on a port of `topology` from `seed`."""
        try:
            bottleneck = find_bottleneck(topology, self.bottleneck, seed)
        except NotApplicableError as error:  # a finding, not a failure
            return Plan.create_empty(str(error))
        rate_bps = bottleneck.port.rate_bps
        model = ArrivalModel(
            self.arrivals, seed, 8 * self.size / rate_bps, topology.efficiency,
            bottleneck.transfers_to_saturate,
            float(FlowSet(topology, bottleneck.pairs, seed).latencies_s.mean()),
        )  # fmt: skip
        step_length = self.step_length or DEFAULT_STEP_LENGTHS[self.arrivals]
        short_count = math.ceil(step_length / SHORT_STEP_DIVISOR)
        steps = []
        for load in sorted(set(self.loads or model.choose_loads(self.factor, step_length))):
            is_short = self.arrivals == "paced" and load < topology.efficiency and not self.loads
            length = round(short_count / load) if is_short else step_length
            run = partial(self._run_loaded_step, bottleneck, model, load, length)
            steps.append(Trial({"load": load}, run))
        count = min(MAX_UNLOADED_TRANSFERS, short_count)
        unloaded = Trial({"load": 0.0}, partial(self._run_unloaded_step, bottleneck, count))
        return Plan(
            [unloaded, *steps], Demand(rate_bps, rate_bps, self.size, reports_only_totals=True)
        )

    async def _run_unloaded_step(
        self, bottleneck: Bottleneck, transfer_count: int, lab: Lab
    ) -> Outcome:
        responses_s = []
        for src, dst in islice(cycle(bottleneck.pairs), transfer_count):
            start_s = lab.now
            transfer = await lab.transfer(src, dst, self.size, "ramp", spread=False)
            responses_s.append(transfer.end_s - start_s)
        return Outcome(
            compute_response_metrics(responses_s) | _get_port_metrics(bottleneck, lab.topology)
        )

    async def _run_loaded_step(
        self, bottleneck: Bottleneck, model: ArrivalModel, load: float, step_length: int, lab: Lab
    ) -> Outcome:
        arrivals = model.generate_times(load, step_length)
        futures = []
        for arrival_s, (src, dst) in zip(arrivals, cycle(bottleneck.pairs)):
            await sleep_until(lab, arrival_s)
            futures.append(lab.transfer(src, dst, self.size, "ramp", spread=False))
        transfers = await asyncio.gather(*futures)
        responses_s = [
            transfer.end_s - arrival_s
            for transfer, arrival_s in zip(transfers, arrivals, strict=True)
        ]
        ideal_s = model.compute_response_time(arrivals)
        return Outcome({
            "offered_bps": load * bottleneck.port.rate_bps,
            "carried_bps": _compute_carried_rate(transfers, model.width),
            **compute_response_metrics(responses_s),
            "ideal_response_s": ideal_s,
            "ideal_slowdown": ideal_s / model.unloaded_s,
            **_get_port_metrics(bottleneck, lab.topology),
        })  # fmt: skip

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Build the report section for `part`."""
        return build_section(part)


def _compute_carried_rate(transfers: list[Transfer], width: float) -> float:
    """Return the payload rate of `transfers` while the port has work, which `width` of them fill.

    Time with fewer transfers counts in proportion, so the start and end of a step cause no bias.
    """
    times_s = np.array([(transfer.start_s, transfer.end_s) for transfer in transfers]).ravel()
    order = np.argsort(times_s)
    active_counts = np.tile([1, -1], len(transfers))[order].cumsum()[:-1]
    loaded_s = np.diff(times_s[order]) @ np.minimum(active_counts / width, 1)
    return float(8 * sum(transfer.bytes for transfer in transfers) / loaded_s)


def _get_port_metrics(bottleneck: Bottleneck, topology: Topology) -> dict[str, Value]:
    return {
        "aimed_port": str(bottleneck.port),
        "capacity_bps": bottleneck.port.rate_bps,
        "goodput_bps": bottleneck.port.rate_bps * topology.efficiency,
        "transfers_to_fill": bottleneck.transfers_to_saturate,
    }
