"""Convert job records to the YAML keys of an experiment that runs them on their own cluster."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from topologies.calibration.provenance import format_quantity
from topologies.units import Duration
from workloads.traces.job_costs import derive_costs, get_model_input_bytes
from workloads.traces.job_record import JobRecord

DEFAULT_REPLICATION = 3


def find_exclusion_reason(record: JobRecord) -> str | None:
    """Return the reason why `record` gives no job definition, if there is one."""
    return record.incompleteness or derive_costs(record).mismatch


def count_hosts(records: Sequence[JobRecord]) -> int:
    """Return the number of hosts that ran the successful attempts of `records`."""
    return len({attempt.host for record in records for attempt in record.attempts})


def count_concurrent_tasks(records: Sequence[JobRecord]) -> int:
    """Return the highest number of successful attempts of `records` that ran at one time."""
    attempts = [attempt for record in records for attempt in record.attempts]
    changes = [(item.start_ms, 1) for item in attempts] + [(item.end_ms, -1) for item in attempts]
    return max(accumulate(change for _, change in sorted(changes)))


def build_cluster_keys(records: Sequence[JobRecord]) -> dict[str, Any]:
    """Return a topology with the hosts of `records` in one rack."""
    return {"kind": "leaf-spine", "spines": 0, "leaves": 1, "hosts": count_hosts(records), "vms": 0}


def build_settings(records: Sequence[JobRecord]) -> dict[str, Any]:
    """Return the settings of `hadoop-virt` for `records`, which are sorted by submit time."""
    host_count = count_hosts(records)
    # Rounded down, so that the model runs no more tasks at once than the cluster did.
    settings: dict[str, Any] = {
        "containers_per_host": max(count_concurrent_tasks(records) // host_count, 1)
    }
    if host_count < DEFAULT_REPLICATION:
        settings["replication"] = host_count
    submissions = [_build_submission(record, records[0].submit_ms) for record in records]
    return settings | (submissions[0] if len(submissions) == 1 else {"jobs": submissions})


def _build_submission(record: JobRecord, first_submit_ms: int) -> dict[str, Any]:
    submission: dict[str, Any] = {"maps": len(record.maps)}
    if record.reduces:
        submission["reduces"] = len(record.reduces)
    if delay_ms := record.submit_ms - first_submit_ms:
        submission["at"] = f"{delay_ms / 1000} s"
    input_bytes = get_model_input_bytes(record)
    size = input_bytes or max(record.shuffle_bytes, record.output_bytes, 1)
    values: dict[str, Any] = {
        "size": size,
        "shuffle": float(f"{record.shuffle_bytes / size:.6g}"),
        "output": float(f"{record.output_bytes / size:.6g}"),
    }
    costs = derive_costs(record)
    for key, rate_bps in (("map_rate", costs.map_bps), ("reduce_rate", costs.reduce_bps)):
        if rate_bps:
            values[key] = f"{rate_bps / 8e6:.5g} MB/s"
    for key, time_s in (("job_start", costs.job_start_s), ("task_start", costs.task_start_s)):
        if time_s is not None:
            values[key] = format_quantity(Duration(time_s))
    source = f"{record.file} ({record.job_id})"
    definition = {
        "name": record.job_id,
        "reads_input": bool(input_bytes),
        **values,
        "measured": [{"source": source, "values": values | submission}],
    }
    return submission | {"job": definition}
