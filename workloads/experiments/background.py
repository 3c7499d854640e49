"""A traffic pattern that runs concurrently with a workload, for the length of each trial."""

import asyncio
from dataclasses import replace
from functools import partial

from topologies.errors import InputError
from topologies.model import Topology
from topologies.units import Rate
from workloads.lab import BACKGROUND, Lab, TransferError, sleep_until
from workloads.memory.estimates import FlowSet
from workloads.network.traffic.workload import Traffic
from workloads.traces.flow_table import Flow
from workloads.workload import Plan

RETRY_DELAY_S = 1.0
CHUNK_BYTES = 1e14
"""A flow without a rate is one transfer after another. Short ones would leave gaps between them."""


class Background(Traffic, frozen=True, kw_only=True):
    """Each flow sends without interruption, whatever its size."""

    rate: Rate | None = None
    """The steady payload rate of each flow. If left out, each takes its fair share."""

    def add_to_plan(self, plan: Plan, flows: list[Flow], topology: Topology, seed: int) -> Plan:
        """Return `plan` with `flows` on `topology` sending during each of its trials.

        `seed` selects the paths for the estimate of their demand.
        """
        background = FlowSet(topology, ((flow.src, flow.dst) for flow in flows), seed)
        foreground, peak_bps = plan.demand, background.estimate_peak_rate()
        if self.rate:
            max_bps = 8 * background.compute_fair_rates().min()
            if self.rate >= max_bps:
                raise InputError(
                    f"at a `rate` of {self.rate} the flows would fill a link, which happens at"
                    f" {Rate(max_bps)}: lower it, or leave it out to give each its fair share"
                )
            peak_bps = min(peak_bps, len(flows) * self.rate)
        total = replace(
            foreground,
            peak_bps=foreground.peak_bps + peak_bps,
            flow_bps=max(foreground.flow_bps, background.compute_max_flow_rate()),
            transfer_count=foreground.transfer_count and foreground.transfer_count + len(flows),
        )
        note = (
            f"Background traffic ({self.pattern}) ran during every trial. The port counters include"
            " it, and ideal figures do not."
        )
        plan = plan.add_background_tasks(*(partial(self._send_flow, flow) for flow in flows))
        return replace(plan, demand=total, notes=[*plan.notes, note])

    async def _send_flow(self, flow: Flow, lab: Lab) -> None:
        await sleep_until(lab, flow.start_s)
        while True:
            try:
                if self.rate:
                    await lab.start_load(flow.src, flow.dst, self.rate)
                else:
                    await lab.transfer(flow.src, flow.dst, CHUNK_BYTES, BACKGROUND)
            except TransferError:  # the trial's validation reports it
                await asyncio.sleep(RETRY_DELAY_S)
