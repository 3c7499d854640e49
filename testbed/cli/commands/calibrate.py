"""Derive an experiment's inputs from benchmark logs and Hadoop's job records, and print it as YAML.

Reads the output of perftest, the OSU micro-benchmarks and iperf3, job history, and Rumen traces.
"""

import sys
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import yaml

from testbed.cli.output import print_json
from testbed.cli.stderr import print_message
from topologies.calibration.keys import build_topology_keys, select_measurements
from topologies.calibration.logs import read_log
from topologies.calibration.measurement import Measurement
from topologies.errors import InputError, create_choice_error
from topologies.units import Size, format_count
from workloads.traces import job_definitions
from workloads.traces.job_costs import count_map_bytes, derive_costs
from workloads.traces.job_files import has_job_records, read_job_records
from workloads.traces.job_record import JobRecord

LINE_WIDTH = 100


def configure(parser: ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    add = parser.add_argument
    add(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="a log, job records, or a directory of .jhist files",
    )
    add(
        "--host-local",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="a log between two VMs of one host, which its addresses cannot show; it sets `loopback`",
    )
    add("--job", action="append", default=[], metavar="ID", help="use only the job with this ID")
    add("--json", action="store_true", help="print the figures as JSON")


def main(args: Namespace) -> int:
    """Print the calibration from `args.files`, and return the exit status."""
    if not (args.files or args.host_local):
        raise InputError(
            "expected at least one FILE: a benchmark log, job history or a Rumen trace"
        )
    job_files = [path for path in args.files if has_job_records(path)]
    log_files = dict.fromkeys(
        path for path in [*args.files, *args.host_local] if path not in job_files
    )
    logs = [read_log(path, path in args.host_local) for path in log_files]
    measurements = [item for log in logs for item in log.measurements]
    skip_reasons = [reason for log in logs for reason in log.skip_reasons]
    records = _select_jobs(read_job_records(job_files), args.job)
    usable_records = [item for item in records if not job_definitions.find_exclusion_reason(item)]
    if records and not usable_records:
        reason = job_definitions.find_exclusion_reason(records[0])
        raise InputError(f"{records[0].file}: no job is usable; {records[0].job_id}: {reason}")

    selected = select_measurements(measurements)
    experiment = _build_experiment(selected, usable_records)
    if args.json:
        print_json(
            _summarize_figures(selected)
            | {
                "measurements": [item._asdict() for item in measurements],
                "skipped": skip_reasons,
                "jobs": [_summarize_job(record) for record in records],
                "experiment": experiment,
            }
        )
        return 0
    findings = [
        *_describe_measurements(measurements, selected),
        *(f"Skipped a test in {reason}." for reason in skip_reasons),
        *map(_describe_job, records),
        _describe_cluster(usable_records),
    ]
    comments = "\n".join(map(_format_comment, findings))
    print(comments, yaml.safe_dump(experiment, sort_keys=False, width=LINE_WIDTH), sep="\n", end="")
    if sys.stderr.isatty() and not sys.stdout.isatty():
        print_message(comments)
    return 0


def _select_jobs(records: list[JobRecord], job_ids: Sequence[str]) -> list[JobRecord]:
    known_ids = [record.job_id for record in records]
    if unknown_ids := set(job_ids).difference(known_ids):
        raise create_choice_error("job", min(unknown_ids), known_ids)
    return [record for record in records if not job_ids or record.job_id in job_ids]


def _build_experiment(
    selected: dict[str, Measurement], records: Sequence[JobRecord]
) -> dict[str, Any]:
    keys = {"name": "calibrated"} | build_topology_keys(selected)
    if not records:
        return {"topology": {"kind": "fat-tree"} | keys, "workload": "locality"}
    return {
        "topology": job_definitions.build_cluster_keys(records) | keys,
        "workload": "hadoop-virt",
        "settings": job_definitions.build_settings(records),
    }


def _summarize_figures(selected: dict[str, Measurement]) -> dict[str, Any]:
    figures = {}
    if bandwidth := selected.get("rate") or selected.get("loopback"):
        figures["bandwidth_bps"] = bandwidth.bandwidth_bps
    if latency := selected.get("latency"):
        figures["latency_s"] = latency.latency_s
    return figures


def _summarize_job(record: JobRecord) -> dict[str, Any]:
    return {
        "id": record.job_id,
        "name": record.name,
        "file": record.file,
        "succeeded": record.has_succeeded,
        "map_count": record.map_count,
        "reduce_count": record.reduce_count,
        "duration_s": record.duration_s,
        "first_attempt_s": record.first_attempt_s,
        "host_count": job_definitions.count_hosts([record]),
        "input_bytes": record.input_bytes,
        "shuffle_bytes": record.shuffle_bytes,
        "output_bytes": record.output_bytes,
        "median_map_bps": _compute_median_map_rate(record),
        "exclusion_reason": job_definitions.find_exclusion_reason(record),
    }


def _compute_median_map_rate(record: JobRecord) -> float | None:
    if record.incompleteness or not derive_costs(record).map_bps:
        return None
    return median(
        8000 * count_map_bytes(record, item) / (item.end_ms - item.start_ms) for item in record.maps
    )


def _describe_measurements(
    measurements: Sequence[Measurement], selected: dict[str, Measurement]
) -> Iterator[str]:
    key_by_measurement = {item: key for key, item in selected.items()}
    for item in measurements:
        use = f"Sets `{key_by_measurement[item]}`." if item in key_by_measurement else "Not used."
        yield f"{item.file}: {item.describe()}. {use}"
    if selected.keys() - {"latency"}:
        yield "Rates include the model's header overhead, so that transfers get the measured goodput."


def _describe_job(record: JobRecord) -> str:
    name = f" ({record.name})" if record.name else ""
    text = (
        f"{record.file}: {record.job_id}{name}: {format_count(record.map_count, 'map')},"
        f" {format_count(record.reduce_count, 'reducer')}"
    )
    if record.duration_s is not None:
        text += f", {record.duration_s:.3f} s"
    if reason := job_definitions.find_exclusion_reason(record):
        return f"{text}. Not used: {reason}."
    text += (
        f"; the first attempt after {record.first_attempt_s:.3f} s. Input {Size(record.input_bytes)},"
        f" shuffle {Size(record.shuffle_bytes)}, output {Size(record.output_bytes)}."
    )
    if median_bps := _compute_median_map_rate(record):
        text += f" Median {median_bps / 8e6:.2f} MB/s a map."
    else:
        text += " The maps have too few bytes for a rate."
    if record.reduces and not derive_costs(record).reduce_bps:
        text += " The reducers have too few bytes for a rate."
    return text


def _describe_cluster(records: Sequence[JobRecord]) -> str:
    if not records:
        return (
            "The logs do not show the fabric's shape. For yours: --topology T,calibration=THIS_FILE"
        )
    return (
        f"The tasks ran on {format_count(job_definitions.count_hosts(records), 'host')}, at most"
        f" {job_definitions.count_concurrent_tasks(records):,} at once. One rack is assumed."
    )


def _format_comment(text: str) -> str:
    """Return `text` as YAML comment lines. No character of a name can end the comment."""
    printable = "".join(character if character.isprintable() else "?" for character in text)
    return textwrap.fill(
        printable,
        LINE_WIDTH,
        initial_indent="# ",
        subsequent_indent="#   ",
        break_long_words=False,
        break_on_hyphens=False,
    )
