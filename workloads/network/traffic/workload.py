"""Traffic patterns: pairs, incast, permutation, all-to-all, and a table of flows."""

import random
from functools import lru_cache, partial
from itertools import chain, islice, permutations, starmap
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from analysis.findings import Section
from analysis.results import Part
from topologies.errors import InputError, add_error_context
from topologies.model import Topology
from topologies.parsing.files import get_modification_time
from topologies.parsing.host_lists import pair_host_lists
from topologies.parsing.spec import PositiveInt
from topologies.units import Size
from workloads.lab import Lab, sleep_until
from workloads.memory.estimates import FlowSet, Pair
from workloads.network.ring import list_ring_pairs
from workloads.network.traffic.report import build_section
from workloads.traces.flow_table import MAX_FLOWS, Flow, read_flows
from workloads.workload import Demand, Outcome, Plan, Trial, Workload

# The resolution is the smallest flow's size over `Demand.min_transfer_bytes`. Competing flows
# alternate a segment at a time, so each is timed more exactly if it has more segments. A few flows
# get a high resolution, and many share a budget that keeps the run short.
MIN_FLOW_RESOLUTION, MAX_FLOW_RESOLUTION = 2, 12
TRIAL_RESOLUTION_BUDGET = 500
PATTERN_BY_SETTING = {"pairs": "pairs", "file": "csv", "target": "incast", "senders": "incast"}
"""The settings that apply to only one pattern."""


class Traffic(Workload, frozen=True, kw_only=True):
    """Time the flows of a traffic pattern."""

    pattern: Literal["pairs", "incast", "permutation", "all-to-all", "csv"] = "permutation"
    size: Size = Size(256e6)
    workers: tuple[str, ...] = ()
    """The participating workers. Default: all."""
    pairs: tuple[Annotated[list[str], Meta(min_length=2, max_length=2)], ...] = ()
    target: str | None = None
    senders: PositiveInt | None = None
    file: Path | None = None

    def __post_init__(self) -> None:
        for setting, pattern in PATTERN_BY_SETTING.items():
            if getattr(self, setting) and self.pattern != pattern:
                raise InputError(
                    f"`{setting}` requires `pattern: {pattern}`; the pattern is {self.pattern}"
                )
        if self.pattern in ("pairs", "csv") and not (self.pairs or self.file):
            required_setting = "pairs" if self.pattern == "pairs" else "file"
            raise InputError(f"`pattern: {self.pattern}` needs `{required_setting}`")

    def generate_flows(self, topology: Topology, seed: int) -> list[Flow]:
        """Return the pattern's flows on `topology`. `seed` determines the random choices."""
        if self.file:
            return _read_cached_flows(self.file, get_modification_time(self.file), topology)
        return [
            Flow(*pair, self.size) for pair in self._generate_pairs(topology, random.Random(seed))
        ]

    def _generate_pairs(self, topology: Topology, rng: random.Random) -> list[Pair]:
        if self.pairs:
            with add_error_context("pairs"):
                names = chain.from_iterable(starmap(pair_host_lists, self.pairs))
                pairs = [
                    (topology.get_worker(src).name, topology.get_worker(dst).name)
                    for src, dst in islice(names, MAX_FLOWS + 1)
                ]
                if len(pairs) > MAX_FLOWS:
                    raise InputError(f"the host lists exceed the limit of {MAX_FLOWS:,} flows")
                for src, dst in pairs:
                    if src == dst:
                        raise InputError(f"{src!r} sends to itself")
            return pairs
        with add_error_context("workers"):
            workers = topology.resolve_workers(self.workers)
        workers = workers or topology.workers
        if self.pattern == "incast":
            return self._generate_incast_pairs(topology, workers, rng)
        if len(workers) < 2:
            raise InputError(f"`{self.pattern}` needs at least two workers; got {len(workers)}")
        if self.pattern == "permutation":
            ring = rng.sample(workers, len(workers))
            return list_ring_pairs(ring)
        if len(workers) * (len(workers) - 1) > MAX_FLOWS:
            raise InputError(
                f"all-to-all among {len(workers):,} workers exceeds the limit of {MAX_FLOWS:,} flows:"
                " list fewer `workers`"
            )
        return list(permutations(workers, 2))

    def _generate_incast_pairs(
        self, topology: Topology, workers: list[str], rng: random.Random
    ) -> list[Pair]:
        """Pair the target with the listed `workers`, or by default with those on other machines."""
        with add_error_context("target"):
            target = topology.get_worker(self.target or workers[0]).name
        other_workers = [name for name in workers if name != target]
        remote_workers = [
            name for name in other_workers if topology.locality(name, target) != "host"
        ]
        senders = other_workers if self.workers or not remote_workers else remote_workers
        if (self.senders or 1) > len(senders):
            raise InputError(
                f"incast needs {self.senders or 1} `senders`, but only {len(senders)} workers can"
                f" send to {target}"
            )
        return [(name, target) for name in rng.sample(senders, self.senders or len(senders))]

    def plan(self, topology: Topology, seed: int) -> Plan:
        """Plan one trial with the flows for `topology` and `seed`."""
        flows = sorted(self.generate_flows(topology, seed), key=attrgetter("start_s"))
        flow_set = FlowSet(topology, ((flow.src, flow.dst) for flow in flows), seed)
        start_times_s = [flow.start_s for flow in flows]
        end_s = flow_set.compute_min_end_time([flow.bytes for flow in flows], start_times_s)
        demand = Demand(
            flow_set.estimate_peak_rate(),
            flow_set.compute_max_flow_rate(),
            _choose_min_transfer_bytes(flows),
            transfer_count=len(flows),
        )
        return Plan([Trial({}, partial(_run_flows, flows, end_s - start_times_s[0]))], demand)

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Build the report section for `part`."""
        return build_section(part)


def _choose_min_transfer_bytes(flows: list[Flow]) -> float:
    sizes = np.array([flow.bytes for flow in flows])
    resolution = TRIAL_RESOLUTION_BUDGET * sizes.min() / sizes.sum()
    return float(sizes.min() / np.clip(resolution, MIN_FLOW_RESOLUTION, MAX_FLOW_RESOLUTION))


async def _run_flows(flows: list[Flow], ideal_s: float, lab: Lab) -> Outcome:
    futures = []
    for flow in flows:
        await sleep_until(lab, flow.start_s)
        futures.append(lab.transfer(flow.src, flow.dst, flow.bytes, "traffic"))
    transfers = [await future for future in futures]
    end_times_s = np.array([transfer.end_s for transfer in transfers])
    sizes = np.array([transfer.bytes for transfer in transfers])
    completions_s = end_times_s - [flow.start_s for flow in flows]
    rates = sizes / completions_s
    makespan_s = end_times_s.max() - flows[0].start_s
    return Outcome({
        "flows": len(flows),
        "payload_bytes": int(sizes.sum()),
        "makespan_s": makespan_s,
        "ideal_makespan_s": ideal_s,
        "throughput_bps": 8 * sizes.sum() / makespan_s,
        "mean_completion_s": completions_s.mean(),
        "p99_completion_s": float(np.percentile(completions_s, 99)),
        "fairness": rates.sum() ** 2 / (len(rates) * (rates**2).sum()),
    })  # fmt: skip


@lru_cache(maxsize=2)
def _read_cached_flows(path: Path, _modified_ns: int, topology: Topology) -> list[Flow]:
    """Every repeat plans anew, and must not read and store a large table anew."""
    return read_flows(path, topology)
