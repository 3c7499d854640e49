"""Expand an experiment's matrices into planned groups. All input is checked here."""

import json
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from analysis.storage.schema import RUNNER_COLUMNS, check_not_reserved
from topologies.errors import InputError, add_error_context, create_choice_error
from topologies.model import Topology
from topologies.parsing.spec import Spec, convert, normalize_keys, to_builtins
from topologies.sources import load
from workloads.experiments.backend import BackendName, BackendSpec
from workloads.experiments.background import Background
from workloads.experiments.columns import (
    SettingColumn,
    build_columns,
    build_topology_columns,
    check_column_names,
)
from workloads.experiments.events import (
    Event,
    add_events,
    check_events,
    describe_events,
    parse_events,
)
from workloads.experiments.spec import MAX_GROUPS, MAX_REPEATS, SWEEPABLE_KEYS, Experiment, PartSpec
from workloads.registry import get_workload_class
from workloads.workload import NotApplicableError, Plan, Value, Workload

RESERVED_SETTINGS = RUNNER_COLUMNS | {*SWEEPABLE_KEYS, "missed_events"}


@dataclass(eq=False)
class Group:
    """Everything that a back end needs to run one plan."""

    number: int
    first_trial: int
    topology: Topology
    backend_spec: BackendSpec
    plan: Plan
    columns: dict[str, Value]
    """What its rows in `trials.csv` share."""
    seed: int
    events: list[Event]
    fixed_scale: float | None
    fixed_byte_scale: float | None

    @property
    def backend(self) -> BackendName:
        """The back end that runs it. A group that only computes needs no testbed."""
        return self.backend_spec.backend if self.plan.demand.needs_network else "simulation"


@dataclass
class _Cell:
    """One combination of a matrix's values: the workload and its environment."""

    workload: Workload
    topology: Topology
    backend_spec: BackendSpec
    background: Background | None
    events: list[Event]

    def add_environment(self, plan: Plan, seed: int, sweeps_events: bool) -> Plan:
        """Return `plan` with the background traffic for `seed` and the events."""
        topology = plan.topology or self.topology
        check_events(topology, self.events)
        if plan.demand.needs_network:
            self.backend_spec.check_features(plan.demand, topology, self.events)
        if self.background:
            with add_error_context("background"):
                # Among the user's workers only, and not the nodes that the workload has added.
                flows = self.background.generate_flows(self.topology, seed)
                if plan.demand.needs_network:
                    plan = self.background.add_to_plan(plan, flows, topology, seed)
        if self.events and plan.demand.needs_network:
            plan = add_events(plan, self.events, sweeps_events)
        return plan


