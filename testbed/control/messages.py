"""The structured values that messages carry, and their serialization."""

from typing import NamedTuple

import msgspec

from testbed.control.scale import Scale
from topologies.errors import InputError
from topologies.model import Topology


class RemoteController(msgspec.Struct, frozen=True):
    """The address of an OpenFlow controller on the machine's loopback."""

    ip: str
    port: int


class Setup(msgspec.Struct, frozen=True):
    """Everything that defines a testbed."""

    topology: Topology
    scale: Scale
    switch: str = "linux"
    app: str | None = None
    """The file or module of an os-ken app that runs in addition to the routing app."""
    controller: str | RemoteController | None = None
    """What replaces the routing app: the file or module of an os-ken app, or a remote controller."""

    def with_changes(self, topology: Topology, scale: Scale) -> Setup:
        """Return a copy with `topology` and `scale`. Raise if a running testbed cannot apply them."""
        if topology.hardware != self.topology.hardware:
            raise InputError(
                f"cannot change the nodes, cables, MTU or routing mode of {self.topology.name}"
                " while it is running"
            )
        scale.check(topology)
        return msgspec.structs.replace(self, topology=topology, scale=scale)


class CounterSample(NamedTuple):
    """The counters of all ports at one wall-clock time."""

    wall_s: float
    counts: bytes
    """64-bit integers: `testbed.control.counters.FIELDS` for each of the topology's ports. A counter
    that the switch lacks is `MISSING`."""
    switching_cpu_s: float


def pack(value: object) -> bytes:
    """Serialize `value` as MessagePack."""
    return msgspec.msgpack.encode(value)


def unpack[T](data: bytes, value_type: type[T]) -> T:
    """Deserialize the MessagePack `data` as a `value_type`."""
    return msgspec.msgpack.decode(data, type=value_type)
