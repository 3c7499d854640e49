"""Run an experiment on a temporary testbed or on the simulator, and write the report.

The exit status is 3 if a trial is invalid.
"""

import logging
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from testbed.cli.options import add_emulation_options, add_topo_options, get_topology_source
from testbed.cli.output import print_table
from testbed.cli.process import configure_process
from testbed.errors import TestbedError
from testbed.exit_status import INVALID_TRIALS
from topologies.errors import InputError
lazy from analysis.results import format_setting
lazy from analysis.storage.store import MANIFEST_FILE
lazy from testbed.remote.host_list import read_hosts
lazy from testbed.runner.distributed.hosts import run_on_hosts
lazy from testbed.runner.distributed.scheduling import run_on_scheduler
lazy from testbed.runner.execution import GroupExecutor, execute_matrix
lazy from testbed.runner.forecast import estimate_durations
lazy from testbed.runner.parallel import run_in_parallel
lazy from testbed.runner.planning import plan_experiment, shuffle_groups
lazy from testbed.runner.reporting import print_findings, write_report
lazy from topologies.sources import make_source_absolute
lazy from topologies.units import Duration, format_count
lazy from workloads.experiments.matrix import Matrix
lazy from workloads.experiments.overrides import apply_assignments, apply_overrides
lazy from workloads.experiments.spec import DEFAULT_EXPERIMENT, Experiment


def configure(parser: ArgumentParser) -> None:
    """Add the command's options to `parser`."""
    add = parser.add_argument
    add(
        "experiment",
        nargs="?",
        help="a preset, a YAML file, or a run's manifest.json (default: the preset `tour`)",
    )
    add("--topology", metavar="T", help="a preset, a file or shorthand")
    add_topo_options(parser)
    add(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a setting; a list such as pairs=1,2,4 sweeps it",
    )
    add(
        "--backend",
        metavar="emulation|simulation",
        help="measure real TCP on a testbed (the default), or compute flows without privileges",
    )
    add_emulation_options(parser, None)
    add("--out", type=Path, metavar="DIR", help="a new or empty directory (default: in results/)")
    add("--resume", action="store_true", help="finish the run in --out, or start it")
    add("--dry-run", action="store_true", help="list the groups with a time estimate, and exit")
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--jobs",
        type=int,
        metavar="N",
        help="run at most N groups at once (default: 1 if emulated)",
    )
    add("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")
    add("--hosts", metavar="FILE|LIST", help="run over SSH on these machines, such as n[1-4]")


def main(args: Namespace) -> int:
    """Run the command with `args`, and return its exit status."""
    configure_process()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("testbed").setLevel(logging.INFO)
    if args.resume and not args.out:
        raise InputError("--resume needs --out, the directory of the run to finish")
    is_stored = args.resume and (args.out / MANIFEST_FILE).exists()
    source = args.experiment or (args.out / MANIFEST_FILE if is_stored else DEFAULT_EXPERIMENT)
    matrix = plan_experiment(source, partial(_apply_options, args))
    if args.dry_run:
        _print_plan(matrix)
        return 0
    directory, results = execute_matrix(matrix, args.out, args.resume, _select_executor(args))
    print_findings(directory, results, write_report(directory, results))
    return 0 if results.trials["valid"].all() else INVALID_TRIALS


def _apply_options(args: Namespace, experiment: Experiment) -> Experiment:
    options = {key: getattr(args, key) for key in ("app", "controller")}
    options["topology"] = get_topology_source(args, default="") or None
    options = {key: value and make_source_absolute(value) for key, value in options.items()}
    options |= {"backend": args.backend, "scale": args.scale, "switch": args.switch}
    overrides = {key: value for key, value in options.items() if value is not None}
    return apply_assignments(apply_overrides(experiment, overrides), args.set)


def _select_executor(args: Namespace) -> GroupExecutor:
    try:
        if args.scheduler:
            return partial(run_on_scheduler, args.scheduler)
        if args.hosts:
            return partial(run_on_hosts, read_hosts(args.hosts))
    except ModuleNotFoundError as error:
        raise TestbedError(
            f"--hosts and --scheduler need the extra `cluster` ({error}):"
            " in the project's directory, run `.venv-tools/bin/uv sync --frozen --inexact --no-dev"
            ' --extra cluster`, or `pip install ".[cluster]"` if you installed with pip'
        ) from None
    return partial(run_in_parallel, max_jobs=args.jobs)


def _print_plan(matrix: Matrix) -> None:
    groups = shuffle_groups(matrix)
    durations_s = estimate_durations(groups)
    swept_columns = {part["name"]: part["swept"] for part in matrix.parts}
    rows = []
    for group in groups:
        part, duration_s = group.columns["part"], durations_s[group.number]
        settings = [format_setting(key, group.columns[key]) for key in swept_columns[part]]
        rows.append({
            "group": group.number,
            "part": part,
            "repeat": group.columns["repeat"],
            "trials": len(group.plan.trials),
            "estimate": None if duration_s is None else Duration(duration_s),
            "settings": ", ".join(settings),
        })  # fmt: skip
    print_table(rows)
    known_s = [duration_s for duration_s in durations_s.values() if duration_s is not None]
    trial_count = sum(len(group.plan.trials) for group in groups)
    print(f"\n{format_count(len(groups), 'group')}, with {format_count(trial_count, 'trial')}.")
    if known_s:
        print(
            f"About {Duration(sum(known_s))} on this machine (computed for --jobs 1, if no group runs again)."
        )
    if unknown_count := len(groups) - len(known_s):
        print(f"The time of {format_count(unknown_count, 'group')} cannot be estimated.")
