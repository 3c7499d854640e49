"""The `locality` workload: time the same transfers within a host, within a rack and across racks."""

import asyncio
import math
import random
from functools import partial
from itertools import cycle
from statistics import fmean
from typing import Annotated, Literal

from msgspec import Meta

from analysis.findings import Section
from analysis.results import Part
from topologies.model import LocalityLevel, Topology
from topologies.units import Size
from workloads.lab import Lab, Transfer
from workloads.memory.estimates import FlowSet, Pair
from workloads.network.locality.report import LOCALITY_NAMES, build_section
from workloads.network.ring import list_ring_pairs
from workloads.workload import (
    Demand,
    NotApplicableError,
    Outcome,
    Plan,
    TimesHostLink,
    Trial,
    Workload,
)

UNAVAILABLE_REASONS: dict[LocalityLevel, str] = {
    "host": "no host has two VMs",
    "rack": "no rack has two machines",
    "off-rack": "there is only one rack",
}
# A transfer's resolution is its size over `Demand.min_transfer_bytes`.
PREFERRED_MIN_TRANSFER_BYTES = 8e6
"""Sizes near this keep their ratios on the wire. Much larger sizes get a larger byte scale."""
MIN_TRANSFER_RESOLUTION = 2
MAX_TRANSFER_RESOLUTION = 8
MIN_TRIAL_RESOLUTION = 12
"""Transfers are repeated until their resolutions add up to this."""


