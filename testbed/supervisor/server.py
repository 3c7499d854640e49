"""The process that owns a testbed. It builds the network, then serves its owner's requests.

Nothing may be imported after `isolation.isolate`, whose mounts can hide the installation.
"""

import difflib  # noqa: F401 (`create_choice_error` imports it on first use)
import errno
import fcntl
import gc
import os
import resource
import selectors
import signal
import socket
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from testbed.control import address
from testbed.control import supervisor_protocol as protocol
from testbed.control.channel import Channel, ErrorReply, Message, SuccessReply
from testbed.control.launch import PARENT_CHANNEL_FD, fork_child, read_log
from testbed.control.messages import Setup, pack, unpack
from testbed.control.paths import PRIVATE_DIRECTORY
from testbed.control.scale import Scale
from testbed.errors import TestbedError
from testbed.kernel import syscalls
from testbed.kernel.namespaces import NodeNamespaces
from testbed.supervisor import adapters, commands, isolation
from testbed.supervisor.data_plane import LinuxPlane, PlaneFactory
from testbed.supervisor.engine.server import TransferEngine
from testbed.supervisor.network import EmulatedNetwork
from testbed.supervisor.private_directories import PrivateDirectories
from topologies.changes import TopologyChange
from topologies.errors import InputError
from topologies.model import Topology
from topologies.parsing.spec import convert
lazy from testbed.supervisor.ovs_plane import prepare_ovs_plane

REQUEST_TIMEOUT_S = 5
LOG_FD = 2


def main(name: str) -> NoReturn:
    """Build the testbed `name` as the launcher requests, and serve it until this process is killed."""
    gc.disable()  # nearly all that the build allocates stays in use
    parent_channel = Channel(socket.socket(fileno=PARENT_CHANNEL_FD))
    syscalls.close_descriptors_from(PARENT_CHANNEL_FD + 1)
    try:
        # Created in the machine's network namespace, where clients connect.
        listener, socket_address = socket.socket(socket.AF_UNIX), address.get_socket_address(name)
        resource.setrlimit(resource.RLIMIT_NOFILE, (commands.INITIAL_FILE_LIMITS[1],) * 2)
        request, _ = parent_channel.receive_message(protocol.BuildNetwork)
        setup = unpack(request.packed_setup, Setup)
        # This resolves the lazy import if the setup needs it, so it must precede `isolate`.
        plane_type = LinuxPlane if setup.switch == "linux" else prepare_ovs_plane(setup)
        isolation.isolate()
        _exit_on_close(parent_channel)
        _listen(listener, socket_address, name)
        supervisor = Supervisor(setup, plane_type)
        if request.detach:
            signal.signal(signal.SIGIO, signal.SIG_IGN)
        parent_channel.send_messages(SuccessReply())
    except EOFError:  # the launcher has failed before its request, and reports that itself
        os._exit(1)
    except Exception as error:
        with suppress(OSError):
            parent_channel.send_messages(_create_error_reply(error))
        os._exit(1)
    gc.freeze()
    gc.enable()
    supervisor.serve(listener)


