"""Override an experiment's keys and settings, as `--set` does."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from topologies.errors import InputError, add_error_context, create_choice_error, format_value
from topologies.parsing.files import parse_yaml
from topologies.parsing.host_lists import split_outside_brackets
from topologies.parsing.spec import normalize_key, to_builtins
from workloads.experiments.events import parse_events
from workloads.experiments.spec import (
    EXPERIMENT_KEYS,
    SWEEPABLE_KEYS,
    Experiment,
    convert_experiment,
    is_sweep,
)

_NUMBER_WITH_COMMA = re.compile(r"\d+(,\d+)+ *[A-Za-z/%]+|\d+(,\d+)*,0\d+(,\d+)*")


def apply_overrides(experiment: Experiment, overrides: Mapping[str, Any]) -> Experiment:
    """Return `experiment` with `overrides`.

    Each key is an experiment key, a setting of any of its workloads, or `PART.SETTING`.
    """
    for key, value in overrides.items():
        builtin_value = to_builtins(list(value) if isinstance(value, tuple) else value)
        experiment = _apply_override(experiment, normalize_key(key), builtin_value)
    return experiment


def apply_assignments(experiment: Experiment, assignments: Sequence[str]) -> Experiment:
    """Return `experiment` with `assignments`, each `KEY=VALUE`."""
    for assignment in assignments:
        key, separator, text = assignment.partition("=")
        with add_error_context(f"--set {format_value(assignment)}"):
            if not separator:
                raise InputError("expected KEY=VALUE")
            experiment = apply_overrides(experiment, {key: _parse_value(key, text)})
    return experiment


def _parse_value(key: str, text: str) -> Any:
    """Parse `text` as YAML, where `1,2,4` is short for `[1, 2, 4]`."""
    if normalize_key(key) in ("title", "topology") and not text.startswith(("[", "{")):
        return text
    if _NUMBER_WITH_COMMA.fullmatch(text):
        raise InputError(
            "this could be one number or a sweep: write a number without a comma, as in 1500MB"
            " or 1.5GB, and a sweep with all its units or in [brackets]"
        )
    has_commas = len(split_outside_brackets(text)) > 1
    is_bare_list = has_commas and not text.lstrip().startswith(("[", "{", '"', "'"))
    return parse_yaml(f"[{text}]" if is_bare_list else text)


def _apply_override(experiment: Experiment, key: str, value: Any) -> Experiment:
    if key == "parts":
        return _select_parts(experiment, value if isinstance(value, list) else [value])
    if key in EXPERIMENT_KEYS and not (key in SWEEPABLE_KEYS and is_sweep(key, value)):
        return _set_experiment_key(experiment, key, value)
    parts = experiment.parts
    prefix, _, suffix = key.partition(".")
    named_parts = [part for part in parts if suffix and normalize_key(part.name) == prefix]
    if named_parts:
        key, targets = suffix, named_parts
    elif prefix in (*SWEEPABLE_KEYS, "background"):
        targets = parts
    else:
        targets = [part for part in parts if key in part.setting_names]
    if not targets:
        settings = dict.fromkeys(name for part in parts for name in part.setting_names)
        raise create_choice_error("setting", key, [*EXPERIMENT_KEYS, *settings])
    parts = [part.with_setting(key, value) if part in targets else part for part in parts]
    return replace(experiment, parts=parts)


def _select_parts(experiment: Experiment, names: list[Any]) -> Experiment:
    selected = {normalize_key(str(name)) for name in names}
    parts = experiment.parts
    if unknown_names := selected - {normalize_key(part.name) for part in parts}:
        raise create_choice_error("part", min(unknown_names), [part.name for part in parts])
    return replace(experiment, parts=[p for p in parts if normalize_key(p.name) in selected])


def _set_experiment_key(experiment: Experiment, key: str, value: Any) -> Experiment:
    """Set `key` for the whole experiment, and remove the parts' values for it."""
    parts = experiment.parts
    if key == "events" and not parse_events(value):
        value = []
    checked_value = getattr(convert_experiment({key: value, "parts": parts}), key)
    if key in ("repeats", "background"):
        parts = [replace(part, **{key: None}) for part in parts]
    if key in SWEEPABLE_KEYS:
        parts = [part.remove_setting(key) for part in parts]
    return replace(experiment, parts=parts, **{key: checked_value})
