"""Process 1 of a sandbox. When it exits, the kernel kills every process and deletes every device."""

import os
import select
import signal
import socket
from contextlib import suppress
from typing import NoReturn

from testbed.control.channel import Channel, ErrorReply, Message, SuccessReply
from testbed.errors import TestbedError
from testbed.kernel import syscalls
from testbed.kernel.devices import DeviceTable
from testbed.kernel.namespaces import NetworkNamespace, write_sysctl
from testbed.mininet_api.sandbox import open_vswitch, port_relay, programs, protocol
from testbed.mininet_api.sandbox.private_tmp import PrivateTmp
from testbed.ovs import daemons
from testbed.supervisor.isolation import isolate

IPV6_SYSCTLS = {"accept_dad": "0", "mldv2_unsolicited_report_interval": "10"}
"""A new device's multicasts then end before the switches start, and do not flood the controller."""
ROOT_IPV6_SYSCTLS = IPV6_SYSCTLS | {"addr_gen_mode": "1"}
"""The root namespace's devices are switch ports, which need no link-local address."""


def main(owner_pid: str) -> NoReturn:
    """Serve process `owner_pid` on standard input, in a sandbox that shares the machine's /tmp."""
    run_sandbox(0, int(owner_pid), has_private_tmp=False)


def run_sandbox(channel_fd: int, owner_pid: int, has_private_tmp: bool) -> NoReturn:
    """Create a sandbox, and serve `channel_fd` until it closes or process `owner_pid` exits."""
    os.dup2(channel_fd, 0)
    channel = Channel(socket.socket(fileno=0))
    try:
        os.setsid()
        syscalls.close_descriptors_from(3)
        null_fd = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null_fd, 1)
        os.dup2(null_fd, 2)
        owner_pidfd = syscalls.open_pidfd(owner_pid)
        server = _SandboxServer(has_private_tmp)
        channel.send_messages(protocol.SandboxStarted(), fds=[syscalls.open_pidfd(os.getpid())])
        while owner_pidfd not in select.select([0, owner_pidfd], [], [])[0]:
            server.serve_request(channel)
    except Exception as error:
        channel.send_messages(ErrorReply(text=str(error), is_input_error=False))
    finally:
        os._exit(0)


class _SandboxServer:
    def __init__(self, has_private_tmp: bool) -> None:
        self._relay_channel = port_relay.start_relay_launcher()
        isolate()
        os.unshare(os.CLONE_NEWUTS)
        syscalls.mount_sysfs()
        self._tmp = PrivateTmp() if has_private_tmp else None
        # The `dummy` datapath is the userspace one, without the tap devices that need `tun`.
        has_tun = os.access(daemons.TUN_DEVICE, os.R_OK | os.W_OK)
        self._datapath_type = "netdev" if has_tun else "dummy"
        programs.install_programs(self._datapath_type)
        self._root = NetworkNamespace("the sandbox")
        with self._root.create_socket(socket.SOCK_DGRAM) as ioctl_socket:
            DeviceTable(self._root.netlink, ioctl_socket).set_state("lo", True)
        self._daemons: list[daemons.OvsDaemon] = []
        for directory in (daemons.RUN_DIRECTORY, daemons.RUN_DIRECTORY.with_name("sshd")):
            directory.mkdir(0o755)

    def _start_open_vswitch(self) -> None:
        """Start the daemons unless they run."""
        if self._daemons:
            return
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        try:
            if missing := daemons.list_missing_requirements(in_kernel=True):
                raise TestbedError(f"OVSSwitch needs {missing[0]}")
            self._daemons, self._ovs_version = open_vswitch.start_daemons(
                self._root, self._datapath_type
            )
        finally:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the orphans

    def serve_request(self, channel: Channel) -> None:
        """Receive one request from `channel`, and reply."""
        request, _ = channel.receive_message(Message)
        try:
            if isinstance(request, protocol.CreateNamespace):
                self._send_namespace(channel, request.is_root)
            else:
                channel.send_messages(self._dispatch(request))
        except (OSError, TestbedError) as error:
            channel.send_messages(ErrorReply(text=str(error), is_input_error=False))

    def _dispatch(self, request: Message) -> Message:
        match request:
            case protocol.AwaitOpenVswitch():
                self._start_open_vswitch()
                for daemon in self._daemons:
                    daemon.check_running()
                return protocol.OpenVswitchStatus(
                    version=self._ovs_version, userspace_datapath_type=self._datapath_type
                )
            case protocol.ProbeLoopbackPort(ip=ip, port=port):
                return protocol.PortStatus(is_listening=port_relay.is_listening(ip, port))
            case protocol.RelayPort():
                with socket.socket() as listener:
                    self._relay_channel.send_messages(request, fds=[listener.fileno()])
                return self._relay_channel.receive_message(protocol.PortStatus)[0]
            case protocol.StopSandbox():
                assert os.getpid() == 1  # so the signal reaches this PID namespace only
                with suppress(ProcessLookupError):
                    os.kill(-1, signal.SIGKILL)
                directory = self._tmp.save_new_files() if self._tmp else ""
                return protocol.SandboxStopped(output_directory=directory)
        raise TypeError(f"unexpected request {request!r}")

    def _send_namespace(self, channel: Channel, is_root: bool) -> None:
        if not is_root:
            os.unshare(os.CLONE_NEWNET)
        try:
            for key, value in (ROOT_IPV6_SYSCTLS if is_root else IPV6_SYSCTLS).items():
                with suppress(FileNotFoundError):  # a kernel without IPv6
                    write_sysctl(f"/proc/sys/net/ipv6/conf/default/{key}", value)
            namespace = NetworkNamespace("a node")
            with (
                namespace.netlink.socket,
                namespace.create_socket(socket.SOCK_DGRAM) as ioctl_socket,
            ):
                fds = [namespace.fd, namespace.netlink.socket.fileno(), ioctl_socket.fileno()]
                channel.send_messages(SuccessReply(), fds=fds)
            os.close(namespace.fd)
        finally:
            self._root.enter()
