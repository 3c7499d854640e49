"""The owner's side of a sandbox: network namespaces and processes in it."""

import os
import resource
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from testbed.control.address import build_command_line
from testbed.control.channel import Message, SuccessReply
from testbed.control.paths import SYSTEM_PATH, TOOLS_DIRECTORY
from testbed.errors import TestbedError
from testbed.kernel.devices import DeviceTable
from testbed.kernel.netlink import Netlink
from testbed.mininet_api.sandbox import protocol
from testbed.mininet_api.sandbox.pipeline import REPLY_TIMEOUT_S, PendingReply, RequestPipeline
from testbed.polling import wait_until
lazy from testbed.mininet_api.sandbox.server import run_sandbox

NAMESPACE_FLAGS = (
    os.CLONE_NEWPID | os.CLONE_NEWNS | os.CLONE_NEWNET | os.CLONE_NEWIPC | os.CLONE_NEWUTS
)


class SandboxNamespace:
    """A network namespace, from the `reply` to `CreateNamespace`. Errors name it by `label`.

    Its first use waits for that reply, so the sandbox creates it while the owner goes on.
    """

    def __init__(self, label: str, reply: PendingReply) -> None:
        self._label, self._reply = label, reply

    @property
    def fd(self) -> int:
        """The descriptor of the namespace."""
        return self._reply.receive(SuccessReply)[1][0]

    @cached_property
    def devices(self) -> DeviceTable:
        """The namespace's devices."""
        _, (_, netlink_fd, ioctl_fd) = self._reply.receive(SuccessReply)
        return DeviceTable(Netlink(self._label, fd=netlink_fd), socket.socket(fileno=ioctl_fd))

    def close(self) -> None:
        """Release the namespace, unless its creation failed. Its last process's exit frees it."""
        with suppress(TestbedError):
            self.devices.close()
            os.close(self.fd)


