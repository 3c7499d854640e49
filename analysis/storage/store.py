"""Reading and writing a results directory.

Finished groups are first stored in a directory under `pending/`, by one atomic rename. It has the
number of its first group. `merge_pending_groups` later adds them to the tables, `trials.csv` last.
`load` reads both, so a run that was killed at any moment opens with every group that it stored.
"""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from analysis.results import Results, Tables
from analysis.storage.atomic import create_temporary_name
from analysis.storage.directory import open_directory
from analysis.storage.schema import REQUIRED_COLUMNS, RUNNER_TABLES, Manifest
from analysis.storage.table_files import (
    TRIALS_FILE,
    DamagedFileError,
    TableSet,
    read_checksums,
    read_table_set,
    report_damage,
    write_table_set,
)
from topologies.errors import InputError

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
PENDING_DIRECTORY = "pending"


def load(directory: str | os.PathLike[str]) -> Results:
    """Load the results in `directory`. Raise `InputError`, naming the file, if one is damaged."""
    directory = Path(directory)
    manifest = read_manifest(directory / MANIFEST_FILE)
    return _join_table_sets(directory, manifest, _read_table_sets(directory))


def load_for_resume(directory: Path, trial_counts: Mapping[int, int]) -> Results:
    """Load `directory` without its damaged pending groups.

    `trial_counts` maps each group number to its planned number of trials.
    """
    manifest = read_manifest(directory / MANIFEST_FILE)
    return _join_table_sets(directory, manifest, _read_table_sets(directory, trial_counts))


