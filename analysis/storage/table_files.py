"""`trials.csv`, the Parquet tables and their checksums, in one directory."""

import codecs
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import pandas as pd

from analysis.results import Tables
from analysis.storage.directory import Directory
from analysis.storage.schema import REQUIRED_COLUMNS, RUNNER_TABLES
from topologies.errors import InputError
from topologies.parsing.csv_escaping import escape_formula, unescape_formula

TRIALS_FILE = "trials.csv"
CHECKSUMS_FILE = "checksums.json"
_TEXT_COLUMNS = dict.fromkeys(["part", "topology", "fabric", "machine", "reason"], "str")
_INTEGER_COLUMNS = ("trial", "group", "repeat", "seed")

Checksums = dict[Annotated[str, msgspec.Meta(pattern="^[^/\0]+$")], list[str | None]]
"""The accepted SHA-256 digests by file name: one, or the old and the new during an update.
None accepts a missing file."""


class DamagedFileError(InputError):
    """A result file is missing, cannot be decoded or contradicts another."""

    def __init__(self, path: Path, reason: object) -> None:
        super().__init__(f"{path} is damaged: {reason}")


class TableSet(NamedTuple):
    """The tables of a run or of one group."""

    trials: pd.DataFrame
    tables: Tables


def write_table_set(directory: Directory, table_set: TableSet) -> None:
    """Write `table_set` into `directory`.

    After a kill at any point, each file is the old or the new one, and matches `checksums.json`.
    """
    contents = {
        f"{name}.parquet": table.to_parquet(index=False, compression="zstd")
        for name, table in table_set.tables.items()
    } | {TRIALS_FILE: encode_csv(table_set.trials)}
    new_digests = {name: [_compute_digest(name, content)] for name, content in contents.items()}
    both_digests = {
        name: [_read_digest(directory.path / name), *new_digests[name]] for name in contents
    }
    directory.write_atomically(CHECKSUMS_FILE, msgspec.json.encode(both_digests))
    for name, content in contents.items():
        directory.write_atomically(name, content)
    directory.write_atomically(CHECKSUMS_FILE, msgspec.json.encode(new_digests))


def read_table_set(directory: Path) -> TableSet:
    """Read the tables in `directory`, or raise `DamagedFileError`.

    Without `checksums.json`, only their structure is checked.
    """
    checksums = read_checksums(directory)
    trials = _read_trials(directory / TRIALS_FILE)
    for name, digests in checksums.items():
        digest = _read_digest(directory / name)
        if digest not in digests:
            reason = (
                f"its SHA-256 differs from that in {CHECKSUMS_FILE}" if digest else "it is missing"
            )
            raise DamagedFileError(directory / name, reason)
    paths = [
        path for path in directory.glob("[!.]*.parquet") if path.name in checksums or not checksums
    ]
    tables = {}
    for path in sorted({*paths, *(directory / f"{name}.parquet" for name in RUNNER_TABLES)}):
        with report_damage(path):
            table = pd.read_parquet(path)
        if "trial" in table:
            tables[path.stem] = table
        elif path.stem in RUNNER_TABLES:
            raise DamagedFileError(path, "it has no column `trial`")
    return TableSet(trials, tables)


def read_checksums(directory: Path) -> Checksums:
    """Read `checksums.json` in `directory`. Return {} without it: it is optional in format 1."""
    path = directory / CHECKSUMS_FILE
    if not path.exists():
        return {}
    with report_damage(path):
        return msgspec.json.decode(path.read_bytes(), type=Checksums)


def encode_csv(table: pd.DataFrame) -> bytes:
    """Encode `table` as CSV, escaping text that a spreadsheet would evaluate as a formula."""
    return _map_text(table, escape_formula).to_csv(index=False).encode()


@contextmanager
def report_damage(path: Path) -> Iterator[None]:
    """Convert the errors of decoding `path`. Corrupt Parquet raises exceptions of many types."""
    try:
        yield
    except FileNotFoundError:
        raise DamagedFileError(path, "it is missing") from None
    except PermissionError, MemoryError:
        raise
    except Exception as error:
        raise DamagedFileError(path, str(error).strip()) from None


def _read_trials(path: Path) -> pd.DataFrame:
    with report_damage(path):
        content = path.read_bytes()
        if not content.endswith(b"\n"):
            raise ValueError("it is truncated (no line terminator at its end)")
        trials = pd.read_csv(
            BytesIO(content),
            dtype=_TEXT_COLUMNS,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
        if missing_columns := set(REQUIRED_COLUMNS) - set(trials):
            raise ValueError(f"it has no column `{min(missing_columns)}`")
        if trials.empty:
            raise ValueError("it has no rows")
        if not pd.api.types.is_bool_dtype(trials["valid"]):
            raise ValueError("the column `valid` has a value other than True or False")
        for column in _INTEGER_COLUMNS:
            if not pd.api.types.is_numeric_dtype(trials[column]) or trials[column].hasnans:
                raise ValueError(f"the column `{column}` has a value that is not a number")
        duplicates = trials["trial"][trials["trial"].duplicated()]
        if len(duplicates):
            raise ValueError(f"trial {duplicates.iloc[0]} has more than one row")
    return _map_text(trials, unescape_formula)


def _read_digest(path: Path) -> str | None:
    return _compute_digest(path.name, path.read_bytes()) if path.is_file() else None


def _compute_digest(name: str, content: bytes) -> str:
    if name == TRIALS_FILE:  # Git and editors add these without changing a value
        content = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()


def _map_text(table: pd.DataFrame, function: Callable[[Any], Any]) -> pd.DataFrame:
    columns = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    return table.assign(**{str(name): table[name].map(function) for name in columns})
