"""The gain over the compute rate and further swept settings, against the paper's gain."""

import pandas as pd

from analysis.findings import Heatmap
from analysis.results import Part, format_setting
from workloads.hadoop.virt.comparison import GAIN_FORMAT, PolicyComparison

X_COLUMN = "compute_speed"
X_LABEL = "Compute rate (multiple of the job's rate)"


def is_gain_map(part: Part) -> bool:
    """Return whether `part` sweeps the compute rate and another setting besides the job."""
    return X_COLUMN in part.swept and bool(_list_row_columns(part))


def build_gain_maps(part: Part, comparisons: list[PolicyComparison]) -> list[tuple[str, Heatmap]]:
    """Return a sentence and a heat map for each job, mode and policy of `comparisons`."""
    row_columns = _list_row_columns(part)
    cells = pd.DataFrame([
        {
            "title": "{work} in {mode} mode with {policy}".format_map(comparison.settings),
            "row": ", ".join(_format_row_setting(comparison, column) for column in row_columns),
            "x": comparison.settings[X_COLUMN],
            "gain": comparison.estimate_gain("job_s").mean,
            "published": comparison.published_gain,
        }
        for comparison in comparisons
    ])  # fmt: skip
    return [
        (_describe_map(str(title), rows, part.provenance), _build_heatmap(str(title), rows))
        for title, rows in cells.groupby("title", sort=False)
    ]


def _list_row_columns(part: Part) -> list[str]:
    return [column for column in part.swept if column not in (X_COLUMN, "job", "mode")]


def _format_row_setting(comparison: PolicyComparison, column: str) -> str:
    return format_setting(column.removeprefix("topology_"), comparison.settings[column])


def _get_published_gain(cells: pd.DataFrame) -> float | None:
    gain = cells["published"].iloc[0]
    return None if pd.isna(gain) else float(gain)


def _describe_map(title: str, cells: pd.DataFrame, provenance: str) -> str:
    best = cells.iloc[int(cells["gain"].argmax())]
    text = (
        f"{title}: the {provenance} gain ranges from {GAIN_FORMAT.format(cells['gain'].min())} to"
        f" {GAIN_FORMAT.format(best['gain'])}, which it has at {X_COLUMN} {best['x']:g},"
        f" {best['row']}."
    )
    if published_gain := _get_published_gain(cells):
        reached_count = (cells["gain"] >= published_gain).sum()
        text += f" It reaches the paper's {published_gain:.1%} at {reached_count} of {len(cells)} points."
    return text


def _build_heatmap(title: str, cells: pd.DataFrame) -> Heatmap:
    gains = cells.pivot(index="row", columns="x", values="gain").reindex(cells["row"].unique())
    gains = gains.rename(index=lambda row: row.replace(", ", "\n"), columns="{:g}".format)
    labels = gains.map(lambda gain: f"{100 * gain:z.1f}", na_action="ignore")
    caption = "Means over the repeats."
    if published_gain := _get_published_gain(cells):
        labels = labels.mask(gains >= published_gain, labels + " *")
        caption += f" A star and a red cell mark where the paper's {published_gain:.1%} is reached."
    return Heatmap(
        f"Gain of {title}",
        X_LABEL,
        "Other settings",
        "Gain in job time (%)",
        100 * gains,
        center=100 * (published_gain or 0),
        caption=caption,
        labels=labels,
    )
