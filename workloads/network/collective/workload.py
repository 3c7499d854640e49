"""The `collective` workload: time one collective operation over all rails."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta
from msgspec.structs import force_setattr

from analysis.findings import Section
from analysis.results import Part
from topologies.errors import InputError, add_error_context
from topologies.model import Topology
from topologies.parsing.spec import PositiveInt
from topologies.routing import routes
from topologies.units import Duration, Size
from workloads.lab import Lab
from workloads.network.collective.algorithms import (
    Algorithm,
    Operation,
    choose_chunk_count,
    create_algorithm,
    get_bus_factor,
)
from workloads.network.collective.placement import Placement, order_workers
from workloads.network.collective.report import build_section
from workloads.network.collective.sharing import find_link_sharing
from workloads.network.collective.stripes import Stripes, get_stripe_table
from workloads.workload import Demand, NotApplicableError, Outcome, Plan, Trial, Value, Workload

MAX_TRANSFERS = 2_100_000
"""In one trial. A ring all-reduce reaches it with 1,024 ranks on one rail, or 512 on four."""
MIN_TIME_OVER_LATENCY = 10
"""The emulation adds the latency as a constant, so it must be a small part of a message's time."""
STRIPE_RESOLUTION = 2
"""The smallest stripe's size over `Demand.min_transfer_bytes`."""


