"""Run groups of trials on this machine, each on its back end."""

import logging
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import NamedTuple

import pandas as pd

from testbed.backends.protocol import Backend, RestartGroupError, TrialRecord
from testbed.control.machine import describe_machine
from workloads.experiments.matrix import Group
lazy from testbed.backends.emulation.backend import EmulationBackend
lazy from testbed.backends.simulation import SimulationBackend

logger = logging.getLogger(__name__)


class GroupResult(NamedTuple):
    trials: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    machine: dict[str, object]


@contextmanager
def run_locally(groups: list[Group]) -> Iterator[Iterator[GroupResult]]:
    """Check that `groups` can run here, then yield an iterator that runs them in order."""
    with ExitStack() as stack:
        backends = prepare_backends(groups, stack)
        for name, backend in backends.items():
            backend.start(next(group for group in groups if group.backend == name))
        yield (run_group(group, backends[group.backend]) for group in groups)


def prepare_backends(groups: list[Group], stack: ExitStack) -> dict[str, Backend]:
    """Check that `groups` can run here, and return their back ends, which close with `stack`."""
    backends: dict[str, Backend] = {}
    for name in dict.fromkeys(group.backend for group in groups):
        backend: Backend = EmulationBackend() if name == "emulation" else SimulationBackend()
        backends[name] = stack.enter_context(backend)
        backend.prepare([group for group in groups if group.backend == name])
    return backends


def run_group(group: Group, backend: Backend) -> GroupResult:
    """Run all trials of `group` on `backend`, from the first again if that asks for it."""
    while True:
        try:
            records = [backend.run_trial(group, trial) for trial in group.plan.trials]
            break
        except RestartGroupError as reason:
            logger.warning("group %d runs again %s", group.number, reason)
    return _join_records(group, records)


def _join_records(group: Group, records: list[TrialRecord]) -> GroupResult:
    rows = []
    tables: dict[str, list[pd.DataFrame]] = {}
    for number, trial, record in zip(
        count(group.first_trial), group.plan.trials, records, strict=False
    ):
        outcome = record.outcome
        outcome.check_names()
        rows.append(
            {"trial": number, "group": group.number, **group.columns, **trial.settings}
            | {**outcome.metrics, "machine": platform.node(), **record.columns}
        )
        trial_tables = {name: pd.DataFrame(table) for name, table in outcome.tables.items()}
        trial_tables |= {"transfers": record.transfers, "counters": record.counters}
        for name, table in trial_tables.items():
            table.insert(0, "trial", number)
            tables.setdefault(name, []).append(table)
    joined = {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()}
    return GroupResult(pd.DataFrame(rows), joined, describe_machine())
