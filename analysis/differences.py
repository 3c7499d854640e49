"""A readable diff of two runs' inputs, or of any two JSON-like values."""

from collections.abc import Sequence
from typing import Any

import msgspec

from analysis.backends import BACKEND_DEFAULTS, describe_backends
from analysis.results import Results
from topologies.parsing.spec import normalize_keys

MAX_LISTED_ITEMS = 2
"""The differing items of one list that are described. The rest are only counted."""
MAX_VALUE_LENGTH = 80


def list_backend_differences(a: Results, b: Results) -> list[str]:
    """Return a line for each change of back end from `a` to `b`, with the parts that it affects."""
    parts_by_change: dict[str, list[str]] = {}
    for part_name in a.trials["part"].unique():
        before, after = (
            describe_backends(run.trials[run.trials["part"] == part_name]) for run in (a, b)
        )
        if before and after and before != after:
            parts_by_change.setdefault(f"{before}, then {after}", []).append(part_name)
    return [f"{', '.join(names)}: {change}" for change, names in parts_by_change.items()]


def list_setting_differences(a: Results, b: Results) -> list[str]:
    """Return a line for each difference in the experiments, topologies and files of `a` and `b`."""
    return list_differences(_get_settings(a), _get_settings(b))


def list_machine_differences(a: Results, b: Results) -> list[str]:
    """Return a line for each difference in the machines and software versions of `a` and `b`."""
    return list_differences(_get_environment(a), _get_environment(b))


def _get_settings(run: Results) -> dict[str, Any]:
    """Return the settings of `run`, with the defaults of keys that its release did not have."""
    manifest = run.manifest
    experiment = {key: value for key, value in manifest["experiment"].items() if key != "parts"}
    parts = {
        # The resolved settings are the workload's only, without keys such as `topology.rate`.
        spec["name"]: spec
        | {"settings": normalize_keys(spec.get("settings", {})) | resolved["settings"]}
        for spec, resolved in zip(manifest["experiment"]["parts"], manifest["parts"], strict=True)
    }
    inputs = {
        "fabric": msgspec.to_builtins(run.topologies[manifest["topology"]["name"]]),
        "files": sorted(map(str, manifest["files"].values())),
    }
    return BACKEND_DEFAULTS | experiment | parts | inputs


def _get_environment(run: Results) -> dict[str, Any]:
    return {key: run.manifest[key] for key in ("machines", "versions")}


def list_differences(a: Any, b: Any, key_path: str = "") -> list[str]:
    """Return a line for each difference between `a` and `b`, prefixed with its `key_path`."""
    if a == b:
        return []
    if isinstance(a, dict) and isinstance(b, dict):
        return [
            line
            for key in a | b
            for line in list_differences(a.get(key), b.get(key), f"{key_path}.{key}".lstrip("."))
        ]
    are_sequences = isinstance(a, list | tuple) and isinstance(b, list | tuple)
    if are_sequences and any(isinstance(item, dict) for item in (*a, *b)):
        return _list_item_differences(a, b, key_path)
    return [f"{key_path}: {_format_value(a)}, then {_format_value(b)}"]


def _list_item_differences(a: Sequence[Any], b: Sequence[Any], key_path: str) -> list[str]:
    if len(a) != len(b):
        return [f"{key_path}: {len(a):,} items, then {len(b):,}"]
    indices = [index for index in range(len(a)) if a[index] != b[index]]
    lines = []
    for index in indices[:MAX_LISTED_ITEMS]:
        lines += list_differences(a[index], b[index], f"{key_path}[{index + 1}]")
    if len(indices) > MAX_LISTED_ITEMS:
        lines.append(f"{key_path}: {len(indices) - MAX_LISTED_ITEMS:,} more items differ")
    return lines


def _format_value(value: Any) -> str:
    if value is None:
        return "unset"
    if isinstance(value, float):
        return f"{value:g}"
    return str(value)[:MAX_VALUE_LENGTH]
