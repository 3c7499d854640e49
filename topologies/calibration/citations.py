"""The origin of a model's input values, as data."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec import Struct

Status = Literal["measured", "published", "assumed"]


class Basis(NamedTuple):
    """Whether a value is measured, published or assumed, and where it comes from."""

    status: Status
    source: str


USER_ASSUMPTION = Basis("assumed", "set in the experiment or its topology")
DEFAULT_ASSUMPTION = Basis("assumed", "the default")


class Input(NamedTuple):
    """One input value of a run."""

    name: str
    value: str
    basis: Basis


class Citation(Struct, frozen=True):
    """The basis of the topology key `key`. It holds only while the key has `value`."""

    key: str
    value: float
    basis: Basis


@dataclass(frozen=True)
class Provenance:
    """The citations of a topology. They have no effect on its equality."""

    citations: tuple[Citation, ...] = field(default=(), compare=False)

    def find_basis(self, key: str, value: float) -> Basis | None:
        """Return the basis of `value` for `key`, or None if no citation covers it."""
        matches = (item.basis for item in self.citations if (item.key, item.value) == (key, value))
        return next(matches, None)

    def remove_key(self, key: str) -> Provenance:
        """Return a copy without the citations of `key`."""
        return Provenance(tuple(item for item in self.citations if item.key != key))