class Collective(Workload, frozen=True, kw_only=True):
    """Time a collective operation. A rank is a worker, and uses all its adapters."""

    operation: Operation = "ring-all-reduce"
    size: Size = Size(1e9)
    """As in nccl-tests: one rank's whole buffer, which for all-gather is the gathered one."""
    workers: tuple[str, ...] = ()
    """The candidates for ranks. Default: the first worker of each machine."""
    ranks: Annotated[int, Meta(ge=2)] | None = None
    """How many of them take part. Default: all."""
    placement: Placement | None = None
    """Default: `listed` if `workers` is set, and otherwise `packed`."""
    chunks: PositiveInt | None = None
    """The messages into which a tree divides its half. Default: the fastest count."""

    def __post_init__(self) -> None:
        if not self.placement:
            force_setattr(self, "placement", "listed" if self.workers else "packed")

    def plan(self, topology: Topology, seed: int) -> Plan:
        """Plan one trial on the ranks for `topology` and `seed`."""
        ranks = self._place_ranks(topology, seed)
        pattern = create_algorithm(self.operation, len(ranks))
        _check_transfer_count(pattern.message_count, len(ranks))
        pairs = [(ranks[src], ranks[dst]) for step in pattern.list_steps() for src, dst in step]
        table = get_stripe_table(topology)
        pair_counts = Counter(table.find_stripes(*pair) for pair in pairs)
        bytes_per_s = min(stripes.rate_bps for stripes in pair_counts) / 8 * topology.efficiency
        latency_s = topology.latency_s + _compute_max_delay(topology, pairs)
        chunk_count = self.chunks or choose_chunk_count(
            len(ranks), self.size / bytes_per_s, latency_s
        )
        algorithm = create_algorithm(self.operation, len(ranks), chunk_count)
        stripe_count = sum(len(stripes.shares) * count for stripes, count in pair_counts.items())
        transfer_count = algorithm.message_count * stripe_count // len(pairs)
        _check_transfer_count(transfer_count, len(ranks))
        message_bytes = self.size / algorithm.messages_per_buffer
        ideal_s = algorithm.compute_time(message_bytes / bytes_per_s, latency_s)
        run = _CollectiveRun(self, ranks, pattern, algorithm, ideal_s)
        demand = _build_demand(topology, ranks, list(pair_counts), message_bytes, transfer_count)
        return Plan([Trial({}, run.run_trial)], demand)

    def _place_ranks(self, topology: Topology, seed: int) -> tuple[str, ...]:
        with add_error_context("workers"):
            workers = topology.resolve_workers(self.workers)
        workers = workers or [names[0] for names in topology.workers_on.values() if names]
        if len(workers) < (self.ranks or 2):
            source = "`workers`" if self.workers else f"{topology.name}, with one on each machine,"
            raise NotApplicableError(
                f"The collective needs {self.ranks or 2:,} ranks, and {source} has {len(workers):,}."
            )
        assert self.placement
        return tuple(order_workers(topology, workers, self.placement, seed)[: self.ranks])

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Build the report section for `part`."""
        return build_section(part)


def _check_transfer_count(transfer_count: int, rank_count: int) -> None:
    if transfer_count > MAX_TRANSFERS:
        raise InputError(
            f"on {rank_count:,} ranks, a trial has at least {transfer_count:,} transfers; the limit"
            f" is {MAX_TRANSFERS:,}: lower `ranks`, or a tree's `chunks`"
        )


def _compute_max_delay(topology: Topology, pairs: list[tuple[str, str]]) -> float:
    """Return the highest sum of link delays on a path between `pairs`."""
    if not any(link.delay_s for link in topology.links):
        return 0.0
    routing = routes(topology)
    return max(sum(port.delay_s for port in routing.path(*pair, 0) or ()) for pair in pairs)


def _build_demand(
    topology: Topology,
    ranks: tuple[str, ...],
    all_stripes: list[Stripes],
    message_bytes: float,
    transfer_count: int,
) -> Demand:
    rails = [(share, stripes.rate_bps) for stripes in all_stripes for _, share in stripes.shares]
    min_stripe_bytes = message_bytes * min(share for share, _ in rails)
    if min_stripe_bytes < 1:
        raise NotApplicableError("Skipped the sizes that leave less than a byte for a transfer.")
    max_rank_bps = max(stripes.rate_bps for stripes in all_stripes)
    unresolved_reason = ""
    if 8 * message_bytes / max_rank_bps < MIN_TIME_OVER_LATENCY * topology.latency_s:
        unresolved_reason = (
            f"a message takes less than {MIN_TIME_OVER_LATENCY} times the `latency` of"
            f" {Duration(topology.latency_s)}, which it adds and does not measure"
        )
    return Demand(
        len(ranks) * max_rank_bps,
        max(share * rate_bps for share, rate_bps in rails),
        min_stripe_bytes / STRIPE_RESOLUTION,
        transfer_count=transfer_count,
        reports_only_totals=True,
        unresolved_reason=unresolved_reason,
    )


@dataclass
class _CollectiveRun:
    settings: Collective
    ranks: tuple[str, ...]
    pattern: Algorithm
    """Has the steps of `algorithm`, and is the same for all sizes."""
    algorithm: Algorithm
    ideal_s: float

    async def run_trial(self, lab: Lab) -> Outcome:
        """Run the operation on `lab`. After an event, messages use the rails that are then up."""
        ranks, size = self.ranks, self.settings.size
        message_bytes = size / self.algorithm.messages_per_buffer
        topology, table = lab.topology, get_stripe_table(lab.topology)
        start_s = end_s = lab.now

        async def send_message(sender: int, receiver: int) -> None:
            nonlocal topology, table, end_s
            if lab.topology is not topology:
                topology, table = lab.topology, get_stripe_table(lab.topology)
            src, dst = ranks[sender], ranks[receiver]
            futures = [
                lab.transfer(src, dst, share * message_bytes, "collective", adapters=adapters)
                for adapters, share in table.find_stripes(src, dst).shares
            ]
            for future in futures:
                transfer = await future
                end_s = max(end_s, transfer.end_s)

        await self.algorithm.run(send_message)
        rail_rows = self._count_rail_bytes(lab)
        time_s, bus_factor = end_s - start_s, get_bus_factor(self.settings.operation, len(ranks))
        metrics: dict[str, Value] = {
            "rank_count": len(ranks),
            "message_bytes": round(message_bytes),
            "time_s": time_s,
            "algorithm_bandwidth_bps": 8 * size / time_s,
            "bus_bandwidth_bps": 8 * size / time_s * bus_factor,
            "ideal_time_s": self.ideal_s,
            "ideal_bus_bandwidth_bps": 8 * size / self.ideal_s * bus_factor,
        }
        if sharing := find_link_sharing(lab.topology, ranks, self.pattern):
            metrics |= sharing._asdict()
        return Outcome(metrics, {"rails": rail_rows})

    def _count_rail_bytes(self, lab: Lab) -> list[dict[str, Value]]:
        """Return the bytes that the ranks' machines have sent, by the index of the adapter."""
        sent_bytes, totals = lab.sent_bytes(), Counter[int]()
        for machine in {lab.topology.host_of(rank) for rank in self.ranks}:
            for rail, port in enumerate(lab.topology.adapters_of[machine]):
                totals[rail] += round(sent_bytes[port])
        return [{"rail": rail, "tx_bytes": total} for rail, total in totals.items()]
