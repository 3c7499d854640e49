"""The values that a part of an experiment gives each setting of its workload."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import NODEFAULT
from msgspec.structs import asdict, fields

from topologies.calibration.citations import DEFAULT_ASSUMPTION, USER_ASSUMPTION, Basis, Input
from topologies.calibration.provenance import format_quantity
from topologies.parsing.spec import Spec, convert, normalize_keys
from topologies.units import Quantity
from workloads.experiments.spec import PartSpec
from workloads.workload import Workload


class Setting(NamedTuple):
    """The values of one setting: several if it is swept, and none if it is unset."""

    values: list[Any]
    basis: Basis


def resolve_settings(
    workload_class: type[Workload], part: PartSpec, directory: Path
) -> dict[str, Setting]:
    """Return each setting of `workload_class` in `part`. Paths are relative to `directory`."""
    written = {key: [value] for key, value in normalize_keys(part.settings).items()}
    written |= normalize_keys(part.matrix)
    settings = {}
    for field in fields(workload_class):
        values, basis = [field.default], DEFAULT_ASSUMPTION
        if field.name in written:
            values = [convert(value, field.type, directory) for value in written[field.name]]
            basis = USER_ASSUMPTION
        settings[field.name] = Setting([value for value in values if _is_set(value)], basis)
    return settings


def _is_set(value: object) -> bool:
    return (
        value is not None
        and value is not NODEFAULT
        and not (isinstance(value, tuple) and not value)
    )


def list_setting_inputs(settings: Mapping[str, Setting]) -> Iterator[Input]:
    """Yield an input for each value of `settings`."""
    for name, (values, basis) in settings.items():
        yield from (Input(name, format_setting(value), basis) for value in values)


def format_setting(value: object) -> str:
    """Return the value of a setting as text."""
    match value:
        case Quantity():
            return format_quantity(value)
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:g}"
        case Path():
            return value.name
        case Spec():
            return format_setting(asdict(value))
        case dict():
            items = (
                f"{key} {format_setting(item)}" for key, item in value.items() if _is_set(item)
            )
            return f"({', '.join(items)})"
        case list() | tuple():
            return f"[{', '.join(map(format_setting, value))}]"
    return str(value)
