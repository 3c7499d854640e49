"""The plan and the metrics of trials that run one platform on a lab."""

from collections.abc import Sequence
from statistics import fmean

from workloads.lab import Lab
from workloads.network.ramp import compute_response_metrics
from workloads.replay.platforms import JobDelays, JobPlatform
from workloads.workload import Demand, Plan, Trial, Value

MIN_BOTTLENECK_RATIO = 1.05
"""A port is reported if its utilization exceeds that of the busiest line by this factor."""


def build_platform_plan(platform: JobPlatform, trials: Sequence[Trial]) -> Plan:
    """Return the group for the `trials` of `platform`.

    Each platform and r has a separate group, because their transfer sizes need different scales.
    """
    client = platform.transport.client
    demand = Demand(
        client.capacity_bps, client.line_bps, platform.transfer_bytes, reports_only_totals=True
    )
    return Plan(trials, demand, client.topology)


def compute_trial_metrics(
    lab: Lab, platform: JobPlatform, delays: Sequence[JobDelays], transfer_count: int
) -> dict[str, Value]:
    """Return the metrics of a trial in which `platform` made `transfer_count` transfers on `lab`.

    The response times are computed from `delays`, and exclude the batch wait and the computation.
    """
    client = platform.transport.client
    sent_bytes = lab.sent_bytes()
    relative_loads = {port: size / port.rate_bps for port, size in sent_bytes.items()}
    busiest_port = max(relative_loads, key=lambda port: relative_loads[port])
    max_line_load = max(relative_loads[line] for line in client.lines)
    has_other_bottleneck = relative_loads[busiest_port] > MIN_BOTTLENECK_RATIO * max_line_load
    return {
        "jobs": len(delays),
        **compute_response_metrics([job.network_s + job.core_wait_s for job in delays]),
        **{name: fmean(getattr(job, name) for job in delays) for name in JobDelays._fields},
        "bottleneck_bytes": round(sum(sent_bytes[line] for line in client.lines)),
        "model_bytes": round(transfer_count * platform.transfer_bytes / lab.topology.efficiency),
        "capacity_bps": client.capacity_bps,
        "closest_switch": client.lines[0].node,
        "fuller_port": str(busiest_port) if has_other_bottleneck else None,
    }
