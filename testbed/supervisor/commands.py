"""Execute a user's program inside a node."""

import fcntl
import os
import resource
import signal
import socket
import termios
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from testbed.control.paths import SYSTEM_PATH, TOOLS_DIRECTORY
from testbed.control.supervisor_protocol import SpawnProcess
from testbed.kernel import seccomp, syscalls
from testbed.kernel.namespaces import NetworkNamespace
from testbed.supervisor import adapters, tool_launchers
from testbed.supervisor.private_directories import MountNamespace
from topologies.model import Topology

INITIAL_FILE_LIMITS = resource.getrlimit(resource.RLIMIT_NOFILE)
"""The limits on open files from before the supervisor raised its soft limit."""
EXIT_NOT_FOUND, EXIT_CANNOT_EXECUTE = 127, 126


def prepare_node(topology: Topology, node: str) -> None:
    """Create the tool launchers and the adapter files of `node` in `topology`, unless they exist."""
    if not TOOLS_DIRECTORY.exists():
        tool_launchers.install_launchers(TOOLS_DIRECTORY)
    adapters.create_files(topology, node)


def exec_in_node(
    request: SpawnProcess,
    namespace: NetworkNamespace,
    mount_namespace: MountNamespace | None,
    streams: list[int],
) -> NoReturn:
    """Replace this forked process with the program of `request`, in `namespace`, on `streams`.

    `mount_namespace` has the node's private directories, if there are any.
    """
    node, program = request.node, request.argv[0]
    try:
        os.setsid()
        for target_fd, fd in enumerate(streams):
            os.dup2(fd, target_fd)
        with suppress(OSError):  # not a terminal, or another session's
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        if mount_namespace:
            mount_namespace.enter()
        _enter_node(node, namespace)
        syscalls.close_descriptors_from(3)
        resource.setrlimit(resource.RLIMIT_NOFILE, INITIAL_FILE_LIMITS)
        for signal_number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(signal_number, signal.SIG_DFL)
        if Path(program).name == "tcpdump" and Path("/proc/self/setgroups").read_text() == "deny\n":
            seccomp.skip_credential_changes()
        is_hidden = mount_namespace and not Path(request.working_directory).exists()
        os.chdir("/" if is_hidden else request.working_directory)
        path = f"{TOOLS_DIRECTORY}:{request.env.get('PATH', os.defpath)}:{SYSTEM_PATH}"
        os.execvpe(program, request.argv, request.env | {"PATH": path, "HOSTNAME": node})
    except (OSError, ValueError, TypeError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        with suppress(OSError):
            os.write(2, os.fsencode(f"testbed: cannot run {program!r} in {node}: {reason}\n"))
        os._exit(EXIT_NOT_FOUND if isinstance(error, FileNotFoundError) else EXIT_CANNOT_EXECUTE)


def _enter_node(node: str, namespace: NetworkNamespace) -> None:
    namespace.enter()
    os.unshare(os.CLONE_NEWUTS | os.CLONE_NEWNS)
    socket.sethostname(node)
    syscalls.mount_sysfs()
    adapters.mount_files(node)
