"""The load that Hadoop jobs put on the emulator, and the limits on job size."""

import math
from collections.abc import Iterable

from topologies.errors import InputError
from topologies.model import Topology
from workloads.hadoop.deployment import Config
from workloads.hadoop.jobs import HadoopJob
from workloads.workload import Demand

MAX_TASKS_AND_BLOCKS = 2_000_000
MAX_MAP_OUTPUTS = 10_000_000
"""The limit on maps times reducers, summed over the jobs."""
MAX_BLOCKS_PER_TIMED_TRANSFER = 2
"""The smallest timed transfer is the largest task's input or output, up to this many blocks."""
MAX_FETCHES_PER_TIMED_TRANSFER = 16
"""One shuffle fetch is too short to time, but concurrent fetches saturate the links. That holds
only while each fetch carries enough bytes for the CPUs to keep up."""
MIN_TIMED_TRANSFER_FACTOR = 2
"""If reads and writes far exceed the shuffle, small fetches reduce the smallest timed transfer to
no less than this factor times the total bytes per fetch."""
PEAK_RATE_HEADROOM = 2
"""A factor on the host link rates, for loopback traffic and one connection per transfer."""
MAX_SATURATED_LINKS = 8
"""Above this link count, traffic is assumed to grow with its square root, because most links wait
for the busiest one. A job that exceeds the estimate is rerun at a lower rate."""
FLOWS_PER_LOOPBACK = 2
"""A host's tasks share its loopback, so no flow is timed at the full loopback rate."""


def estimate_demand(
    topology: Topology, config: Config, jobs: Iterable[tuple[HadoopJob, float]]
) -> Demand:
    """Estimate the demand of `jobs`, pairs of job and input size, under `config` on `topology`.

    Raise `InputError` if the jobs exceed `MAX_TASKS_AND_BLOCKS` or `MAX_MAP_OUTPUTS`.
    """
    containers, datanodes = config.create_deployment(topology)
    task_count = block_count = map_output_count = fetch_count = 0
    total_bytes = shuffle_bytes = max_task_bytes = 0.0
    for job, input_bytes in jobs:
        input_block_count = math.ceil(input_bytes / config.block_size)
        map_count = job.maps or input_block_count or 1
        task_count += map_count + job.reduces
        block_count += input_block_count + math.ceil(job.output_bytes / config.block_size)
        map_output_count += map_count * job.reduces
        fetch_count += min(map_count, len(containers)) * job.reduces
        shuffle_bytes += job.shuffle_bytes
        total_bytes += input_bytes + job.shuffle_bytes + job.output_bytes * config.replication
        max_task_bytes = max(
            max_task_bytes,
            max(input_bytes, job.shuffle_bytes) / map_count,
            job.output_bytes / (job.reduces or map_count),
        )
    _check_limit(task_count + block_count, MAX_TASKS_AND_BLOCKS, "tasks and blocks")
    _check_limit(map_output_count, MAX_MAP_OUTPUTS, "map outputs to fetch")

    min_transfer_bytes = min(
        MAX_BLOCKS_PER_TIMED_TRANSFER * config.block_size, max(max_task_bytes, 1)
    )
    if fetch_count:
        weighted_bytes = max(
            MAX_FETCHES_PER_TIMED_TRANSFER * shuffle_bytes, MIN_TIMED_TRANSFER_FACTOR * total_bytes
        )
        min_transfer_bytes = min(min_transfer_bytes, weighted_bytes / fetch_count)

    hosts = {topology.host_of(node) for node in (*containers, *datanodes)}
    link_rates = sorted(
        (p.rate_bps for host in hosts for p in topology.adapters_of[host]), reverse=True
    )
    loopback_bps = max(topology.node(host).loopback_bps or 0 for host in hosts)
    flow_bps = max(link_rates[0], loopback_bps / FLOWS_PER_LOOPBACK)
    active_bps = sum(link_rates[: task_count * config.replication])
    concurrent_bps = min(active_bps, math.sqrt(active_bps * MAX_SATURATED_LINKS * link_rates[0]))
    peak_bps = PEAK_RATE_HEADROOM * max(concurrent_bps, flow_bps)
    return Demand(
        peak_bps,
        flow_bps,
        min_transfer_bytes,
        loopback_bps,
        reports_only_totals=True,
        has_phases=True,
    )


def _check_limit(count: int, limit: int, description: str) -> None:
    if count > limit:
        raise InputError(
            f"the jobs have {count:,} {description}, and the limit is {limit:,}: use smaller jobs,"
            " a larger `block_size`, or a shorter range of the trace"
        )
