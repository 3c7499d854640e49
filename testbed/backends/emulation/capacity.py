"""Measure how much traffic this machine can emulate in a valid trial."""

import asyncio
from functools import partial
from typing import NamedTuple

from testbed.backends.emulation.recording import record_trial
from testbed.backends.emulation.session import EmulatorSession
from testbed.backends.emulation.validation import ValidationResult, validate_trial
from testbed.control.scale import Scale
from topologies.model import Topology
from topologies.sources import load
from workloads.lab import Lab
from workloads.memory.estimates import Pair
from workloads.workload import Demand, Outcome, Trial

LINK_BPS = 1e9
FLOW_COUNT = 16


class ThroughputResult(NamedTuple):
    offered_bps: float
    goodput_ratio: float
    """The slowest flow's goodput over its link's rate."""
    validation: ValidationResult


def load_probe_topology() -> Topology:
    """Return the k=4 fat-tree that `measure_throughput` needs."""
    return load("fat-tree,k=4,vms=0", {"rate": f"{LINK_BPS}bit"})


def list_cross_pod_pairs(topology: Topology) -> list[Pair]:
    """Return 16 pairs of `topology` whose paths cross the core and share no link."""
    workers = topology.workers
    return [
        (name, workers[(index + FLOW_COUNT // 2) % FLOW_COUNT])
        for index, name in enumerate(workers)
    ]


def measure_throughput(
    session: EmulatorSession, link_bps: float, duration_s: float
) -> ThroughputResult:
    """Saturate links of `link_bps` for `duration_s`, in a `session` on the probe topology."""
    session.change(session.setup.topology, Scale(LINK_BPS / link_bps))
    trial = Trial({}, partial(_run_flows, duration_s * link_bps / 8))
    recording = record_trial(session, trial)
    validation = validate_trial(recording, trial, Demand(FLOW_COUNT * LINK_BPS, LINK_BPS, None))
    transfers = recording.lab.transfers
    min_bps = min(8 * transfer.bytes / transfer.seconds for transfer in transfers)
    return ThroughputResult(FLOW_COUNT * link_bps, min_bps / LINK_BPS, validation)


async def _run_flows(size: float, lab: Lab) -> Outcome:
    pairs = list_cross_pod_pairs(lab.topology)
    await asyncio.gather(*(lab.transfer(src, dst, size, "probe") for src, dst in pairs))
    return Outcome({})
