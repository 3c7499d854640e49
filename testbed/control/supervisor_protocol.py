"""The requests that the supervisor serves, and its replies.

A field named `packed_*` comes from `testbed.control.messages.pack`. Unless its docstring names
another reply, a request gets a `SuccessReply` or an `ErrorReply`.
"""

from testbed.control.channel import Message


class BuildNetwork(Message):
    """The launcher's only request. With `detach`, the testbed outlives the launcher."""

    packed_setup: bytes
    detach: bool


class GetSetup(Message):
    """The reply is a `SetupReply`."""


class SetupReply(Message):
    packed_setup: bytes


class GetRevision(Message):
    """The reply is a `RevisionReply`. It is much cheaper than `GetSetup`."""


class RevisionReply(Message):
    revision: int
    """The number of changes to the topology since `up`."""


class SetTopology(Message):
    packed_topology: bytes
    packed_scale: bytes


class ApplyChange(Message):
    """The reply is a `SetupReply` with the setup from before the change."""

    change: object
    """A `TopologyChange` as built-in types."""


class ReadCounters(Message):
    """The reply is a `CountersReply`."""

    thorough: bool


class GetInitialCounters(Message):
    """The reply is a `CountersReply` with the sample taken at the end of `up`."""


class CountersReply(Message):
    """The fields of a `CounterSample`."""

    wall_s: float
    counts: bytes
    switching_cpu_s: float


class CheckHealth(Message):
    """Fails if a daemon of the data plane has exited."""


class ReadLog(Message):
    """The reply is a `LogReply`."""


class ReadControllerLog(Message):
    """The reply is a `LogReply`."""


class LogReply(Message):
    text: str


class RestartController(Message):
    """Succeeds once all switches have the new controller's rules."""


class OpenEngine(Message):
    """After the reply, the connection belongs to a new transfer engine."""


class AddPrivateDirectories(Message):
    """Fails if `node` has already run a process, which would not see the directories."""

    node: str
    mounts: list[tuple[str, str | None]]
    """Each absolute mount point, with the directory to bind there, or None for a tmpfs."""


class SpawnProcess(Message):
    """Carries the descriptors of the three standard streams. The reply carries a pidfd.

    The connection then stays open for `SignalProcess` and `ProcessExited`. Closing it kills the
    process.
    """

    node: str
    argv: list[str]
    env: dict[str, str]
    working_directory: str


class SignalProcess(Message):
    """Has no reply."""

    signal_number: int


class ProcessExited(Message):
    returncode: int
