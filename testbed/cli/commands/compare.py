"""Compare the metrics of two stored runs. This needs no privileges.

The exit status is 4 if a metric's change is statistically significant and above the threshold, or
if a case has valid trials in only one of the runs. Otherwise it is 5 if the repeats can neither
confirm nor rule out such a change.
"""

import math
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path
from typing import cast, get_args

from testbed.cli.output import print_json, print_table
from testbed.exit_status import CHANGED, INCONCLUSIVE
from topologies.errors import InputError
from topologies.parsing.spec import match_choice
lazy from analysis import load
lazy from analysis.comparison import (
    MIN_RANDOM_PATH_REPEATS,
    MetricChange,
    RunComparison,
    compare_runs,
)
lazy from analysis.metrics import Direction

MAX_ROWS = 40
VERDICT_LABELS = {
    "changed": "CHANGED",
    "inconclusive": "inconclusive",
    "improved": "improved",
    "ok": "",
}
"""In the order of the table's rows."""


def configure(parser: ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    add = parser.add_argument
    add("baseline", metavar="A", type=Path, help="the results directory of the baseline run")
    add("candidate", metavar="B", type=Path, help="the results directory of the new run")
    add(
        "--threshold",
        type=float,
        default=10,
        metavar="PERCENT",
        help="ignore smaller changes (default: %(default)s)",
    )
    add(
        "--metric",
        action="append",
        default=[],
        metavar="NAME[:lower|higher]",
        help="compare only this column of trials.csv, optionally with its better direction;"
        " repeat it, or separate names by commas",
    )
    add(
        "--regressions-only",
        action="store_true",
        help="accept changes in a metric's better direction: shorter times, higher rates",
    )
    add("--all", action="store_true", help=f"list every metric, not the {MAX_ROWS} largest changes")
    add("--json", action="store_true", help="print JSON")


def main(args: Namespace) -> int:
    """Compare the runs that `args` names, and return the exit status."""
    if not 0 <= args.threshold < math.inf:
        raise InputError(f"--threshold must be a percentage of at least 0, not {args.threshold}")
    metrics = _parse_metrics(args.metric)
    comparison = compare_runs(
        load(args.baseline),
        load(args.candidate),
        args.threshold / 100,
        metrics,
        args.regressions_only,
    )
    if not comparison.changes:
        subject = f"with {' or '.join(metrics)} in common" if metrics else "in common"
        raise InputError(
            f"the runs {args.baseline} and {args.candidate} have no valid case {subject}:"
            " are they of the same experiment?"
        )
    if args.json:
        changes = [_serialize_change(change) for change in comparison.changes]
        print_json(comparison._asdict() | {"changes": changes})
    else:
        _print_comparison(comparison, args)
    verdicts = {change.verdict for change in comparison.changes}
    if comparison.unmatched or "changed" in verdicts:
        return CHANGED
    return INCONCLUSIVE if "inconclusive" in verdicts else 0


def _parse_metrics(arguments: list[str]) -> dict[str, Direction | None]:
    """Return the direction, if any, of each metric that the `--metric` `arguments` name."""
    metrics: dict[str, Direction | None] = {}
    for argument in arguments:
        for item in argument.split(","):
            name, _, direction = item.strip().partition(":")
            metrics[name] = None
            if direction:
                choice = match_choice("direction", direction, list(get_args(Direction)))
                metrics[name] = cast("Direction", choice)
    return metrics


def _serialize_change(change: MetricChange) -> dict[str, object]:
    return _replace_non_finite(change._asdict()) | {
        "a": _replace_non_finite(change.a._asdict()),
        "b": _replace_non_finite(change.b._asdict()),
    }


def _replace_non_finite(fields: dict[str, object]) -> dict[str, object]:
    """Replace NaN and infinity in `fields`, which JSON cannot represent, by None."""
    return {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in fields.items()
    }


def _print_comparison(comparison: RunComparison, args: Namespace) -> None:
    if comparison.backends:
        _print_differences("The back ends differ", comparison.backends)
        print("  The changes below include the difference between them.")
    _print_differences("Settings", comparison.settings)
    _print_differences("Machines", comparison.machines)
    verdicts = list(VERDICT_LABELS)
    changes = sorted(
        comparison.changes,
        key=lambda change: (verdicts.index(change.verdict), -abs(change.share)),
    )
    rows = [
        {
            "part": change.part,
            "case": change.case,
            "metric": change.metric,
            "A (95% interval)": change.a.format_cell(),
            "B (95% interval)": change.b.format_cell(),
            "change": f"{change.share:+z.1%}",
            "verdict": VERDICT_LABELS[change.verdict],
        }
        for change in (changes if args.all else changes[:MAX_ROWS])
    ]
    print()
    print_table(rows)
    print()
    for line in comparison.unmatched:
        print(line)
    _print_summary(changes, args.threshold)


def _print_summary(changes: list[MetricChange], threshold_percent: float) -> None:
    counts = Counter(change.verdict for change in changes)
    print(
        f"{counts['changed'] + counts['improved']:,} of {len(changes):,} metrics changed"
        f" significantly and by more than {threshold_percent:g}%."
    )
    if counts["improved"]:
        print(f"Improved, and therefore accepted: {counts['improved']:,}.")
    if counts["inconclusive"]:
        print(f"Inconclusive: {counts['inconclusive']:,}. Run both again with more repeats.")
    if any(change.lacks_path_samples for change in changes):
        print(
            "ECMP or an OpenFlow app gave the runs different paths, so each needs at least"
            f" {MIN_RANDOM_PATH_REPEATS} repeats."
        )


def _print_differences(title: str, differences: list[str]) -> None:
    print(f"{title}, A then B:" if differences else f"{title}: the same")
    for difference in differences:
        print(f"  {difference}")
