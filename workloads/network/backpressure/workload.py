"""The `backpressure` workload: time the same victim flows without an incast, and as one grows."""

import asyncio
import random
from functools import partial
from statistics import fmean
from typing import Annotated

from msgspec import Meta

from analysis.findings import Section
from analysis.results import Part
from topologies.model import Topology
from topologies.parsing.spec import PositiveInt
from topologies.units import Size
from workloads.lab import Lab
from workloads.memory.estimates import FlowSet, Pair
from workloads.network.backpressure.report import VICTIM, build_section
from workloads.network.ring import list_ring_pairs
from workloads.workload import Demand, NotApplicableError, Outcome, Plan, Trial, Workload

MIN_VICTIMS = 2
MIN_DEFAULT_SENDERS = 2
TRANSFER_RESOLUTION = 12
"""A victim's size over `Demand.min_transfer_bytes`. Competing TCP flows need many windows each."""


class Backpressure(Workload, frozen=True, kw_only=True):
    """Compare the throughput of victim flows beside an incast with their throughput without it."""

    size: Size = Size(256e6)
    """Of each victim flow."""
    senders: tuple[PositiveInt, ...] = ()
    """The incast's sender count in each step. Default: powers of two, up to half the machines."""
    victims: Annotated[int, Meta(ge=MIN_VICTIMS)] = 64
    """The maximum number of victim flows."""

    def plan(self, topology: Topology, seed: int) -> Plan:
        """Plan the baseline and a trial for each sender count. `seed` selects the machines."""
        # One worker a machine, so that no victim shares a host link with the incast.
        workers = [names[0] for names in topology.workers_on.values() if names]
        sender_counts, notes = self._choose_sender_counts(len(workers))
        receiver, *workers = random.Random(seed).sample(workers, len(workers))
        incast_pairs = [(name, receiver) for name in workers[: sender_counts[-1]]]
        ring = workers[len(incast_pairs) :][: self.victims]
        victim_pairs = list_ring_pairs(ring)
        trials, flow_sets = [], []
        for count in (0, *sender_counts):
            run = partial(self._run_trial, victim_pairs, incast_pairs[:count])
            trials.append(Trial({"sender_count": count}, run))
            flow_sets.append(FlowSet(topology, victim_pairs + incast_pairs[:count], seed))
        demand = Demand(
            max(flow_set.estimate_peak_rate() for flow_set in flow_sets),
            max(flow_set.compute_max_flow_rate() for flow_set in flow_sets),
            self.size / TRANSFER_RESOLUTION,
        )
        if len(topology.racks) == 1:
            notes.append(
                "All machines are on one switch, so no victim shares a link with the incast."
            )
        return Plan(trials, demand, notes=notes)

    def _choose_sender_counts(self, machine_count: int) -> tuple[list[int], list[str]]:
        """Return the ascending sender counts that `machine_count` allows, and notes on the rest."""
        max_default_count = max(machine_count // 2, MIN_DEFAULT_SENDERS)
        default_counts = [2**exponent for exponent in range(max_default_count.bit_length())]
        counts = sorted(set(self.senders)) or default_counts
        max_count = machine_count - 1 - MIN_VICTIMS
        required_count = counts[0] if self.senders else MIN_DEFAULT_SENDERS
        if required_count > max_count:
            raise NotApplicableError(_describe_shortage(required_count, machine_count))
        notes = [_describe_shortage(count, machine_count) for count in counts if count > max_count]
        return [count for count in counts if count <= max_count], notes

    async def _run_trial(
        self, victim_pairs: list[Pair], incast_pairs: list[Pair], lab: Lab
    ) -> Outcome:
        # Large enough to outlast the victims as a rule, so that each sender keeps one ECMP path.
        incast_size = self.size * (len(victim_pairs) + len(incast_pairs))

        async def send_until_cancelled(src: str, dst: str) -> None:
            while True:
                await lab.transfer(src, dst, incast_size, "incast")

        async with asyncio.TaskGroup() as group:
            incast_tasks = [group.create_task(send_until_cancelled(*pair)) for pair in incast_pairs]
            await asyncio.sleep(0)  # starts the incast
            futures = [lab.transfer(src, dst, self.size, VICTIM) for src, dst in victim_pairs]
            transfers = await asyncio.gather(*futures)
            for task in incast_tasks:
                task.cancel()
        throughputs_bps = [8 * transfer.bytes / transfer.seconds for transfer in transfers]
        return Outcome({
            "victim_count": len(transfers),
            "victim_throughput_bps": fmean(throughputs_bps),
            "min_victim_throughput_bps": min(throughputs_bps),
        })  # fmt: skip

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Build the report section for `part`."""
        return build_section(part)


def _describe_shortage(sender_count: int, machine_count: int) -> str:
    return (
        f"An incast of {sender_count:,} needs {sender_count + 1 + MIN_VICTIMS:,} machines with"
        f" workers: the senders, the receiver, and {MIN_VICTIMS} for victim flows. The topology has"
        f" {machine_count:,}."
    )