def read_manifest(path: Path) -> dict[str, Any]:
    """Read and validate the manifest at `path`. Raise `InputError` if it is unusable."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"no results in {path.parent}: {path.name}: {error.strerror}") from None
    with report_damage(path):
        manifest = msgspec.convert(json.loads(content), dict[str, Any])
        if manifest.get("format_version", FORMAT_VERSION) <= FORMAT_VERSION:
            msgspec.convert(manifest, Manifest)
            if len(manifest["parts"]) != len(manifest["experiment"]["parts"]):
                raise ValueError("`parts` and `experiment.parts` differ in length")
            return manifest
    raise InputError(
        f"{path} has format version {manifest['format_version']}, from a later release; expected at"
        f" most {FORMAT_VERSION}: upgrade testbed to read it"
    )


def write_manifest(path: Path, manifest: dict[str, Any]) -> None:
    """Write `manifest`, with the format version, into the results directory `path`."""
    text = json.dumps({"format_version": FORMAT_VERSION} | manifest, indent=1)
    with open_directory(path) as directory:
        directory.write_atomically(MANIFEST_FILE, f"{text}\n".encode())


def add_groups(path: Path, groups: Sequence[TableSet]) -> None:
    """Store the tables of whole `groups` as pending, in the results directory `path`."""
    table_set = _concatenate(groups)
    temporary_name = create_temporary_name()
    with (
        open_directory(path) as directory,
        directory.open_subdirectory(PENDING_DIRECTORY) as pending,
    ):
        with pending.open_subdirectory(temporary_name) as group_directory:
            write_table_set(group_directory, table_set)
        pending.rename(temporary_name, str(table_set.trials["group"].iloc[0]))


def merge_pending_groups(path: Path) -> Results:
    """Merge the pending groups in the directory `path` into its tables, and return the results."""
    results = load(path)
    replace_pending(path, results)
    return results


def replace_pending(path: Path, results: Results) -> None:
    """Write `results` as the tables in `path`, and remove `pending/` and stale temporary files."""
    with open_directory(path) as directory:
        if (path / PENDING_DIRECTORY).exists():
            if len(results.trials):
                write_table_set(directory, TableSet(results.trials, results.tables))
            directory.rename(PENDING_DIRECTORY, create_temporary_name())
        directory.remove_temporary_entries()


def _read_table_sets(
    directory: Path, trial_counts: Mapping[int, int] | None = None
) -> list[TableSet]:
    """Read the merged tables and each pending group. With `trial_counts`, skip damaged groups."""
    pending = {
        int(path.name): path
        for path in (directory / PENDING_DIRECTORY).glob("*")
        if path.name.isdecimal()
    }
    merged = read_table_set(directory) if _is_merged(directory, bool(pending)) else None
    unmerged_groups = pending.keys() - set(merged.trials["group"] if merged else ())
    table_sets = []
    for group in sorted(unmerged_groups):
        try:
            table_set = read_table_set(pending[group])
            _check_no_orphan_rows(pending[group], table_set.tables, table_set.trials["trial"])
            _check_trial_counts(pending[group], table_set.trials, trial_counts)
            table_sets.append(table_set)
        except DamagedFileError as error:
            if trial_counts is None:
                hint = f"To rerun the groups in it: testbed run --out {directory} --resume"
                raise InputError(f"{error}\n  {hint}") from None
    if not merged:
        return table_sets
    _check_trial_counts(directory, merged.trials, trial_counts)
    # An interrupted merge leaves rows of trials that are still pending, or were skipped above.
    if len(table_sets) == len(unmerged_groups) and not read_checksums(directory):
        trial_numbers = pd.concat([trials["trial"] for trials, _ in [merged, *table_sets]])
        _check_no_orphan_rows(directory, merged.tables, trial_numbers)
    tables = {
        name: table[table["trial"].isin(merged.trials["trial"])]
        for name, table in merged.tables.items()
    }
    return [TableSet(merged.trials, tables), *table_sets]


def _is_merged(directory: Path, has_pending_groups: bool) -> bool:
    """Return whether a merge has completed, so that `trials.csv` must exist."""
    if (directory / TRIALS_FILE).exists():
        return True
    if checksums := read_checksums(directory):
        return None not in checksums.get(TRIALS_FILE, [])
    return not has_pending_groups and (directory / "transfers.parquet").exists()


def _check_no_orphan_rows(directory: Path, tables: Tables, trial_numbers: pd.Series[int]) -> None:
    for name, table in tables.items():
        if not table["trial"].isin(trial_numbers).all():
            raise DamagedFileError(
                directory / TRIALS_FILE, f"it lacks trials that {name}.parquet has"
            )


def _check_trial_counts(
    directory: Path, trials: pd.DataFrame, trial_counts: Mapping[int, int] | None
) -> None:
    if trial_counts is None:
        return
    for group, count in trials["group"].value_counts().to_dict().items():
        expected = trial_counts.get(group, 0)  # type: ignore[call-overload]
        if count != expected:
            reason = f"group {group} has {count} trials; expected {expected}"
            raise DamagedFileError(directory / TRIALS_FILE, reason)


def _join_table_sets(
    directory: Path, manifest: dict[str, Any], table_sets: list[TableSet]
) -> Results:
    if not table_sets:
        empty = pd.DataFrame(columns=REQUIRED_COLUMNS)
        return Results(manifest, empty, {name: empty[["trial"]] for name in RUNNER_TABLES})
    trials, tables = _concatenate(table_sets)
    trials = trials.sort_values("trial", ignore_index=True).copy()  # the copy is not fragmented
    _check_against_manifest(directory, trials, manifest)
    return Results(manifest, trials, dict(tables))


def _concatenate(table_sets: Sequence[TableSet]) -> TableSet:
    joined_tables = {
        name: _join_rows([tables[name] for _, tables in table_sets if name in tables])
        for name in sorted({name for _, tables in table_sets for name in tables})
    }
    return TableSet(_join_rows([trials for trials, _ in table_sets]), joined_tables)


def _check_against_manifest(
    directory: Path, trials: pd.DataFrame, manifest: dict[str, Any]
) -> None:
    topologies = [manifest["topology"], *manifest["other_topologies"]]
    topology_names = {topology["name"] for topology in topologies}
    for column, values, expected in (
        ("trial", trials["trial"], range(1, manifest["planned_trials"] + 1)),
        ("part", trials["part"], {part["name"] for part in manifest["parts"]}),
        ("topology", trials["topology"], topology_names),
        ("fabric", trials.reindex(columns=["fabric"])["fabric"].dropna(), topology_names),
    ):
        unknown_values = values[~values.isin(expected)]
        if len(unknown_values):
            raise InputError(
                f"{directory / TRIALS_FILE} or {MANIFEST_FILE} is damaged: the manifest has no {column}"
                f" `{unknown_values.iloc[0]}`"
            )


def _join_rows(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
