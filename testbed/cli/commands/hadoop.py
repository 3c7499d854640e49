"""Start, show or stop real Apache Hadoop in the workers of a running testbed.

After `start`, the commands `hdfs`, `hadoop`, `yarn` and `mapred` work in every node.
"""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from collections import Counter
from typing import Any

from testbed.cli.options import add_name_option
from testbed.cli.output import print_json, print_table
from testbed.cli.stderr import print_message
from testbed.client import Client
from testbed.exit_status import FAILED
from testbed.hadoop.actions import run_action
from topologies.errors import InputError, format_value
from topologies.parsing.spec import convert
from workloads.hadoop.apache.settings import HadoopSettings


def configure(parser: ArgumentParser) -> None:
    """Add the actions and their options to `parser`."""
    actions = parser.add_subparsers(dest="action", required=True)
    start = actions.add_parser(
        "start",
        help="start the daemons and wait until all have registered",
        argument_default=SUPPRESS,
    )
    status = actions.add_parser("status", help="list the daemons; fail unless all are running")
    stop = actions.add_parser("stop", help="kill the daemons and delete their data")
    wait = actions.add_parser("wait", help="wait until YARN has no unfinished application")
    add_option, defaults = start.add_argument, HadoopSettings()
    add_option(
        "--mode",
        metavar="default|distributed",
        help="distributed puts NodeManagers and DataNodes on separate VMs",
    )
    add_option(
        "--node-groups",
        action=BooleanOptionalAction,
        help="whether HDFS uses hosts as node groups (default: yes)",
    )
    add_option("--yarn", action=BooleanOptionalAction, help="--no-yarn starts HDFS alone")
    add_option("--yarn-racks", metavar="racks|hosts", help="what YARN is given as its racks")
    add_option("--mapping", metavar="script|table", help="how Hadoop reads the topology")
    add_option(
        "--containers",
        metavar="N",
        help=f"concurrent tasks per node (default: {defaults.containers})",
    )
    add_option(
        "--locality-delay",
        metavar="N",
        help="scheduling opportunities that a job skips to get a local node"
        f" (default: {defaults.locality_delay})",
    )
    add_option("--block-size", metavar="SIZE", help="default: 16MiB")
    add_option("--replication", metavar="N", help=f"default: {defaults.replication}")
    add_option(
        "-D",
        dest="assignments",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="set a Hadoop property",
    )
    status.add_argument("--json", action="store_true", help="print JSON")
    for action in (start, status, stop, wait):
        add_name_option(action)


def main(args: Namespace) -> int:
    """Run `args.action` in the testbed's master node, print the result, and return the status."""
    settings = _parse_settings(args) if args.action == "start" else None
    result = run_action(Client(args.name), args.action, settings)
    return 0 if args.action == "wait" else _print_result(args, result)


def _parse_settings(args: Namespace) -> HadoopSettings:
    options = {
        key: value for key, value in vars(args).items() if key in HadoopSettings.__struct_fields__
    }
    properties = {}
    for assignment in args.assignments:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise InputError(f"-D {format_value(assignment)}: expected KEY=VALUE")
        properties[key.strip()] = value
    return convert(options | {"properties": properties}, HadoopSettings)


def _print_result(args: Namespace, result: dict[str, Any]) -> int:
    """Print the control program's `result` for `args.action`, and return the exit status."""
    if args.action == "start":
        print_message(_format_summary(result["status"]))
    elif args.action == "stop" and result["was_running"]:
        print_message("Hadoop has stopped, and its data is gone")
    elif args.action == "stop":
        print_message("Hadoop was not running")
    elif args.json:
        print_json(result["status"])
    else:
        print(_format_summary(result["status"]), end="\n\n")
        print_table(result["status"]["daemons"])
    failures = result.get("failures", [])
    for failure in failures:
        print_message(failure)
    return FAILED if failures else 0


def _format_summary(status: dict[str, Any]) -> str:
    settings = status["settings"]
    running = Counter(row["daemon"] for row in status["daemons"] if row["state"] == "running")
    return (
        f"Hadoop {status['version']} in {settings['mode']} mode,"
        f" {'with' if settings['node_groups'] else 'without'} node groups: {running['datanode']}"
        f" DataNodes and {running['nodemanager']} NodeManagers run, and the master is {status['master']}"
    )
