"""Convert user input to validated, typed specs, and back.

A spec is a `Spec` subclass. `convert` ignores letter case and treats `-` as `_`. Its errors name an
invalid key, choice or unit, with its path and the closest valid value. Rules across fields go in
`__post_init__`, which raises `InputError`.
"""

import math
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import inspect

from topologies.errors import InputError, create_choice_error, format_value
from topologies.units import Quantity
lazy from topologies.mininet_topo import convert_topo

Count = Annotated[int, msgspec.Meta(ge=0)]
PositiveInt = Annotated[int, msgspec.Meta(ge=1)]
Factor = Annotated[float, msgspec.Meta(gt=0)]

_get_type_info: Callable[[Any], inspect.Type] = cache(inspect.type_info)
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Spec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base class of all user-written configuration."""


def convert[T](data: object, spec_type: type[T], directory: Path = Path()) -> T:
    """Validate `data` and convert it to `spec_type`. `Path` fields are relative to `directory`."""
    normalized = _normalize_value(data, _get_type_info(spec_type), directory)
    try:
        return msgspec.convert(normalized, spec_type, strict=False, dec_hook=lambda _, value: value)
    except msgspec.ValidationError as error:
        message, _, key_path = str(error).partition(" - at `$")
        key_path = key_path.strip(".`")
        raise InputError(f"{key_path}: {message}" if key_path else message) from None


def to_builtins(spec: object) -> Any:
    """Convert `spec`, or values from a user's script, to JSON or YAML data that `convert` accepts."""
    return msgspec.to_builtins(spec, enc_hook=_encode_custom_type)


def _encode_custom_type(value: Any) -> object:
    if isinstance(value, Quantity):
        return value.format_exact()
    if hasattr(value, "iterLinks"):  # a Mininet `Topo`
        return convert_topo(value)
    if isinstance(value, range):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)  # a NumPy value, or a path


def normalize_key(key: str) -> str:
    """Return `key` in the form in which keys and choices are compared."""
    return key.strip().lower().replace("-", "_")


def match_choice(subject: str, value: object, choices: list[str]) -> str:
    """Return the item of `choices` that equals `value` when normalized. Errors name `subject`."""
    if value is None:
        raise InputError(f"{subject}: the key has no value: set one, or omit the key")
    for choice in choices:
        if normalize_key(choice) == normalize_key(str(value)):
            return choice
    raise create_choice_error(subject, value, choices)


def normalize_keys(data: object) -> dict[str, Any]:
    """Return the mapping `data` with normalized keys. Raise `InputError` if two of them collide."""
    if not isinstance(data, dict):
        actual = "nothing" if data is None else format_value(data)
        raise InputError(f"expected keys with values, as in `key: value`, but found {actual}")
    normalized = {normalize_key(key): value for key, value in data.items()}
    if len(normalized) < len(data):
        [(key, _)] = Counter(map(normalize_key, data)).most_common(1)
        raise InputError(f"the key {format_value(key)} is given twice")
    return normalized


def is_list_field(spec_type: type, key: str) -> bool:
    """Return whether the field `key` of `spec_type` accepts a list."""
    type_info = _get_type_info(spec_type)
    assert isinstance(type_info, inspect.StructType)
    field = next(field.type for field in type_info.fields if field.name == key)
    return any(isinstance(member, inspect.CollectionType) for member in _list_union_members(field))


def _list_union_members(type_info: inspect.Type) -> tuple[inspect.Type, ...]:
    return type_info.types if isinstance(type_info, inspect.UnionType) else (type_info,)


def _normalize_value(data: Any, type_info: inspect.Type, directory: Path) -> Any:
    """Do what msgspec does not: normalize keys and choices, parse units, and suggest corrections."""
    match type_info:
        case inspect.UnionType():
            if data is None:
                return None
            return _normalize_value(data, _select_union_member(data, type_info), directory)
        case _ if data is None and not isinstance(type_info, inspect.AnyType):
            raise InputError("the key has no value: set one, or omit the key")
        case inspect.Metadata(extra_json_schema={"description": description}):
            return _normalize_in_context(description, data, type_info.type, directory)
        case inspect.StructType() if not isinstance(data, type_info.cls):
            return _normalize_fields(data, type_info, directory)
        case inspect.CollectionType():
            items = data if isinstance(data, list | tuple) else [data]
            return [
                _normalize_in_context(f"item {number}", item, type_info.item_type, directory)
                for number, item in enumerate(items, 1)
            ]
        case inspect.DictType() if isinstance(data, dict):
            return {
                key: _normalize_in_context(key, item, type_info.value_type, directory)
                for key, item in data.items()
            }
        case inspect.LiteralType():
            return match_choice("choice", data, [str(choice) for choice in type_info.values])
        case inspect.BoolType():
            return _BOOLEANS[match_choice("boolean", data, list(_BOOLEANS))]
        case inspect.IntType() | inspect.FloatType() if isinstance(data, str):
            return _parse_number(data, is_integer=isinstance(type_info, inspect.IntType))
        case inspect.CustomType() if issubclass(type_info.cls, Quantity):
            return type_info.cls.parse(data)
        case inspect.CustomType() if issubclass(type_info.cls, Path):
            return (directory / Path(str(data)).expanduser()).absolute()
    return data


def _normalize_in_context(context: str, data: Any, type_info: inspect.Type, directory: Path) -> Any:
    try:  # `add_error_context` is too slow for each value of a large graph
        return _normalize_value(data, type_info, directory)
    except InputError as error:
        raise InputError(f"{context}: {error}") from None


def _normalize_fields(data: Any, type_info: inspect.StructType, directory: Path) -> dict[str, Any]:
    fields = {field.name: field for field in type_info.fields}
    normalized = {}
    for key, value in normalize_keys(data).items():
        if key not in fields:
            raise create_choice_error("key", key, fields)
        normalized[key] = _normalize_in_context(key, value, fields[key].type, directory)
    for key, field in fields.items():
        if field.required and key not in normalized:
            raise InputError(f"the key {key!r} is missing")
    return normalized


def _select_union_member(data: Any, union: inspect.UnionType) -> inspect.Type:
    """Return the member of `union` with the form of `data`: a mapping, a list or a scalar."""

    def classify(member: inspect.Type) -> tuple[bool, bool]:
        is_mapping = isinstance(member, inspect.StructType | inspect.DictType)
        return is_mapping, isinstance(member, inspect.CollectionType)

    members = [member for member in union.types if not isinstance(member, inspect.NoneType)]
    data_form = isinstance(data, dict | Spec), isinstance(data, list | tuple)
    return next((member for member in members if classify(member) == data_form), members[0])


def _parse_number(text: str, is_integer: bool) -> int | float:
    """Parse `text`. Unless `is_integer`, it may be a percentage or a ratio: `5%`, `4:1`."""
    numerator, is_ratio, denominator = text.replace("%", ":100").partition(":")
    try:
        if is_ratio and not is_integer:
            number = float(numerator) / float(denominator)
        else:
            number = int(text) if text.strip().isdecimal() else float(text)
        if math.isfinite(number) and (not is_integer or number == int(number)):
            return int(number) if is_integer else float(number)
    except ValueError, ArithmeticError:
        pass
    expected = "a whole number" if is_integer else "a number"
    raise InputError(f"{format_value(text)} is not {expected}")
