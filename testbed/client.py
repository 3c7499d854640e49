"""The client through which commands, the runner and the Python API reach a running testbed."""

import os
import signal
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
lazy from pathlib import Path
lazy from typing import Any

from testbed.control import address
from testbed.control import supervisor_protocol as protocol
from testbed.control.channel import Channel, Message, SuccessReply
from testbed.errors import TestbedError
lazy from testbed.control.counters import CounterRow, build_counter_rows
lazy from testbed.control.launch import Launcher
lazy from testbed.control.messages import CounterSample, Setup, pack, unpack
lazy from testbed.control.scale import Scale
lazy from testbed.kernel import syscalls
lazy from testbed.polling import wait_readable
lazy from topologies.changes import TopologyChange
lazy from topologies.errors import InputError, format_value
lazy from topologies.model import Topology
lazy from topologies.parsing.spec import to_builtins
lazy from topologies.summary import build_node_rows

REPLY_TIMEOUT_S = 300
EXIT_TIMEOUT_S = 60

type PrivateDirectory = str | Path | tuple[str | Path, str | Path]
"""The mount point of a tmpfs, or a mount point and the directory to bind there.

In the second path, `%(name)s` stands for the node's name, as in Mininet's `privateDirs`.
"""


class NotRunningError(TestbedError):
    """The testbed does not exist, or it exited during a request."""


class Client:
    """A client of the testbed `name`, or of the one at the socket `path`.

    Each request opens a new connection, so threads may share a client.
    """

    def __init__(self, name: str = address.DEFAULT_NAME, path: str | None = None) -> None:
        self.name = name
        self._address = path or address.get_socket_address(name)

    def get_setup(self) -> Setup:
        """Return the testbed's current setup."""
        reply = self._send_request(protocol.GetSetup(), protocol.SetupReply)
        return unpack(reply.packed_setup, Setup)

    def get_revision(self) -> int:
        """Return the number of changes to the topology since `up`."""
        return self._send_request(protocol.GetRevision(), protocol.RevisionReply).revision

    def change(self, topology: Topology, scale: Scale) -> None:
        """Reconfigure the network to `topology` at `scale`."""
        request = protocol.SetTopology(packed_topology=pack(topology), packed_scale=pack(scale))
        self._send_request(request, SuccessReply)

    def apply_change(self, change: TopologyChange) -> Topology:
        """Apply `change` atomically, and return the topology from just before it."""
        request = protocol.ApplyChange(change=to_builtins(change))
        return unpack(self._send_request(request, protocol.SetupReply).packed_setup, Setup).topology

    def read_counters(self, thorough: bool = True) -> CounterSample:
        """Sample all port counters. Unless `thorough`, drops at a device may be out of date."""
        reply = self._send_request(protocol.ReadCounters(thorough=thorough), protocol.CountersReply)
        return CounterSample(reply.wall_s, reply.counts, reply.switching_cpu_s)

    def read_counter_rows(self) -> list[CounterRow]:
        """Return a row of counters for each port, counted since `up`."""
        topology = self.get_setup().topology
        initial = self._send_request(protocol.GetInitialCounters(), protocol.CountersReply)
        return build_counter_rows(topology, self.read_counters().counts, initial.counts)

    def check_health(self) -> None:
        """Raise `TestbedError` if the testbed or a part of its data plane has exited."""
        self._send_request(protocol.CheckHealth(), SuccessReply)

    def read_log(self) -> str:
        """Return the log of the supervisor and the transfer engines."""
        return self._send_request(protocol.ReadLog(), protocol.LogReply).text

    def read_controller_log(self) -> str:
        """Return the OpenFlow controller's output."""
        return self._send_request(protocol.ReadControllerLog(), protocol.LogReply).text

    def restart_controller(self) -> None:
        """Restart the OpenFlow controller, and return when all switches have its rules."""
        self._send_request(protocol.RestartController(), SuccessReply)

    def open_engines(self, count: int) -> list[Channel]:
        """Start `count` transfer engines. Each exits when its channel is closed."""
        return [self._open_channel(protocol.OpenEngine(), SuccessReply)[0] for _ in range(count)]

    def add_private_directories(self, node: str, directories: Sequence[PrivateDirectory]) -> None:
        """Mount `directories` for all processes of `node`, which must not have run any yet."""
        if not isinstance(directories, list | tuple):
            raise InputError(f"private directories must be a list, not {format_value(directories)}")
        if mounts := [_parse_private_directory(directory, node) for directory in directories]:
            self._send_request(
                protocol.AddPrivateDirectories(node=node, mounts=mounts), SuccessReply
            )

    def spawn(
        self,
        node: str,
        argv: Sequence[str],
        streams: Sequence[int],
        env: Mapping[str, str] | None = None,
    ) -> NodeProcess:
        """Start `argv` in `node`, in the caller's working directory.

        `streams` are the descriptors of its three standard streams. `env` defaults to the caller's.
        """
        if isinstance(argv, str) or not argv or not all(isinstance(word, str) for word in argv):
            raise InputError(f"a command must be a non-empty list of strings, not {argv!r}")
        working_directory = "/"
        with suppress(FileNotFoundError):
            working_directory = os.getcwd()  # noqa: PTH109
        request = protocol.SpawnProcess(
            node=node,
            argv=list(argv),
            env=dict(os.environ if env is None else env),
            working_directory=working_directory,
        )
        channel, _, (pidfd,) = self._open_channel(request, SuccessReply, streams)
        return NodeProcess(channel, pidfd)

    def stop(self) -> None:
        """Kill the testbed and all its processes. This needs no reply, so it works on a hung one."""
        with closing(self._connect()) as channel, suppress(ProcessLookupError):
            pid, _ = address.get_peer_credentials(channel.socket)
            if not pid:
                raise TestbedError(f"the testbed {self.name!r} was started outside this container")
            with open(syscalls.open_pidfd(pid), "rb", buffering=0) as pidfd:  # noqa: PTH123
                syscalls.send_pidfd_signal(pidfd.fileno(), signal.SIGKILL)
                if not wait_readable(pidfd.fileno(), EXIT_TIMEOUT_S):
                    raise TestbedError(
                        f"the testbed {self.name!r} did not exit within {EXIT_TIMEOUT_S} s"
                    )

    def _send_request[R: Message](self, request: Message, reply_type: type[R]) -> R:
        channel, reply, _ = self._open_channel(request, reply_type)
        channel.close()
        return reply

    def _open_channel[R: Message](
        self, request: Message, reply_type: type[R], fds: Sequence[int] = ()
    ) -> tuple[Channel, R, list[int]]:
        """Send `request` with `fds`. Return the open channel, the reply and its descriptors."""
        channel = self._connect()
        try:
            channel.send_messages(request, fds=fds)
            reply, received_fds = channel.receive_message(reply_type)
        except BaseException as error:
            channel.close()
            if isinstance(error, EOFError | ConnectionError):
                raise NotRunningError(f"the testbed {self.name!r} has ended") from None
            if isinstance(error, TimeoutError):
                raise TestbedError(
                    f"the testbed {self.name!r} did not reply within {REPLY_TIMEOUT_S} s"
                ) from None
            raise
        channel.socket.settimeout(None)
        return channel, reply, received_fds

    def _connect(self) -> Channel:
        connection = socket.socket(socket.AF_UNIX)
        if connection.connect_ex(self._address):
            connection.close()
            raise NotRunningError(f"no testbed named {self.name!r} is running{self._format_hint()}")
        _, is_same_user = address.get_peer_credentials(connection)
        if not is_same_user:
            connection.close()
            raise TestbedError(f"another user holds the name {self.name!r}: choose another --name")
        connection.settimeout(REPLY_TIMEOUT_S)
        return Channel(connection)

    def _format_hint(self) -> str:
        """Return a message suffix that names the testbeds that the user may have meant."""
        testbeds = address.list_running_testbeds()
        if names := [name for uid, name in testbeds if uid == os.geteuid()]:
            return f"; yours are: {', '.join(names)} (use --name)"
        if os.geteuid() and (0, self.name) in testbeds:
            return " as this user; root has one, so use sudo"
        return ""


