"""Parse and format rates, sizes and durations: `56Gbit`, `256 MB`, `10ms`."""

import math
import re
from functools import cache
from typing import ClassVar, Self

from topologies.errors import InputError, format_value
lazy from topologies.infiniband import speeds

_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([^\d\s.,]*)", re.IGNORECASE)
_DECIMAL_PREFIXES = {"": 1.0, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_BINARY_PREFIXES = {"Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}
_SPEED = re.compile(
    r"(?:(?P<width>\d+) ?x[ -]?)?(?P<name>[a-z]DR\d*)(?:[ -](?P<trailing_width>\d+)x)?",
    re.IGNORECASE,
)
_RATE_WITH_SPEED = re.compile(r"(?P<gbps>\d+(?:\.\d+)?) ?Gb/sec ?\((?P<speed>[^()]+)\)")
_SPEED_ALIASES = {
    "FDR14": "4xFDR",
    "HDR100": "2xHDR",
    "HDR200": "4xHDR",
    "NDR200": "2xNDR",
    "NDR400": "4xNDR",
}


class Quantity(float):
    """A number in base units. As the type of a spec's field, it is read from text with a unit."""

    units: ClassVar[dict[str, float]]
    """The factor of each unit for output, smallest first."""
    spellings: ClassVar[dict[str, float]]
    """The factor of each further unit that is accepted as input."""
    ambiguous_pattern: ClassVar[str] = "(?!)"
    """Matches the spellings that could mean bits or bytes."""
    allows_zero: ClassVar[bool] = False

    @classmethod
    def parse(cls, value: object) -> Self:
        """Convert `value`, a number with a unit, to base units. Raise `InputError` if it is invalid."""
        if isinstance(value, cls):
            return value
        type_name = cls.__name__.lower()
        match = _QUANTITY.fullmatch(str(value).strip())
        if not match:
            raise InputError(
                f"{format_value(value)} is not a {type_name}: write it like 1.5{[*cls.units][2]}, with a"
                " decimal point and no thousands separator"
            )
        number = float(match[1]) * cls._get_unit_factor(match[2], value)
        if not math.isfinite(number) or number < 0 or (number == 0 and not cls.allows_zero):
            raise InputError(
                f"a {type_name} must be above zero and finite, not {format_value(value)}"
            )
        return cls(number)

    @classmethod
    def _get_unit_factor(cls, unit: str, value: object) -> float:
        factors = cls.units | cls.spellings
        if unit in factors:
            return factors[unit]
        if not unit:
            raise InputError(f"{format_value(value)} needs a unit, as in {value}{[*cls.units][3]}")
        if re.fullmatch(cls.ambiguous_pattern, unit):
            raise InputError(f"{format_value(value)} could mean {cls._describe_ambiguity(unit)}")
        for spelling, factor in factors.items():
            if spelling.lower() == unit.lower():
                return factor
        # Only transposed letters get a suggestion. The nearest spelling may differ in magnitude.
        anagrams = [
            spelling
            for spelling in factors
            if spelling[:1].lower() == unit[0].lower()
            and sorted(spelling.lower()) == sorted(unit.lower())
        ]
        message = f"unknown {cls.__name__.lower()} unit {format_value(unit)}"
        if len({factors[spelling] for spelling in anagrams}) == 1:
            raise InputError(f"{message}; did you mean {anagrams[0]!r}?")
        raise InputError(f"{message} (units include {', '.join(cls.units)})")

    @classmethod
    def _describe_ambiguity(cls, unit: str) -> str:
        return f"bits or bytes: write {unit[:-1]}B for bytes"

    @classmethod
    @cache
    def is_unit(cls, text: str) -> bool:
        """Return whether `text` is one of the type's units, in any letter case."""
        return text.lower() in map(str.lower, cls.units | cls.spellings)

    def _convert_to_display_unit(self) -> tuple[float, str]:
        candidate_units = [
            unit for unit, factor in self.units.items() if factor <= abs(self) * 1.0005
        ]
        unit = candidate_units[-1] if candidate_units else next(iter(self.units))
        return self / self.units[unit], unit

    def __str__(self) -> str:
        number, unit = self._convert_to_display_unit()
        return f"{float(f'{number:.3g}'):g} {unit}"

    def format_exact(self) -> str:
        """Return text that `parse` converts to exactly this value."""
        number, unit = self._convert_to_display_unit()
        if float(f"{number:.15g}") * self.units[unit] == self:
            return f"{number:.15g}{unit}"
        base = next(unit for unit, factor in self.units.items() if factor == 1)
        return f"{float(self)!r}{base}"


class Rate(Quantity):
    """Bits per second."""

    units: ClassVar = {f"{prefix}bit/s": factor for prefix, factor in _DECIMAL_PREFIXES.items()}
    spellings: ClassVar = {
        prefix + unit + period: factor * bits
        for unit, bits in {"bit": 1, "bits": 1, "b": 1, "B": 8, "byte": 8, "bytes": 8}.items()
        for prefix, factor in (_DECIMAL_PREFIXES | {"K": 1e3} | _BINARY_PREFIXES).items()
        for period in ("/s", "/sec")
        if prefix + unit + period != "MB/sec"
    } | {
        prefix + unit: factor
        for unit in ("bit", "bits", "bps")
        for prefix, factor in _DECIMAL_PREFIXES.items()
    } | {
        f"{prefix[0]}Bytes/sec": 8 * factor  # iperf's byte rates are in powers of 1024
        for prefix, factor in _BINARY_PREFIXES.items()
    }  # fmt: skip
    ambiguous_pattern = r"(?i:([kmgtp]i?)?b(/s|/sec)?)|(?i:[kmgtp]?)Bps"

    @classmethod
    def parse(cls, value: object) -> Self:
        """Parse `value` as a rate, or as an InfiniBand speed such as `FDR` or `4xQDR` (its data rate)."""
        if not isinstance(value, str):
            return super().parse(value)
        if match := _RATE_WITH_SPEED.fullmatch(value.strip()):  # ibstatus: 56 Gb/sec (4X FDR)
            speed = _parse_speed(match["speed"])
            if speed and float(match["gbps"]) == speeds.get_nominal_gbps(speed):
                return cls(speeds.RATES_BPS[speed])
            raise InputError(
                f"the rate and the InfiniBand speed in {format_value(value)} do not match"
            )
        if speed := _parse_speed(value.strip()):
            return cls(speeds.RATES_BPS[speed])
        return super().parse(value)

    @classmethod
    def _describe_ambiguity(cls, unit: str) -> str:
        if unit == "MB/sec":
            return "2^20 bytes a second, as in perftest, or 10^6: write MiB/s or MB/s"
        prefix = unit.lower().partition("b")[0].capitalize()
        return f"bits or bytes: write {prefix}bit/s or {prefix}B/s"


def _parse_speed(text: str) -> str | None:
    """Return the key of `speeds.RATES_BPS` for `text`, or None if `text` is not a speed."""
    if not (match := _SPEED.fullmatch(text)):
        return None
    name, width = match["name"].upper(), match["width"] or match["trailing_width"]
    speed = f"{width}x{name}" if width else _SPEED_ALIASES.get(name, f"4x{name}")
    if speed not in speeds.RATES_BPS:
        raise InputError(
            f"unknown InfiniBand speed {format_value(text)}: expected one of"
            f" {', '.join(speeds.GBPS_AT_4X)}, optionally after a width of 1x, 2x, 4x, 8x or 12x"
        )
    return speed


class Size(Quantity):
    """Bytes."""

    units: ClassVar = {f"{prefix}B": factor for prefix, factor in _DECIMAL_PREFIXES.items()}
    spellings: ClassVar = {
        "": 1.0,
        "bytes": 1.0,
        "kilobytes": 1e3,
        "megabytes": 1e6,
        "gigabytes": 1e9,
    } | {f"{prefix}B": factor for prefix, factor in _BINARY_PREFIXES.items()}
    ambiguous_pattern = r"[KMGTP]i?b"

    @classmethod
    def parse(cls, value: object) -> Self:
        """Parse `value` as a size of at least one byte."""
        size = super().parse(value)
        # In locales with a period as the thousands separator, 256.000 is not 256.
        if size < 1 or (isinstance(value, str) and re.fullmatch(r"\d{1,3}\.\d{3}", value)):
            raise InputError(
                f"{format_value(value)} is not a whole number of bytes: add a unit, like MB"
            )
        return size


class Duration(Quantity):
    """Seconds."""

    units: ClassVar = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
    spellings: ClassVar = {
        spelling: factor
        for factor, spellings in {
            1e-9: ("ns", "nsec", "nanoseconds"),
            1e-6: ("\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s", "usec", "microseconds"),
            1e-3: ("msec", "millis", "milliseconds"),
            1.0: ("", "sec", "secs", "seconds"),
            60.0: ("minutes",),
            3600.0: ("hours",),
        }.items()
        for spelling in spellings
    }
    allows_zero = True


def format_count(count: float, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    suffix = "" if count == 1 else "s"
    return f"{count:,.0f} {noun}{suffix}"
