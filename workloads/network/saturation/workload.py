"""Measure a contention threshold, and set it beside a prediction such as that of `analyze`."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from msgspec import Meta

from analysis.findings import Section
from analysis.results import Part
from topologies.model import Topology
from topologies.units import Rate, Size
from workloads.lab import Lab
from workloads.network.saturation.report import build_section
from workloads.network.traffic.workload import Traffic
from workloads.workload import Outcome, Plan, Trial, Workload


class Saturation(Workload, frozen=True, kw_only=True):
    """Start equal flows at once. The slowest one's rate is the highest that all can sustain."""

    pairs: Annotated[
        tuple[Annotated[list[str], Meta(min_length=2, max_length=2)], ...], Meta(min_length=1)
    ]
    size: Size = Size(256e6)
    flows_per_node: Annotated[float, Meta(gt=0, le=1e9)] = 1.0
    """A node's load is this many times the rate of a flow."""
    predicted: Rate | None = None
    """The threshold that is expected, as the payload rate of a node."""

    def plan(self, topology: Topology, seed: int) -> Plan:
        """Plan one trial with the flows of `pairs` on `topology`."""
        plan = Traffic(pattern="pairs", pairs=self.pairs, size=self.size).plan(topology, seed)
        (trial,) = plan.trials
        return replace(plan, trials=[Trial({}, partial(self._run_flows, trial))])

    async def _run_flows(self, trial: Trial, lab: Lab) -> Outcome:
        metrics = (await trial.run(lab)).metrics
        makespan_s = metrics["makespan_s"]
        assert isinstance(makespan_s, float)
        threshold_bps = 8 * self.size / makespan_s * self.flows_per_node
        return Outcome({"flows": metrics["flows"], "threshold_bps": threshold_bps})

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Build the report section for `part`."""
        return build_section(part)
