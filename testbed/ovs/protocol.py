"""The supervisor's requests to the controller, and the controller's replies.

Unless its docstring names another reply, a request gets a `SuccessReply` or an `ErrorReply`.
"""

from testbed.control.channel import Message


class StartApps(Message):
    """The first request. It succeeds once the controller listens for switches."""

    packed_setup: bytes


class AwaitSwitches(Message):
    """Succeeds once all switches are connected, and have applied the apps' responses to that."""


class InstallRules(Message):
    """Calls `install` of each app, and succeeds once the switches have applied its rules."""

    packed_setup: bytes


class PruneRules(Message):
    """Calls `prune` of each app, and succeeds once the switches have applied its deletions."""


class AdoptRules(Message):
    """Marks the routing rules that a previous controller installed for a setup as stale."""

    packed_setup: bytes


class ReadPortStatistics(Message):
    """The reply is a `PortStatisticsReply`."""


class PortStatisticsReply(Message):
    counts: dict[tuple[str, int], tuple[int, int, int]]
    """Sent bytes, sent packets and dropped packets, by switch and port number."""
