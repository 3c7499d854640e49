"""Compute where a fabric contends, print the findings, and write a report.

This needs no privileges and no running testbed.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from testbed.cli.options import add_topology_argument, get_topology_source
from testbed.cli.process import configure_process
lazy from testbed.runner.analyzing import analyze, format_json, print_analysis


def configure(parser: ArgumentParser) -> None:
    """Add the command's options to `parser`."""
    add_topology_argument(parser)
    add = parser.add_argument
    add("--nodes", type=int, metavar="N", help="also find the best N nodes for a job")
    add("--json", action="store_true", help="print JSON")
    add("--out", type=Path, metavar="DIR", help="a new or empty directory (default: in results/)")


def main(args: Namespace) -> int:
    """Run the command with `args`, and return its exit status."""
    configure_process()
    analysis = analyze(get_topology_source(args), args.out, args.nodes)
    if args.json:
        print(format_json(analysis))
    else:
        print_analysis(analysis)
    return 0
