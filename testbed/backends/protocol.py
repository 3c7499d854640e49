"""The interface between the runner and the back ends."""

import traceback
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from workloads.experiments.matrix import Group
from workloads.lab import BACKGROUND, Transfer, TrialError
from workloads.workload import Outcome, Trial, Value

_NUMERIC_COLUMNS = {"bytes": "int64", "start_s": "float64", "end_s": "float64"}


class TrialRecord(NamedTuple):
    """The result of one trial, in the real cluster's units."""

    outcome: Outcome
    columns: dict[str, Value]
    """The back end's columns of `trials.csv`: port metrics, checks, `valid` and `reason`."""
    transfers: pd.DataFrame
    counters: pd.DataFrame


class RestartGroupError(Exception):
    """The group must run again from its first trial."""


class Backend(AbstractContextManager["Backend"], Protocol):
    """Holds its resources for the length of a `with` block."""

    def prepare(self, groups: Sequence[Group]) -> None:
        """Raise if one of `groups` cannot run here. Called before any result is stored."""

    def start(self, group: Group) -> None:
        """Acquire what `group` needs now, to fail early. Until then, a fork can use its own copy."""

    def run_trial(self, group: Group, trial: Trial) -> TrialRecord:
        """Run `trial` of `group`. A `RestartGroupError` asks for all its trials again."""


def build_transfer_table(transfers: Sequence[Transfer]) -> pd.DataFrame:
    """Return the rows of `transfers.parquet` for `transfers`."""
    columns = {
        name: [transfer[index] for transfer in transfers]
        for index, name in enumerate(Transfer._fields)
    }
    arrays = {name: np.array(columns[name], dtype) for name, dtype in _NUMERIC_COLUMNS.items()}
    return pd.DataFrame(columns | arrays, copy=False)


def compute_background_rate(transfers: Sequence[Transfer]) -> dict[str, Value]:
    """Return `background_bps`, the mean payload rate of the background flows in `transfers`."""
    flows = [transfer for transfer in transfers if transfer.purpose == BACKGROUND]
    total_s = sum(flow.seconds for flow in flows)
    return {"background_bps": 8 * sum(flow.bytes for flow in flows) / total_s} if total_s else {}


def get_first_error(error: Exception) -> Exception:
    """Return `error`, or its first exception if it is a group, however deeply nested."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error


def describe_failure(error: Exception) -> str:
    """Return the `reason` of a trial whose workload raised `error`."""
    error = get_first_error(error)
    if isinstance(error, TrialError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"the workload failed in {frame.name}: {type(error).__name__}: {error}"
