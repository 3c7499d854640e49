"""A run's results in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import pandas as pd

from topologies.errors import InputError, create_choice_error
from topologies.model import Topology
from topologies.units import Duration, Rate, Size

UNIT_BY_SUFFIX = {"_bytes": Size, "_bps": Rate, "_s": Duration}
TOPOLOGY_COLUMN_PREFIX = "topology_"
"""Starts the name of the column of a swept `topology.KEY`."""

type Tables = Mapping[str, pd.DataFrame]


class MultipleTopologiesError(InputError):
    """`Part.topology` was read on a part whose trials ran on several topologies."""


@dataclass
class Part:
    """One workload of a run, with the groups in which every trial is valid."""

    name: str
    settings: dict[str, Any]
    """As in an experiment file, without those that the matrix sweeps."""
    swept: list[str]
    """The columns of `trials` that the matrix sweeps."""
    topologies: Mapping[str, Topology]
    """All topologies of the run, by the labels in the `topology` column."""
    trials: pd.DataFrame
    tables: Tables

    @property
    def provenance(self) -> str:
        """The adjective with which reports label the figures in `trials`."""
        return get_provenance(self.trials)

    @property
    def topology(self) -> Topology:
        """The topology that `trials` ran on. If there are several, use `split_by_topology`."""
        labels = self.trials["topology"].unique()
        if not len(labels):
            raise InputError(f"part {self.name} has no valid trial, so it has no topology")
        if len(labels) > 1:
            raise MultipleTopologiesError(
                f"part {self.name} ran on {len(labels)} topologies: use split_by_topology()"
            )
        return self.topologies[labels[0]]

    def split_by_topology(self) -> list[Part]:
        """Return a part for each topology that `trials` ran on."""
        varying_columns = [
            column
            for column in self.swept
            if not column.startswith(TOPOLOGY_COLUMN_PREFIX)
            or self.trials.groupby("topology")[column].nunique().max() > 1
        ]
        return list(replace(self, swept=varying_columns).split_by_column("topology").values())

    def split_by_column(self, column: str) -> dict[str, Part]:
        """Return a part for each value of `column`, in which `column` is no longer swept."""
        swept = [name for name in self.swept if name != column]
        return {
            str(value): replace(self, swept=swept, trials=trials)
            for value, trials in self.trials.groupby(column, sort=False)
        }

    def table(self, name: str) -> pd.DataFrame:
        """Return this part's rows of table `name`: `transfers`, `counters` or the workload's."""
        if name not in self.tables:
            raise InputError(f"the results of {self.name} lack the table {name}.parquet")
        table = self.tables[name]
        return table[table["trial"].isin(self.trials["trial"])]

    def split_by_case(self, *ignored_columns: str) -> list[tuple[str, pd.DataFrame]]:
        """Return the label and trials of each matrix cell, merging across `ignored_columns`."""
        columns = [column for column in self.swept if column not in ignored_columns]
        if not columns:
            return [("", self.trials)]
        return [
            (", ".join(map(format_setting, columns, key, strict=False)), rows)
            for key, rows in self.trials.groupby(columns, sort=False, dropna=False)
        ]


def select_distinguishing_columns(trials: pd.DataFrame, columns: list[str]) -> list[str]:
    """Return `columns` without those whose values follow from the preceding ones."""
    selected: list[str] = []
    case_count = 1
    for column in dict.fromkeys(columns):
        if column not in trials:  # none of the trials that set it has been stored
            continue
        refined_count = len(trials.drop_duplicates([*selected, column]))
        if refined_count > case_count:
            selected.append(column)
            case_count = refined_count
    return selected


def get_provenance(trials: pd.DataFrame) -> str:
    """Return `computed` if the simulation ran all of `trials`, and otherwise `measured`.

    Results of release 0.1.0 have no column `backend`.
    """
    is_computed = "backend" in trials and trials["backend"].eq("simulation").all()
    return "computed" if is_computed else "measured"


def format_setting(column: str, value: Any) -> str:
    """Format `column` and its `value` as a setting: `size 256 MB` for `size_bytes`."""
    for suffix, unit in UNIT_BY_SUFFIX.items():
        if column.endswith(suffix) and not pd.isna(value):
            return f"{column.removesuffix(suffix)} {unit(value)}"
    if pd.isna(value):
        return f"{column} unset"
    if column == "events":
        return "no events" if value == "none" else str(value)
    if pd.api.types.is_bool(value):
        return f"{column} {'on' if value else 'off'}"
    return f"{column} {value:g}" if isinstance(value, float) else f"{column} {value}"


@dataclass
class Results:
    """The manifest and the tables of a run."""

    manifest: dict[str, Any]
    trials: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    """`transfers`, `counters`, and the workloads' tables."""

    @property
    def transfers(self) -> pd.DataFrame:
        """A row for each transfer."""
        return self.tables["transfers"]

    @property
    def counters(self) -> pd.DataFrame:
        """A row for each port in each counter sample."""
        return self.tables["counters"]

    @cached_property
    def topologies(self) -> dict[str, Topology]:
        """By the labels in the `topology` column of `trials`."""
        return parse_topologies(self.manifest)

    @cached_property
    def trusted(self) -> pd.DataFrame:
        """The trials of the groups in which every trial is valid."""
        return self.trials[self.trials.groupby("group")["valid"].transform("all").astype(bool)]

    def part(self, name: str) -> Part:
        """Return the part called `name`, with its trusted trials."""
        entries = {entry["name"]: entry for entry in self.manifest["parts"]}
        if name not in entries:
            raise create_choice_error("part", name, entries)
        entry = entries[name]
        trials = self.trusted[self.trusted["part"] == name]
        return Part(name, entry["settings"], entry["swept"], self.topologies, trials, self.tables)


def parse_topologies(manifest: dict[str, Any]) -> dict[str, Topology]:
    """Return the topologies stored in `manifest`, by name."""
    entries = [manifest["topology"], *manifest["other_topologies"]]
    return {entry["name"]: msgspec.convert(entry, Topology) for entry in entries}
