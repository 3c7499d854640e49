"""Labels, sentences and figures that the reports of the Replay workloads share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from analysis.findings import Figure, Heatmap, Series, Table

MAX_COLOURED_RATIO = 4
"""The colour scale saturates at this ratio, so that narrow wins remain visible."""
PLATFORM_LABELS = {"hadoop": "Hadoop", "replay": "Replay"}
VERDICT_LABELS = PLATFORM_LABELS | {"undecided": "?"}
JOB_TIME_LABELS = {
    "batch_wait_s": "Batch wait",
    "network_s": "Network",
    "core_wait_s": "Core wait",
    "job_time_s": "Computation (assumed)",
}
PLATFORM_METHOD = (
    "The client is added to the topology, with dedicated lines to one switch. Shards are assigned to"
    " the workers round-robin. Under Hadoop each job runs on its shard's worker and sends r times the"
    " shard to the client. Under Replay the client packs jobs by shard and window, and fetches each"
    " batch's shard when the window closes; with circuits, a line carries one transfer at a time. Each"
    " job has an assumed computation time, and the wait for Replay's cores is computed from it and from"
    " the end times of the transfers.",
    "Bytes at the bottleneck are the counters of the switch's ports to the client. The model's bytes"
    " are equations 1 and 2 for the trial's jobs, plus the headers of full-size packets.",
)


def format_number(value: float) -> str:
    """Format `value` with three significant digits and no exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else np.format_float_positional(rounded, trim="-")


def append_case_to_titles[T: Figure | Table](items: list[T], case_label: str) -> list[T]:
    """Return `items` with `case_label` appended to each title, unless it is empty."""
    if not case_label:
        return items
    return [replace(item, title=f"{item.title} ({case_label})") for item in items]


def format_case_sentence(sentence: str, case_label: str) -> str:
    """Prefix `sentence` with `case_label`, unless it is empty, and capitalize the result."""
    sentence = f"With {case_label}: {sentence}" if case_label else sentence
    return sentence[0].upper() + sentence[1:]


def format_curve_name(name: str) -> str:
    """Return the label for `name`: a class letter, `trace` or `curve`."""
    return f"class {name}" if len(name) == 1 else f"your {name}"


def describe_byte_error(trials: pd.DataFrame) -> str:
    """Return a sentence on the largest deviation of counted from modelled bytes in `trials`."""
    with_traffic = trials[trials["model_bytes"] > 0]
    max_error = (with_traffic["bottleneck_bytes"] / with_traffic["model_bytes"] - 1).abs().max()
    return f"In every trial, the switch's byte counters are within {max_error:.2%} of the model."


def build_winner_map(
    title: str,
    y_label: str,
    ratios: pd.DataFrame,
    break_evens: Sequence[float],
    caption: str,
    verdicts: pd.DataFrame | None = None,
) -> Heatmap:
    """Build a heatmap of `ratios`, with `title`, `y_label` and `caption`.

    `ratios` has a column for each r, and exceeds 1 where Replay wins. `break_evens` has an r for
    each row. `verdicts` has each cell's platform or `undecided`, if its ratio alone does not decide.
    """
    log_r_values = np.log(ratios.columns.to_numpy(float))
    column_indices = np.arange(len(log_r_values))
    boundary_x = np.interp(np.log(break_evens), log_r_values, column_indices, np.nan, np.nan)
    ratios = ratios.rename(columns=lambda r: f"{r:g}")
    labels = ratios.map(_format_winner_cell)
    if verdicts is not None:
        verdicts = verdicts.set_axis(ratios.index).set_axis(ratios.columns, axis="columns")
        is_undecided = verdicts.eq("undecided")
        names = verdicts.map(lambda verdict: VERDICT_LABELS.get(verdict, ""))
        labels = labels.mask(ratios.isna() | is_undecided, names)
        ratios = ratios.mask(is_undecided)
    return Heatmap(
        title,
        "r: a job's traffic under Hadoop, divided by the shard size",
        y_label,
        "Hadoop ahead   (log2)   Replay ahead",
        ratios.clip(1 / MAX_COLOURED_RATIO, MAX_COLOURED_RATIO).map(np.log2),
        boundary=Series("break-even", list(boundary_x), list(range(len(ratios))), computed=True),
        labels=labels,
        caption=caption,
    )


def _format_winner_cell(ratio: float) -> str:
    if np.isnan(ratio):
        return ""
    winner = "Replay" if ratio > 1 else "Hadoop"
    return f"{winner}\n{format_number(max(ratio, 1 / ratio))}x"


def build_claim_row(claim: str, holds: bool | None, evidence: str) -> dict[str, str]:
    """Return the table row for the paper's `claim`: whether it `holds`, and the `evidence`.

    `holds` is None if the results do not decide it.
    """
    return {
        "The paper says": claim,
        "Verdict": {True: "Holds", False: "Does not hold", None: "Undecided"}[holds],
        "Evidence": evidence,
    }