@dataclass
class Matrix:
    experiment: Experiment
    directory: Path
    """The base of the experiment's relative paths."""
    topologies: dict[str, Topology] = field(default_factory=dict)
    """By their source and options. Those of a stored run may be given."""
    groups: list[Group] = field(default_factory=list, init=False)
    parts: list[dict[str, Any]] = field(default_factory=list, init=False)
    """For the manifest."""
    files: set[Path] = field(default_factory=set, init=False)
    """The input files that the settings name."""
    _skip_reasons: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        experiment = self.experiment
        group_count = sum(
            math.prod(map(len, part.matrix.values())) * (part.repeats or experiment.repeats)
            for part in experiment.parts
        )
        if group_count > MAX_GROUPS:
            raise InputError(
                f"the matrix has {group_count:,} groups of trials; the limit is {MAX_GROUPS:,}"
            )
        self.topology = self._load_topology(experiment.topology, {})
        for part in experiment.parts:
            with add_error_context(part.name):
                self._add_part(part)
        if self._skip_reasons and not self.groups:
            reasons = " ".join(_remove_duplicates(self._skip_reasons))
            raise InputError(f"nothing can run: {reasons}")

    @property
    def name(self) -> str:
        """A stem for the output directory."""
        return self.parts[0]["workload"].rpartition(":")[2] if len(self.parts) == 1 else "run"

    def _add_part(self, part: PartSpec) -> None:
        fixed, axes = normalize_keys(part.settings), normalize_keys(part.matrix)
        _check_axes(axes, fixed)
        check_not_reserved("setting", part.setting_names, RESERVED_SETTINGS)
        first_index, notes = len(self.groups), dict[str, list[str]]()
        for values in product(*axes.values()):
            swept_values = dict(zip(axes, values, strict=True))
            cell = self._build_cell(part, fixed | swept_values)
            self.files |= set(_find_paths((cell.workload, cell.background, cell.backend_spec)))
            columns, reserved_names = _build_cell_columns(cell, swept_values)
            for repeat in range(1, (part.repeats or self.experiment.repeats) + 1):
                # Every cell gets the same seeds, so that cells differ by their settings alone.
                seed = self.experiment.seed * MAX_REPEATS + repeat
                row: dict[str, Value] = {"part": part.name, "repeat": repeat, "seed": seed}
                row |= {"topology": cell.topology.name, **dict(columns.values())}
                for plan in self._plan_cell(cell, seed, axes):
                    for trial in plan.trials:
                        check_not_reserved("trial setting", trial.settings, reserved_names)
                    if plan.trials:
                        plan = cell.add_environment(plan, seed, "events" in axes)
                        self._add_group(plan, cell, row, seed)
                    notes.setdefault(cell.topology.name, []).extend(plan.notes)
        trials = [trial for group in self.groups[first_index:] for trial in group.plan.trials]
        settings = to_builtins(cell.workload)
        self.parts.append({
            "name": part.name,
            "workload": part.workload,
            "settings": {key: value for key, value in settings.items() if key not in axes},
            "swept": _remove_duplicates(
                columns[key].name if key in columns else "topology" for key in axes
            ),
            "within_group": _remove_duplicates(key for trial in trials for key in trial.settings),
            "columns": [column.name for column in columns.values()],
            "notes": _merge_notes(notes),
        })  # fmt: skip

    def _plan_cell(self, cell: _Cell, seed: int, axes: dict[str, list[Any]]) -> Iterable[Plan]:
        try:
            cell.backend_spec.check_sharing()
        except InputError as error:
            if "backend" not in axes and "sharing" not in axes:
                raise
            self._skip_reasons.append(f"Skipped a case, because {error}.")
            return [Plan.create_empty(self._skip_reasons[-1])]
        try:
            plans = cell.workload.plans(cell.topology, seed)
            if cell.backend_spec.backend == "simulation":
                return plans
            plans = [self._skip_if_unresolved(plan) for plan in plans]
            if len(axes.get("backend", ())) > 1:
                # A group that only computes would run on the simulation in both cells.
                return [plan for plan in plans if plan.demand.needs_network or not plan.trials]
            return plans
        except NotApplicableError as reason:
            self._skip_reasons.append(str(reason))
            return [Plan.create_empty(str(reason))]

    def _skip_if_unresolved(self, plan: Plan) -> Plan:
        if not (reason := plan.demand.unresolved_reason):
            return plan
        self._skip_reasons.append(
            f"The emulation skipped the cases in which {reason}. The simulation computes them."
        )
        return Plan.create_empty(self._skip_reasons[-1])

    def _add_group(self, plan: Plan, cell: _Cell, columns: dict[str, Value], seed: int) -> None:
        previous = self.groups[-1] if self.groups else None
        topology = plan.topology or cell.topology
        if topology is not cell.topology and topology.hardware != cell.topology.hardware:
            # The workload has added nodes. The report draws that fabric, so it is stored too.
            name = f"{topology.name}+{zlib.crc32(repr(topology).encode()):08x}"
            self.topologies[name] = replace(topology, name=name)
            columns = columns | {"fabric": name}
        group = Group(
            number=len(self.groups) + 1,
            first_trial=previous.first_trial + len(previous.plan.trials) if previous else 1,
            topology=topology,
            backend_spec=cell.backend_spec,
            plan=plan,
            columns=columns,
            seed=seed,
            events=cell.events,
            fixed_scale=self.experiment.scale,
            fixed_byte_scale=self.experiment.byte_scale,
        )
        group.columns = columns | {"backend": group.backend}
        if group.backend == "simulation" and plan.demand.needs_network:
            group.columns["sharing"] = cell.backend_spec.sharing
        self.groups.append(group)

    def _build_cell(self, part: PartSpec, settings: dict[str, Any]) -> _Cell:
        experiment = self.experiment
        environment = {key: settings.pop(key, getattr(experiment, key)) for key in SWEEPABLE_KEYS}
        by_prefix: dict[str, dict[str, Any]] = {"": {}, "topology": {}, "background": {}}
        for key, value in settings.items():
            prefix, _, name = key.rpartition(".")
            if prefix not in by_prefix:
                choices = [f"topology.{name}", f"background.{name}", name]
                raise create_choice_error("setting", key, choices)
            by_prefix[prefix][name] = value
        with add_error_context("background"):
            keys = normalize_keys(part.background or experiment.background or {})
            keys |= by_prefix["background"]
            background = convert(keys, Background, self.directory) if keys else None
        events = parse_events(environment.pop("events"))
        topology = self._load_topology(environment.pop("topology"), by_prefix["topology"])
        backend_spec = convert(environment, BackendSpec, self.directory)
        workload = convert(by_prefix[""], get_workload_class(part.workload), self.directory)
        return _Cell(workload, topology, backend_spec, background, events)

    def _load_topology(self, source: Any, options: dict[str, Any]) -> Topology:
        key = json.dumps([source, options], default=str)
        if key not in self.topologies:
            topology = load(source, options, self.directory)
            words = [w for w in topology.name.split(",") if w.partition("=")[0] not in options]
            name = ",".join([*words, *(f"{option}={value}" for option, value in options.items())])
            if any(name == other.name for other in self.topologies.values()):
                name += f" ({len(self.topologies) + 1})"
            self.topologies[key] = replace(topology, name=name)
        return self.topologies[key]


