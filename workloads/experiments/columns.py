"""The columns of `trials.csv` that hold an experiment's settings."""

import json
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, get_args

from msgspec.structs import fields

from analysis.results import UNIT_BY_SUFFIX
from topologies.errors import InputError
from topologies.graph import Graph
from topologies.parsing.spec import Spec, convert, normalize_key, to_builtins
from topologies.sources import KINDS
from topologies.units import Size
from workloads.workload import Value
lazy from topologies.infiniband.importing import DumpOptions


class SettingColumn(NamedTuple):
    name: str
    """With the suffix of its unit."""
    value: Value


def build_columns(
    spec: Spec | None, swept_keys: Container[str], prefix: str = ""
) -> dict[str, SettingColumn]:
    """Return the column of each setting of `spec`, by its key after `prefix`.

    A list, a path or a nested spec has a column only if its key is in `swept_keys`.
    """
    columns: dict[str, SettingColumn] = {}
    if spec is None:
        return columns
    for field in fields(spec):
        key, value = prefix + field.name, getattr(spec, field.name)
        if isinstance(value, float | str | int | None) or key in swept_keys:
            columns[key] = _build_column(key, field.type, value)
    return columns


def build_topology_columns(swept_values: Mapping[str, Any]) -> dict[str, SettingColumn]:
    """Return the column of each `topology.KEY` in `swept_values`, whose values are as written.

    The topology must have accepted them.
    """
    keys = [key for key in swept_values if key.startswith("topology.")]
    if not keys:
        return {}
    kinds: list[type[Spec]] = [DumpOptions, *(kind for kind in KINDS.values() if kind is not Graph)]
    types = {field.name: field.type for kind in kinds for field in fields(kind)}
    columns = {}
    for key in keys:
        field_type, value = types.get(key.removeprefix("topology."), Any), swept_values[key]
        with suppress(InputError):  # in an explicit graph, `hosts` and `metal` are not counts
            value = convert(value, field_type)
        columns[key] = _build_column(key, field_type, value)
    if "topology" in swept_values:
        # The column `topology` includes the swept keys, so it cannot identify a curve over them.
        columns["topology"] = _build_column("topology.source", str, swept_values["topology"])
    return columns


def _build_column(key: str, field_type: Any, value: Any) -> SettingColumn:
    name = normalize_key(key).replace(".", "_")
    types = (field_type, *get_args(field_type))
    suffix = next((suffix for suffix, unit in UNIT_BY_SUFFIX.items() if unit in types), "")
    if isinstance(value, float):
        return SettingColumn(
            name + suffix, round(value) if isinstance(value, Size) else float(value)
        )
    if isinstance(value, str | int | None):
        return SettingColumn(name + suffix, value)
    return SettingColumn(
        name, value.name if isinstance(value, Path) else json.dumps(to_builtins(value))
    )


def check_column_names(columns: dict[str, SettingColumn], reserved_names: Iterable[str]) -> None:
    """Raise `InputError` if two of `columns` share a name, or one is in `reserved_names`.

    A unit suffix can cause that: `duration: Duration` is stored as `duration_s`.
    """
    used_names = set(reserved_names)
    for setting, column in columns.items():
        if column.name in used_names:
            raise InputError(
                f"the workload's setting `{setting}` would be stored in the column `{column.name}`,"
                " which is reserved or in use: rename it"
            )
        used_names.add(column.name)
