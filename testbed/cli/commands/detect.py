"""Detect each worker's rack and host by querying the nodes of a testbed or of a real cluster.

The exit status is 1 if a worker cannot be located. The other workers are still reported.
"""

import asyncio
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import asdict

from testbed.cli.commands.topology import add_depth_option, parse_depth
from testbed.cli.options import add_name_option
from testbed.cli.output import print_csv, print_json, print_table
from testbed.cli.stderr import print_message
from testbed.client import Client
from testbed.detection import idle, inside, service
from testbed.exit_status import FAILED
from topologies.errors import InputError
from topologies.exporters import hadoop
from topologies.parsing.spec import Spec, convert, match_choice
from workloads.detecting import DetectionRequest, DetectionResult
from workloads.detection.refresh import RefreshPolicy
lazy from testbed.detection import cluster
lazy from testbed.remote.host_list import read_hosts

OUTPUT_FORMATS = ["hadoop-table", "hadoop-script"]
MAX_IDLE_SAMPLE_S = 1.0


def configure(parser: ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    request, refresh = DetectionRequest(), RefreshPolicy()
    add = parser.add_argument
    add("--method", help="script (over SSH), mapreduce, or hybrid (the default)")
    add("--serial", action="store_true", help="script: query one worker at a time")
    add(
        "--threshold",
        metavar="N",
        help=f"hybrid: use the script for up to N workers (default: {request.threshold})",
    )
    add(
        "--timeout",
        metavar="TIME",
        help=f"the timeout of each operation on a worker (default: {request.timeout})",
    )
    add(
        "--attempts",
        metavar="N",
        help=f"mapreduce: the maximum attempts per map task (default: {request.attempts})",
    )
    add("--plugin", help="the network plug-in: infiniband (the default) or MODULE:CLASS")
    add(
        "--hosts",
        metavar="FILE|LIST",
        help="query a real cluster: a file with a [USER@]HOST[:PORT] per line, or a list as n[1-4]",
    )
    add("--dump", type=Path, metavar="FILE", help="read saved ibnetdiscover output from FILE")
    add_name_option(parser)

    output_group = parser.add_argument_group("output")
    add = output_group.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print JSON")
    add("--csv", action="store_true", help="print CSV")
    add("--format", help=f"print {' or '.join(OUTPUT_FORMATS)}")
    output_group.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="write Hadoop's topology table, script and properties to DIR",
    )
    add_depth_option(parser)

    add = parser.add_argument_group("refreshing --out until interrupted").add_argument
    add("--mode", help="static (the default: detect once), requests, idle or hybrid")
    add(
        "--requests",
        metavar="N",
        help=f"requests: refresh after N calls of topology.sh (default: {refresh.requests})",
    )
    add(
        "--period",
        metavar="TIME",
        help=f"idle: the interval between idle checks (default: {refresh.period})",
    )
    add(
        "--jobs",
        metavar="COMMAND",
        help="idle: a command that prints the number of running jobs"
        " (default: check link utilization)",
    )


def main(args: Namespace) -> int:
    """Run the detection that `args` describes, and return the exit status."""
    request, refresh = _parse_spec(args, DetectionRequest), _parse_spec(args, RefreshPolicy)
    depth = parse_depth(args.depth)
    output_format = args.format and match_choice("format", args.format, OUTPUT_FORMATS)
    output_directory = args.out and args.out.absolute()
    if refresh.mode != "static" and not output_directory:
        raise InputError(f"--mode {refresh.mode} refreshes files, so it needs --out DIR")
    if output_directory and output_directory.is_file():
        raise InputError(f"--out must be a directory, but {args.out} is a file")
    request = inside.resolve_request(request, args.dump)
    refresh, detect = _prepare_detection(args, refresh, request)

    def detect_and_summarize() -> DetectionResult:
        result = detect()
        _print_summary(result)
        return result

    if refresh.mode != "static":
        is_idle = _create_idle_check(args, refresh)
        asyncio.run(
            service.refresh_files(refresh, detect_and_summarize, is_idle, output_directory, depth)
        )
    result = detect_and_summarize()
    if output_directory and result.failures:
        print_message(f"testbed: nothing was written to {args.out}, because workers are missing")
    elif output_directory:
        service.write_files(output_directory, result.places, depth, counts_requests=False)

    rows = [asdict(location) for location in result.places]
    if output_format:
        files = hadoop.build_files(result.places, depth, Path())
        sys.stdout.write(files[hadoop.FORMATS[output_format]])
    elif args.json:
        print_json(rows)
    elif args.csv:
        print_csv(rows)
    else:
        print_table(rows)
    return FAILED if result.failures else 0


def _parse_spec[S: Spec](args: Namespace, spec_type: type[S]) -> S:
    """Build a `spec_type` from the options in `args` that are named like its fields."""
    options = {name: getattr(args, name, None) for name in spec_type.__struct_fields__}
    return convert({name: value for name, value in options.items() if value is not None}, spec_type)


def _prepare_detection(
    args: Namespace, refresh: RefreshPolicy, request: DetectionRequest
) -> tuple[RefreshPolicy, Callable[[], DetectionResult]]:
    """Return `refresh` with the mode `hybrid` resolved, and a function that detects once."""
    if args.hosts:
        hosts = read_hosts(args.hosts)
        refresh, _ = refresh.resolve_hybrid(request, len(hosts))
        return refresh, partial(cluster.detect, hosts, request)
    client = Client(args.name)
    refresh, request = refresh.resolve_hybrid(request, len(client.get_setup().topology.workers))
    return refresh, partial(inside.detect, client, request)


def _create_idle_check(args: Namespace, refresh: RefreshPolicy) -> Callable[[], bool]:
    if args.jobs:
        return idle.create_job_count_check(args.jobs)
    if args.hosts and refresh.mode == "idle":
        raise InputError("the mode idle needs --jobs COMMAND on a real cluster")
    return partial(idle.is_network_idle, Client(args.name), min(refresh.period, MAX_IDLE_SAMPLE_S))


def _print_summary(result: DetectionResult) -> None:
    workers_by_reason: dict[str, list[str]] = {}
    for worker, reason in result.failures.items():
        workers_by_reason.setdefault(reason, []).append(worker)
    for reason, workers in workers_by_reason.items():
        print_message(f"testbed: cannot locate {', '.join(workers)}: {reason}")
    hosts = {location.host for location in result.places}
    racks = {location.rack for location in result.places}
    print_message(
        f"Detected by {result.method} in {result.seconds:.2f} s. Workers: {len(result.places):,};"
        f" hosts: {len(hosts):,}; racks: {len(racks):,}."
    )