def _check_axes(axes: dict[str, list[Any]], fixed_settings: dict[str, Any]) -> None:
    for key, values in axes.items():
        if key in fixed_settings:
            raise InputError(f"`{key}` is under both `settings` and `matrix`")
        labels = {
            describe_events(parse_events(value)) if key == "events" else repr(value)
            for value in values
        }
        if not values or len(labels) < len(values):
            raise InputError(f"matrix: `{key}` needs at least one value, and each only once")


def _build_cell_columns(
    cell: _Cell, swept_values: dict[str, Any]
) -> tuple[dict[str, SettingColumn], frozenset[str]]:
    """Return the columns of `cell`, and the names that its workload may not use."""
    backend_columns = build_columns(cell.backend_spec, swept_values)
    environment_columns = build_columns(cell.background, swept_values, "background.")
    environment_columns |= {
        key: backend_columns[key] for key in backend_columns if key in swept_values
    }
    environment_columns |= build_topology_columns(swept_values)
    if "events" in swept_values:
        environment_columns["events"] = SettingColumn("events", describe_events(cell.events))
    reserved_names = RESERVED_SETTINGS | {column.name for column in environment_columns.values()}
    workload_columns = build_columns(cell.workload, swept_values)
    check_column_names(workload_columns, reserved_names)
    return workload_columns | environment_columns, reserved_names


def _remove_duplicates(words: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(words))


def _merge_notes(notes_by_topology: dict[str, list[str]]) -> list[str]:
    """Return each note once. A note that does not hold for all topologies names its own."""
    return _remove_duplicates(
        note if all(note in other for other in notes_by_topology.values()) else f"On {name}: {note}"
        for name, notes in notes_by_topology.items()
        for note in _remove_duplicates(notes)
    )


def _find_paths(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, Spec):
        yield from _find_paths(list(asdict(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _find_paths(item)
