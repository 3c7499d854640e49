"""An experiment as users write it: a topology, workloads, and matrices of settings."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from topologies.errors import InputError, add_error_context, create_choice_error
from topologies.parsing.files import parse_yaml, read_text
from topologies.parsing.spec import (
    Factor,
    Spec,
    convert,
    is_list_field,
    normalize_key,
    normalize_keys,
    to_builtins,
)
from topologies.sources import DEFAULT_TOPOLOGY, check_listed_size, locate_file
from workloads.experiments.backend import BackendSpec
from workloads.registry import get_workload_class

PRESETS = Path(__file__).parents[1] / "presets"
DEFAULT_EXPERIMENT = "tour"
MAX_REPEATS = 1000
MAX_GROUPS = 20_000

Repeats = Annotated[int, Meta(ge=1, le=MAX_REPEATS)]


class PartSpec(Spec, frozen=True, kw_only=True):
    """One workload with its settings.

    `topology.KEY`, `background.KEY` and the `SWEEPABLE_KEYS` are settings of every workload.
    """

    workload: str
    name: str = ""
    settings: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)
    matrix: dict[str, list[Any]] = {}  # noqa: RUF012
    repeats: Repeats | None = None
    background: dict[str, Any] | None = None

    @property
    def setting_names(self) -> tuple[str, ...]:
        return get_workload_class(self.workload).__struct_fields__

    def remove_setting(self, key: str) -> PartSpec:
        """Return a copy that has `key` neither in `settings` nor in `matrix`."""
        settings = {k: value for k, value in self.settings.items() if normalize_key(k) != key}
        matrix = {k: values for k, values in self.matrix.items() if normalize_key(k) != key}
        return replace(self, settings=settings, matrix=matrix)

    def with_setting(self, key: str, value: Any) -> PartSpec:
        """Return a copy with `key` set to `value`. A list sweeps it, unless its type is a list."""
        part = self.remove_setting(key)
        workload_class = get_workload_class(self.workload)
        takes_list = key in self.setting_names and is_list_field(workload_class, key)
        if is_sweep(key, value) and not takes_list:
            return replace(part, matrix=part.matrix | {key: value})
        return replace(part, settings=part.settings | {key: value})


class Experiment(Spec, frozen=True, kw_only=True):
    title: str = ""
    topology: str | dict[str, Any] = DEFAULT_TOPOLOGY
    seed: Annotated[int, Meta(ge=0, le=10**12)] = 1
    repeats: Repeats = 3
    scale: Factor | None = None
    """R, by which rates are divided. Automatic if left out."""
    byte_scale: Factor | None = None
    """B, by which bytes are divided. Automatic if left out."""
    backend: str = "emulation"
    sharing: str = "max-min"
    switch: str = "linux"
    app: str | None = None
    controller: str | None = None
    events: list[dict[str, Any]] = []  # noqa: RUF012
    background: dict[str, Any] | None = None
    parts: Annotated[list[PartSpec], Meta(min_length=1)]


EXPERIMENT_KEYS = tuple(key for key in Experiment.__struct_fields__ if key != "parts")
SWEEPABLE_KEYS = ("topology", "events", *BackendSpec.__struct_fields__)
PART_KEYS = ("workload", "settings", "matrix")


def is_sweep(key: str, value: Any) -> bool:
    """Return whether `value` is a list of values for `key`. A flat list of events is one value."""
    if not isinstance(value, list):
        return False
    return key != "events" or not all(isinstance(item, dict) for item in value)


def read_experiment(source: str | Path | dict[str, Any]) -> tuple[Experiment, Path]:
    """Read `source`, a preset, a file or a dict. Also return the base directory of its paths."""
    if isinstance(source, dict):
        return _parse_experiment(to_builtins(source), "experiment"), Path.cwd()
    path = locate_file("experiment", str(source), Path(), PRESETS)
    with add_error_context(source):
        text = read_text(path)
        check_listed_size(text)
        experiment = _parse_experiment(parse_yaml(text, MAX_GROUPS), path.stem)
    return experiment, (Path.cwd() if path.parent == PRESETS else path.parent.absolute())


def convert_experiment(keys: dict[str, Any]) -> Experiment:
    """Check `keys` as an experiment. A scale of `auto` is the same as none."""
    automatic = [
        key for key in ("scale", "byte_scale") if normalize_key(str(keys.get(key))) == "auto"
    ]
    return convert(keys | dict.fromkeys(automatic), Experiment)


def _parse_experiment(data: object, default_title: str) -> Experiment:
    keys = {"title": default_title} | normalize_keys(data)
    experiment = convert_experiment(keys if "parts" in keys else _expand_short_form(keys))
    parts = [replace(part, name=part.name or part.workload) for part in experiment.parts]
    name_counts = Counter(normalize_key(part.name) for part in parts)
    for part in parts:
        if name_counts[normalize_key(part.name)] > 1:
            raise InputError(f"two parts have the same name, {part.name!r}: give each a `name`")
    return replace(experiment, parts=parts)


def _expand_short_form(keys: dict[str, Any]) -> dict[str, Any]:
    """Move the `PART_KEYS` of an experiment with a single workload into `parts`."""
    for key in keys:
        if key not in (*EXPERIMENT_KEYS, *PART_KEYS):
            error = create_choice_error("key", key, [*EXPERIMENT_KEYS, *PART_KEYS, "parts"])
            raise InputError(
                f"{error}\n  A workload's settings go under `settings`, and a topology's keys"
                " under `topology` or in a file for --topology."
            )
    part = convert({key: keys[key] for key in PART_KEYS if keys.get(key) is not None}, PartSpec)
    return {key: value for key, value in keys.items() if key in EXPERIMENT_KEYS} | {"parts": [part]}
