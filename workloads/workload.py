"""What a workload is: settings, a plan of trials, and findings.

The runner gives it sweeps, repeats, scaling, counters, validation and the report.
`workloads.registry` lists the built-in ones.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any

import pandas as pd
from msgspec import Meta

from analysis.findings import Section
from analysis.results import Part
from analysis.storage.schema import RUNNER_COLUMNS, RUNNER_TABLES, check_not_reserved
from topologies.errors import InputError
from topologies.model import Topology
from topologies.parsing.spec import Spec
from workloads.lab import Lab

type Value = str | int | float | bool | None
type BackgroundTask = Callable[[Lab], Coroutine[Any, Any, None]]

TimesHostLink = Annotated[
    float,
    Meta(ge=0.01, le=100, description="times the host link (for a rate, set `topology.loopback`)"),
]


class NotApplicableError(Exception):
    """The topology lacks what these settings need. The report says so, if anything else can run."""


@dataclass
class Outcome:
    metrics: Mapping[str, Value]
    """Columns for `trials.csv`, with their unit in the name."""
    tables: Mapping[str, Sequence[Mapping[str, Value]]] = field(default_factory=dict)
    """Further rows, stored as `NAME.parquet` with a `trial` column."""

    def check_names(self) -> None:
        """Raise `InputError` for a name that conflicts with a column or file of the runner."""
        check_not_reserved("metric", self.metrics, RUNNER_COLUMNS)
        check_not_reserved("table", self.tables, ("trials", *RUNNER_TABLES))
        for name, rows in self.tables.items():
            if not re.fullmatch(r"[^./\0][^/\0]*", name):
                raise InputError(
                    f"the workload's table {name!r} needs a file name: not empty, without `/` and"
                    " without a leading `.`"
                )
            check_not_reserved(f"`{name}` column", map(str, pd.DataFrame(rows)), ["trial"])


@dataclass
class Trial:
    settings: Mapping[str, Value]
    """What distinguishes it from the other trials of its group."""
    run: Callable[[Lab], Awaitable[Outcome]]
    has_faults: bool = False
    """It takes links or hosts down, so drops and failed transfers do not make it invalid."""
    counts_bytes: bool = False
    """Its byte counts hold even if the CPUs are overloaded. `valid` then covers only those, and
    the columns `times_valid` and `times_reason` cover its times."""
    measures_cpu_time: bool = False
    """It saturates the CPUs, so it is valid only if other programs leave them idle."""


@dataclass
class Demand:
    """What a group needs from its back end. The emulation's automatic scale follows from it."""

    peak_bps: float
    """The maximum total rate of all transfers."""
    flow_bps: float
    """The maximum rate that one link has to carry, or 0 if the group only computes."""
    min_transfer_bytes: float | None
    """The smallest timed transfer. An emulation's run time grows with the total bytes over this.
    None leaves bytes unscaled, as outside programs need."""
    fastest_bps: float = 0
    """The peak rate of a single transfer, if that exceeds `flow_bps`."""
    runs_programs: bool = False
    """Its trials call `lab.command`, so the simulation refuses it."""
    transfer_count: int = 0
    """The transfers of a trial, if known. The emulation then simulates the trial before it builds
    anything, and refuses one that would take too long or need too many connections."""
    reports_only_totals: bool = False
    """No metric depends on a single transfer, so `model_error` compares the transfers in sum."""
    reports_end_time: bool = False
    """Its transfers wait for each other, and the last one's end is a result. `model_error` then
    also compares that time with a simulation of the whole trial."""
    has_phases: bool = False
    """Its load varies widely within a trial, so the emulation adapts its speed while it runs."""
    unresolved_reason: str = ""
    """Why the emulation cannot resolve its times, if so. The group is then only simulated."""

    @property
    def needs_network(self) -> bool:
        """Whether the group's transfers or programs are a result, and so need a back end's links."""
        return self.flow_bps > 0


@dataclass
class Plan:
    """A group: trials that are compared with each other, run at one scale and stored together."""

    trials: Sequence[Trial]
    demand: Demand
    topology: Topology | None = None
    """The topology with other rates or further nodes, if the settings change it."""
    notes: Sequence[str] = ()
    """Caveats for the findings, such as what cannot be measured on this topology."""

    @classmethod
    def create_empty(cls, note: str) -> Plan:
        """Return a plan without trials, whose only finding is `note`."""
        return cls([], Demand(0, 0, None), notes=[note])

    def add_background_tasks(self, *tasks: BackgroundTask) -> Plan:
        """Return a copy in which `tasks` run from just before each trial's start to its end."""
        trials = [
            replace(trial, run=partial(_run_with_tasks, trial, tasks)) for trial in self.trials
        ]
        return replace(self, trials=trials)


async def _run_with_tasks(trial: Trial, tasks: Sequence[BackgroundTask], lab: Lab) -> Outcome:
    async with asyncio.TaskGroup() as group:
        running_tasks = [group.create_task(task(lab)) for task in tasks]
        await asyncio.sleep(0)
        outcome = await trial.run(lab)
        for running_task in running_tasks:
            running_task.cancel()
    return outcome


class Workload(Spec, frozen=True, kw_only=True):
    """The fields of a subclass are its settings. Each can be swept in an experiment's matrix."""

    def plan(self, topology: Topology, seed: int) -> Plan:
        """Return the trials for `topology`. The same `seed` must give the same plan.

        Keep it cheap: all groups are planned before the first runs. Raise `InputError` for
        settings that cannot work, or `NotApplicableError`.
        """
        raise NotImplementedError

    def plans(self, topology: Topology, seed: int) -> Sequence[Plan]:
        """Return several groups for `topology` and `seed`. Override it if each needs its scale."""
        return [self.plan(topology, seed)]

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Return what the valid groups of `part` show, from stored results alone."""
        raise NotImplementedError