def _exit_on_close(parent_channel: Channel) -> None:
    """Exit as soon as the launcher closes `parent_channel`, even during the build."""

    def exit_if_closed(*_: object) -> None:
        with suppress(BlockingIOError):
            with suppress(ConnectionError):
                parent_channel.socket.recv(1, socket.MSG_DONTWAIT)
            os._exit(0)

    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    signal.signal(signal.SIGIO, exit_if_closed)
    fcntl.fcntl(parent_channel, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(parent_channel, fcntl.F_SETFL, os.O_ASYNC)
    exit_if_closed()


def _listen(listener: socket.socket, socket_address: str, name: str) -> None:
    try:
        listener.bind(socket_address)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        raise TestbedError(
            f"a testbed named {name!r} is already running: stop it with `down`, or use --name"
        ) from None
    listener.listen(socket.SOMAXCONN)


def _create_error_reply(error: Exception) -> ErrorReply:
    """Describe `error` for the client, and log the traceback of an unexpected one."""
    if isinstance(error, InputError | TestbedError | OSError):
        return ErrorReply(text=str(error), is_input_error=isinstance(error, InputError))
    traceback.print_exception(error)
    return ErrorReply(text=f"internal error in the supervisor: {error!r}", is_input_error=False)


def _fork(run_child: Callable[[], object]) -> int:
    """Call `run_child` in a new process whose signals do not wake the supervisor. Return its PID."""

    def run_without_wakeup_fd() -> None:
        signal.set_wakeup_fd(-1)
        run_child()

    return fork_child(run_without_wakeup_fd)


class Supervisor:
    """Owns the network and the processes in its nodes, and serves one request at a time."""

    def __init__(self, setup: Setup, plane_type: PlaneFactory) -> None:
        self._setup = setup
        isolation.mount_hosts_file(setup.topology)
        namespaces = NodeNamespaces(f"{PRIVATE_DIRECTORY}/proc")
        self._network = EmulatedNetwork(namespaces, setup, plane_type)
        self._revision = 0
        self._private_directories = PrivateDirectories()
        self._selector = selectors.DefaultSelector()
        self._process_channels: dict[int, Channel] = {}
        """The channel to the owner of each spawned process, by process ID."""

    def serve(self, listener: socket.socket) -> NoReturn:
        """Accept requests on `listener`, and from inside the nodes."""
        inner_listener = socket.create_server(address.INNER_SOCKET, family=socket.AF_UNIX)
        for server in (listener, inner_listener):
            self._register(server, partial(self._accept, server))
        wakeup_reader, wakeup_writer = socket.socketpair(
            type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK
        )
        signal.set_wakeup_fd(wakeup_writer.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._register(wakeup_reader, partial(self._reap_children, wakeup_reader))
        while True:
            for key, _ in self._selector.select():
                if self._selector.get_map().get(key.fd) is key:
                    try:
                        key.data()
                    except Exception:  # one bad request must not terminate the testbed
                        traceback.print_exc()

    def _register(self, source: socket.socket | Channel, handler: Callable[[], None]) -> None:
        self._selector.register(source, selectors.EVENT_READ, handler)

    def _accept(self, server: socket.socket) -> None:
        with suppress(OSError):
            connection, _ = server.accept()
            _, is_same_user = address.get_peer_credentials(connection)
            if not is_same_user:
                connection.close()
                return
            connection.settimeout(REQUEST_TIMEOUT_S)
            channel = Channel(connection)
            self._register(channel, partial(self._serve_request, channel))

    def _serve_request(self, channel: Channel) -> None:
        self._selector.unregister(channel)
        request_fds: list[int] = []
        reply_fds: list[int] = []
        with suppress(EOFError, OSError):  # the client has disconnected
            try:
                request, request_fds = channel.receive_message(Message)
                if isinstance(request, protocol.SpawnProcess):
                    reply_fds.append(self._spawn_process(request, request_fds, channel))
                    reply: Message = SuccessReply()
                else:
                    reply = self._dispatch(request, channel)
            except EOFError:
                raise
            except Exception as error:
                reply = _create_error_reply(error)
            channel.send_messages(reply, fds=reply_fds)
        for fd in request_fds + reply_fds:
            os.close(fd)
        if channel not in self._process_channels.values():
            channel.close()

    def _dispatch(self, request: Message, channel: Channel) -> Message:
        """Execute `request`, which arrived on `channel`, and return its reply."""
        network, setup = self._network, self._setup
        match request:
            case protocol.GetSetup():
                return protocol.SetupReply(packed_setup=pack(setup))
            case protocol.GetRevision():
                return protocol.RevisionReply(revision=self._revision)
            case protocol.AddPrivateDirectories(node=node, mounts=mounts):
                self._private_directories.add_mounts(setup.topology.node(node).name, mounts)
            case protocol.SetTopology(packed_topology=topology, packed_scale=scale):
                self._change(unpack(topology, Topology), unpack(scale, Scale))
            case protocol.ApplyChange(change=change):
                self._change(convert(change, TopologyChange).apply_to(setup.topology), setup.scale)
                return protocol.SetupReply(packed_setup=pack(setup))
            case protocol.ReadCounters(thorough=thorough):
                return protocol.CountersReply(**network.read_counters(thorough)._asdict())
            case protocol.GetInitialCounters():
                return protocol.CountersReply(**network.initial_sample._asdict())
            case protocol.CheckHealth():
                network.plane.check_health()
            case protocol.ReadLog():
                return protocol.LogReply(text=read_log(LOG_FD))
            case protocol.ReadControllerLog():
                return protocol.LogReply(text=network.plane.read_controller_log())
            case protocol.RestartController():
                with network.namespaces.restore_on_exit():
                    network.plane.restart_controller()
            case protocol.OpenEngine():
                _fork(partial(self._run_engine, channel))
            case _:
                raise TypeError(f"unexpected request {request!r}")
        return SuccessReply()

    def _change(self, topology: Topology, scale: Scale) -> None:
        previous_topology = self._setup.topology
        setup = self._setup.with_changes(topology, scale)
        self._network.change(topology, scale)
        self._setup = setup
        self._revision += 1
        adapters.update_files(previous_topology, topology)

    def _run_engine(self, channel: Channel) -> None:
        for key in self._selector.get_map().values():
            os.close(key.fd)  # or their peers would not see the supervisor close them
        channel.socket.settimeout(None)
        with suppress(EOFError, ConnectionError):  # the owner has closed the channel
            TransferEngine(channel, self._network.plane.wiring).run()

    def _spawn_process(
        self, request: protocol.SpawnProcess, streams: list[int], channel: Channel
    ) -> int:
        """Start a process that belongs to the client on `channel`, and return its pidfd."""
        topology = self._network.topology
        namespace = self._network.namespaces[topology.node(request.node).name]
        commands.prepare_node(topology, request.node)
        mount_namespace = self._private_directories.acquire_namespace(request.node)
        pid = _fork(partial(commands.exec_in_node, request, namespace, mount_namespace, streams))
        self._process_channels[pid] = channel
        self._register(channel, partial(self._forward_signal, channel, pid))
        return syscalls.open_pidfd(pid)

    def _forward_signal(self, channel: Channel, pid: int) -> None:
        try:
            request, _ = channel.receive_message(protocol.SignalProcess)
            signal_number = request.signal_number
        except EOFError, OSError:
            signal_number = signal.SIGKILL
            self._close_process_channel(pid)
        with suppress(OSError):
            try:
                os.killpg(pid, signal_number)
            except ProcessLookupError:  # it has not created its process group yet
                os.kill(pid, signal_number)

    def _reap_children(self, wakeup_reader: socket.socket) -> None:
        wakeup_reader.recv(4096)
        with suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return
                if pid in self._process_channels:
                    message = protocol.ProcessExited(returncode=os.waitstatus_to_exitcode(status))
                    with suppress(OSError):
                        self._process_channels[pid].send_messages(message)
                    self._close_process_channel(pid)

    def _close_process_channel(self, pid: int) -> None:
        channel = self._process_channels.pop(pid)
        self._selector.unregister(channel)
        channel.close()
