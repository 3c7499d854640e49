"""The messages between a sandbox's owner and its process 1."""

from testbed.control.channel import Message


class SandboxStarted(Message):
    """The first message. It carries a pidfd of process 1."""


class CreateNamespace(Message):
    """The reply carries a network namespace, and a netlink socket and an IPv4 socket in it."""

    is_root: bool
    """Return the sandbox's root namespace instead of a new one."""


class AwaitOpenVswitch(Message):
    """Start the daemons unless they have been started, and check that they run."""


class OpenVswitchStatus(Message):
    version: str
    userspace_datapath_type: str
    """The datapath type that needs no kernel module."""


class ProbeLoopbackPort(Message):
    """Probe a TCP port of the sandbox's root namespace."""

    ip: str
    port: int


class RelayPort(Message):
    """Relay a port to the machine's loopback, now or as soon as a server listens there."""

    ip: str
    port: int
    keeps_trying: bool


class PortStatus(Message):
    is_listening: bool


class StopSandbox(Message):
    """Kill all other processes."""


class SandboxStopped(Message):
    output_directory: str
    """Where the new files of a private /tmp were saved. Empty if there were none."""