class SandboxProcess(subprocess.Popen[Any]):
    """An `nsenter` that has forked into a sandbox. Signals go to its child, the actual program."""

    def get_program_pid(self) -> int | None:
        """Return the process ID of the program, or None if it has exited."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children")
        wait_until(lambda: self.poll() is not None or children.read_text(), REPLY_TIMEOUT_S, 0.001)
        return next(map(int, children.read_text().split()), None) if self.poll() is None else None

    def send_signal(self, sig: int) -> None:
        """Send the signal `sig` to the program."""
        if pid := self.get_program_pid():
            with suppress(ProcessLookupError):
                os.kill(pid, sig)


class Sandbox:
    """Private PID, mount and network namespaces with Open vSwitch. They end with their creator.

    With `for_script`, /tmp is private too, the caller must have one thread, and only `enter` waits
    for the start.
    """

    def __init__(self, for_script: bool = False) -> None:
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))  # 5 for each node
        self.is_entered = False
        owner_socket, server_socket = socket.socketpair()
        self._pipeline = RequestPipeline(owner_socket)
        self._start_reply = self._pipeline.send_request(None)
        self._ovs_reply = self._pipeline.send_request(protocol.AwaitOpenVswitch())
        owner_pid = os.getpid()
        with server_socket:
            if not for_script:
                argv = build_command_line("_sandbox", str(owner_pid))
                subprocess.run(argv, stdin=server_socket.fileno(), check=False)
            elif launcher_pid := os.fork():
                self._launcher_pid = launcher_pid
            else:
                run_sandbox(server_socket.fileno(), owner_pid, has_private_tmp=True)
        if not for_script:
            self._start_reply.receive(protocol.SandboxStarted)

    @property
    def _pidfd(self) -> int:
        return self._start_reply.receive(protocol.SandboxStarted)[1][0]

    @cached_property
    def _init_pid(self) -> int:
        return read_pids(Path(f"/proc/self/fdinfo/{self._pidfd}"))[0]

    @cached_property
    def root(self) -> SandboxNamespace:
        """The network namespace that stands in for the machine's."""
        return self.create_namespace("the root namespace", is_root=True)

    def wait_for_open_vswitch(self) -> protocol.OpenVswitchStatus:
        """Wait for the start of the daemons, and return their properties."""
        return self._ovs_reply.receive(protocol.OpenVswitchStatus)[0]

    def check_open_vswitch(self) -> None:
        """Raise if a daemon has exited."""
        self.send_request(protocol.AwaitOpenVswitch(), protocol.OpenVswitchStatus)

    def enter(self) -> None:
        """Move the caller into the sandbox. Only its later children are in the PID namespace."""
        os.waitpid(self._launcher_pid, 0)
        working_directory = Path.cwd()
        os.setns(self._pidfd, NAMESPACE_FLAGS | (os.CLONE_NEWUSER if os.geteuid() else 0))
        os.chdir(working_directory)
        environment = build_environment(os.environ)
        os.environ.clear()
        os.environ.update(environment)
        self.is_entered = True

    def create_namespace(self, label: str, is_root: bool = False) -> SandboxNamespace:
        """Return a new network namespace named `label`, or with `is_root` the root one."""
        request = protocol.CreateNamespace(is_root=is_root)
        return SandboxNamespace(label, self._pipeline.send_request(request))

    def start_process(
        self,
        argv: Sequence[str] | str,
        namespace: SandboxNamespace | None = None,
        target_pid: int | None = None,
        **options: Any,
    ) -> subprocess.Popen[Any]:
        """Start `argv` with `Popen`'s `options`, in the root network namespace or in `namespace`.

        With `target_pid`, it runs in the network and mount namespaces of that process.
        """
        if self.is_entered and not (namespace or target_pid):
            return subprocess.Popen(argv, **options)
        arguments = [argv] if isinstance(argv, str) else list(argv)
        if options.pop("shell", False):
            arguments = ["/bin/sh", "-c", *arguments]
        network = f"--net=/proc/{os.getpid()}/fd/{namespace.fd}" if namespace else "--net"
        init_pid = 1 if self.is_entered else self._init_pid
        nsenter = ["nsenter", f"--target={target_pid or init_pid}", network, "--mount"]
        if not self.is_entered:
            nsenter += ["--pid", "--ipc", "--uts"]
            if os.geteuid():
                nsenter += ["--user", "--preserve-credentials"]
        directory = Path(options.pop("cwd", None) or ".").absolute()
        options["env"] = build_environment(options.get("env") or os.environ)
        process_class = subprocess.Popen if self.is_entered else SandboxProcess
        return process_class([*nsenter, "env", "-C", directory, "--", *arguments], **options)

    def send_request[R: Message](self, request: Message, reply_type: type[R]) -> R:
        """Send `request` to process 1, and return its reply of type `reply_type`."""
        return self._pipeline.send_request(request).receive(reply_type)[0]

    def close(self) -> str:
        """Kill every process. Return the directory with the new files of a private /tmp, if any."""
        try:
            reply = self.send_request(protocol.StopSandbox(), Message)
            while not isinstance(reply, protocol.SandboxStopped):  # a killed script's last replies
                reply, _ = self._pipeline.send_request(None).receive(Message)
            return reply.output_directory
        finally:
            if "root" in vars(self):
                self.root.close()
            self._pipeline.close()
            os.close(self._pidfd)


def build_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Return `environment` with the sandbox's programs on PATH, and no other Open vSwitch."""
    directories = [str(TOOLS_DIRECTORY), *environment.get("PATH", os.defpath).split(":")]
    path = ":".join(dict.fromkeys([*directories, *SYSTEM_PATH.split(":")]))
    return {k: v for k, v in environment.items() if not k.startswith("OVS_")} | {"PATH": path}


def read_pids(status_path: Path) -> list[int]:
    """Return the `NSpid` line of `status_path`: a process's IDs, outermost PID namespace first."""
    return [int(pid) for pid in status_path.read_text().split("NSpid:")[1].split("\n")[0].split()]


_current_sandbox: Sandbox | None = None


def get_sandbox(for_script: bool = False) -> Sandbox:
    """Return this process's sandbox. If there is none, start one with `for_script`."""
    global _current_sandbox
    _current_sandbox = _current_sandbox or Sandbox(for_script)
    return _current_sandbox


def is_sandbox_closable() -> bool:
    """Return whether this process has a sandbox, and is outside it."""
    return _current_sandbox is not None and not _current_sandbox.is_entered


def close_sandbox() -> None:
    """Close this process's sandbox. `get_sandbox` then starts a new one."""
    global _current_sandbox
    sandbox, _current_sandbox = get_sandbox(), None
    sandbox.close()
