"""The names and types that format 1 defines."""

from collections.abc import Iterable
from typing import Any, NotRequired, TypedDict

from topologies.calibration.citations import Provenance, Status
from topologies.errors import InputError
from topologies.model import TIERS, Topology

REQUIRED_COLUMNS = ["trial", "group", "part", "repeat", "seed", "topology", "valid", "reason"]
RUNNER_COLUMNS = frozenset({
    *REQUIRED_COLUMNS, "backend", "sharing", "fabric", "machine", "scale", "byte_scale",
    "duration_s", *(f"{tier}_tier_bytes" for tier in TIERS), "busiest_port", "busiest_use",
    "cpu_busy", "held_up", "rate_shortfall", "timing_error", "counter_error", "drops",
    "model_error", "unmodelled", "background_error", "background_bps", "times_valid", "times_reason",
})  # fmt: skip
"""The columns of `trials.csv` that the runner writes."""
RUNNER_TABLES = ("transfers", "counters")


def check_not_reserved(kind: str, names: Iterable[str], reserved_names: Iterable[str]) -> None:
    """Raise `InputError` if any of `names` is in `reserved_names`. `kind` says what they name."""
    if conflicts := set(names).intersection(reserved_names):
        raise InputError(
            f"the workload's {kind} `{min(conflicts)}` has a name that testbed reserves: rename it"
        )


class _NamedEntry(TypedDict):
    name: str


class _ExperimentEntry(TypedDict):
    seed: int
    switch: str
    parts: list[_NamedEntry]


class _PartEntry(_NamedEntry):
    workload: str
    settings: dict[str, Any]
    swept: list[str]
    within_group: list[str]
    columns: list[str]
    notes: list[str]


class _MachineEntry(_NamedEntry):
    kernel: str
    cores: int
    cpu: str
    python: str


class _InputEntry(_NamedEntry):
    scope: str
    values: list[str]
    status: Status
    source: str


class _LimitsEntry(TypedDict):
    cpu_busy: float
    held_up: float
    rate_shortfall: float
    timing_error: float
    counter_error: float


class Manifest(TypedDict):
    """The keys of `manifest.json`. Further keys are allowed."""

    format_version: int
    title: str
    started: str
    experiment: _ExperimentEntry
    folder: str
    files: dict[str, str | None]
    parts: list[_PartEntry]
    planned_trials: int
    seeds: list[int]
    scale: dict[str, Any]
    limits: _LimitsEntry
    versions: dict[str, str]
    machines: list[_MachineEntry]
    topology: Topology
    other_topologies: list[Topology]
    topology_sources: dict[str, str]
    inputs: NotRequired[list[_InputEntry]]
    topology_provenance: NotRequired[dict[str, Provenance]]