def _parse_private_directory(directory: object, node: str) -> tuple[str, str | None]:
    """Return the absolute mount point of `directory` in `node`, and its source or None."""
    match directory:
        case str() | Path() if directory:
            return str(Path(directory).absolute()), None
        case (str() | Path() as target, str() | Path() as source) if target and source:
            source = Path(str(source).replace("%(name)s", node))
            return str(Path(target).absolute()), str(source.absolute())
    raise InputError(
        f"a private directory must be a path, or a pair of mount point and source, not {directory!r}"
    )


def build_status(name: str, setup: Setup) -> dict[str, Any]:
    """Return what `status --json` prints for the testbed `name`, which runs `setup`."""
    topology = setup.topology
    down_cables = [[link.a, link.b] for link in topology.links if not link.up]
    down_vm_links = [[node.name, node.host] for node in topology.nodes if not node.connected]
    return {
        "name": name,
        "topology": topology.name,
        "switch": setup.switch,
        "scale": setup.scale.rate,
        "links_down": down_cables + down_vm_links,
        "nodes": build_node_rows(topology),
    }


class NodeProcess:
    """A process in a node. The supervisor kills it when `channel` is closed."""

    def __init__(self, channel: Channel, pidfd: int) -> None:
        self.channel = channel
        self.returncode: int | None = None
        with open(f"/proc/self/fdinfo/{pidfd}") as fdinfo:  # noqa: PTH123
            self.pid = next(int(line.split()[1]) for line in fdinfo if line.startswith("Pid:"))
        os.close(pidfd)

    def send_signal(self, signal_number: int) -> None:
        """Send `signal_number` to the process group."""
        with suppress(OSError):
            self.channel.send_messages(protocol.SignalProcess(signal_number=int(signal_number)))

    def poll(self, timeout_s: float = 0) -> int | None:
        """Return as `wait` does, or None if the process still runs after `timeout_s`."""
        if self.returncode is None and wait_readable(self.channel.fileno(), timeout_s):
            self.wait()
        return self.returncode

    def wait(self) -> int:
        """Wait for the exit, and return the exit status or the negated signal number."""
        if self.returncode is None:
            try:
                message, _ = self.channel.receive_message(protocol.ProcessExited)
                self.returncode = message.returncode
            except EOFError:  # the testbed has exited
                self.returncode = -signal.SIGKILL
            self.channel.close()
        return self.returncode


@contextmanager
def start_testbed(setup: Setup, name: str | None = None) -> Iterator[Client]:
    """Run a testbed of `setup` until the block or this process exits. `name` defaults to a new one."""
    client = Client(name or f"run-{os.getpid()}-{os.urandom(3).hex()}")
    with Launcher(client.name) as launcher:
        launcher.build(setup)
        try:
            yield client
        finally:
            with suppress(NotRunningError):
                client.stop()
