"""Regenerate the report of a stored run, and print its findings. This needs no privileges."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from testbed.cli.process import configure_process
lazy from analysis import load
lazy from analysis.report import extracts
lazy from testbed.runner.reporting import print_findings, write_report


def configure(parser: ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    add = parser.add_argument
    add("directory", metavar="DIR", type=Path, help="the results directory of a run")
    add(
        "--figures",
        choices=("svg", "pdf", "png"),
        type=str.lower,
        help="also write each figure to DIR/figures in this format",
    )
    add("--tables", action="store_true", help="also write each table to DIR/tables as CSV")


def main(args: Namespace) -> int:
    """Write the report of the run in `args.directory`, and return the exit status."""
    configure_process()
    results = load(args.directory)
    sections = write_report(args.directory, results)
    if args.figures:
        extracts.write_figures(args.directory / "figures", results, sections, args.figures)
    if args.tables:
        extracts.write_tables(args.directory / "tables", results, sections)
    print_findings(args.directory, results, sections)
    return 0
