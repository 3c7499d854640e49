"""The stored tables of a `replay-model` run, and statistics over their rows."""

import pandas as pd

from analysis.results import Part

READING_LABELS = {"bursts": "in bursts", "stream": "in a stream"}


class ModelSummary:
    """The rows of `part` for `trials`, which are one case of the matrix. Repeats are pooled."""

    def __init__(self, part: Part, trials: pd.DataFrame) -> None:
        def select_rows(table_name: str) -> pd.DataFrame:
            table = part.table(table_name)
            return table[table["trial"].isin(trials["trial"])]

        self.first_trial = trials.iloc[0]
        self.curves = select_rows("replay_curves")
        self.example_curves = select_rows("replay_examples")
        cells = select_rows("replay_ttc")
        self.burst_cells = cells[cells["reading"] == "bursts"]
        """The TTC statistics in bursts: a row for each class, r and C."""
        self.stream_cells = cells[cells["reading"] == "stream"]
        """The same in a stream."""
        self.r_values = sorted(cells["r"].unique())
        self.min_threshold = cells["threshold"].min()
        self.max_threshold = cells["threshold"].max()


def select_threshold(cells: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """Return the rows of `cells` with C = `threshold`."""
    return cells[cells["threshold"] == threshold]


def compute_win_fraction(cells: pd.DataFrame, platform: str) -> float:
    """Return the fraction of the runs in `cells` that `platform` wins."""
    return float(cells[f"{platform}_wins"].sum() / cells["runs"].sum())


def compute_run_mean(cells: pd.DataFrame, column: str) -> float:
    """Return the mean of `column` in `cells`, weighted by each row's number of runs."""
    return float((cells[column] * cells["runs"]).sum() / cells["runs"].sum())