class Locality(Workload, frozen=True, kw_only=True):
    """Compare the throughput of host-local, rack-local and off-rack transfers."""

    size: Size = Size(64e6)
    pairs: Annotated[int, Meta(ge=1, le=4096)] = 1
    """The number of concurrent transfers."""
    loopback: TimesHostLink | None = None
    """Default: the topology's loopback rate."""
    senders: Literal["rack", "host"] = "rack"
    """Whether the senders are spread over the machines of one rack, or all run on one."""

    def plan(self, topology: Topology, seed: int) -> Plan:
        """Plan a trial for each locality that `topology` has. `seed` selects the machines."""
        if self.loopback:
            topology = topology.with_loopback(self.loopback)
        pairs_by_locality = self.choose_pairs(topology, random.Random(seed))
        if not pairs_by_locality:
            raise NotApplicableError("The topology has only one worker.")
        resolution = self.size / PREFERRED_MIN_TRANSFER_BYTES
        resolution = min(max(resolution, MIN_TRANSFER_RESOLUTION), MAX_TRANSFER_RESOLUTION)
        round_count = math.ceil(MIN_TRIAL_RESOLUTION / resolution / self.pairs)
        loopback = _compute_loopback_ratio(topology, pairs_by_locality.get("host", []))
        trials = [
            Trial(
                {"locality": locality}, partial(self._run_trial, pairs, round_count, loopback, seed)
            )
            for locality, pairs in pairs_by_locality.items()
        ]
        flow_sets = [FlowSet(topology, pairs, seed) for pairs in pairs_by_locality.values()]
        rates_bps = [flow_set.compute_max_flow_rate() for flow_set in flow_sets]
        demand = Demand(
            max(flow_set.estimate_peak_rate() for flow_set in flow_sets),
            # A transfer at the fastest rate still lasts as long as the smallest timed one.
            max(min(rates_bps), max(rates_bps) / MIN_TRANSFER_RESOLUTION),
            self.size / resolution,
            max(rates_bps),
            reports_only_totals=True,
        )
        notes = [
            f"{LOCALITY_NAMES[locality].capitalize()} traffic was skipped: {reason}."
            for locality, reason in UNAVAILABLE_REASONS.items()
            if locality not in pairs_by_locality
        ]
        return Plan(trials, demand, topology, notes)

    def choose_pairs(
        self, topology: Topology, rng: random.Random
    ) -> dict[LocalityLevel, list[Pair]]:
        """Choose the pairs of each locality, with the same senders if one rack allows that."""
        racks = []
        for rack in topology.racks.values():
            if machines := [name for name in rack if topology.workers_on[name]]:
                racks.append(rng.sample(machines, len(machines)))
        rng.shuffle(racks)

        def list_multi_vm_hosts(rack: list[str]) -> list[str]:
            return [name for name in rack if len(topology.workers_on[name]) > 1]

        def list_senders(rack: list[str]) -> list[str]:
            candidates = list_multi_vm_hosts(rack) or rack
            return candidates[:1] if self.senders == "host" else candidates

        racks.sort(key=lambda rack: (not list_multi_vm_hosts(rack), len(rack) < 2))
        senders = list_senders(racks[0])
        machine_pairs: dict[LocalityLevel, list[Pair]] = {}
        if list_multi_vm_hosts(racks[0]):
            machine_pairs["host"] = [(name, name) for name in senders]
        if multi_machine_rack := next((rack for rack in racks if len(rack) > 1), None):
            hosts = list_multi_vm_hosts(multi_machine_rack)
            ring = hosts if len(hosts) > 1 else multi_machine_rack
            successors = dict(list_ring_pairs(ring))
            machine_pairs["rack"] = [
                (name, successors[name]) for name in list_senders(multi_machine_rack)
            ]
        if remote_machines := [name for rack in racks[1:] for name in rack]:
            rng.shuffle(remote_machines)
            machine_pairs["off-rack"] = list(zip(senders, cycle(remote_machines), strict=False))
        return {
            locality: self._assign_workers(topology, pairs)
            for locality, pairs in machine_pairs.items()
        }

    def _assign_workers(self, topology: Topology, machine_pairs: list[Pair]) -> list[Pair]:
        """Assign the transfers round-robin to `machine_pairs`, and to each machine's workers."""
        pairs = []
        for index in range(self.pairs):
            worker_index, pair_index = divmod(index, len(machine_pairs))
            src_machine, dst_machine = machine_pairs[pair_index]
            senders, receivers = topology.workers_on[src_machine], topology.workers_on[dst_machine]
            src = senders[worker_index % len(senders)]
            if src_machine != dst_machine:  # rack-local traffic must stay on the sender's rail
                leaf = topology.get_host_link(src).peer
                on_rail = [name for name in receivers if topology.get_host_link(name).peer == leaf]
                receivers = on_rail or receivers
            dst = receivers[(worker_index + 1) % len(receivers)]
            pairs.append((src, dst))
        return pairs

    async def _run_trial(
        self, pairs: list[Pair], round_count: int, loopback: float | None, seed: int, lab: Lab
    ) -> Outcome:
        flow_set = FlowSet(lab.topology, pairs, seed)
        ideal_s = fmean(self.size / flow_set.compute_fair_rates() + flow_set.latencies_s)
        transfers: list[Transfer] = []
        for _ in range(round_count):
            futures = [lab.transfer(src, dst, self.size, "locality") for src, dst in pairs]
            transfers += await asyncio.gather(*futures)
        completion_s = fmean(transfer.seconds for transfer in transfers)
        return Outcome({
            "completion_s": completion_s,
            "throughput_bps": 8 * self.size / completion_s,
            "total_throughput_bps": 8 * sum(transfer.bytes for transfer in transfers) / lab.now,
            "ideal_completion_s": ideal_s,
            "senders_loopback": loopback,
            "payload_bytes": sum(transfer.bytes for transfer in transfers),
        })  # fmt: skip

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Build the report section for `part`."""
        return build_section(part)


def _compute_loopback_ratio(topology: Topology, pairs: list[Pair]) -> float | None:
    """Return the mean loopback rate over the host link rate at the senders of `pairs`, if any."""
    hosts = [topology.node(topology.host_of(src)) for src, _ in pairs]
    ratios = [
        (host.loopback_bps or 0) / topology.get_host_link(host.name).rate_bps for host in hosts
    ]
    return round(fmean(ratios), 6) if ratios else None
