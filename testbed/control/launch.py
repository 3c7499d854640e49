"""Start a supervisor process, and have it build a testbed."""

import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Self

from testbed.control import address
from testbed.control.channel import Channel, SuccessReply
from testbed.errors import TestbedError
from testbed.kernel import syscalls
lazy from testbed.control.machine import check_resources
lazy from testbed.control.messages import Setup, pack
lazy from testbed.control.supervisor_protocol import BuildNetwork

PARENT_CHANNEL_FD = 3
"""The supervisor's descriptor of its channel to the launcher. It follows the standard streams."""
MAX_LOG_BYTES = 2**18


class Launcher:
    """Starts the supervisor of testbed `name`, which exits with the block unless it is detached.

    Create it early: the supervisor then imports its modules while the caller reads the topology.
    With `run_supervisor`, a fork calls that with `name`, which saves the start of an interpreter.
    The caller must then have no threads, and must have run none of a user's code.
    """

    def __init__(self, name: str, run_supervisor: Callable[[str], object] | None = None) -> None:
        address.get_socket_address(name)  # rejects an invalid name
        self._name = name
        parent_socket, child_socket = socket.socketpair()
        self._channel = Channel(parent_socket)
        # The supervisor must not inherit the caller's streams, or a pipe from `up` would stay open.
        self._log_fd = syscalls.create_memfd("testbed-log")
        with child_socket, open(os.devnull, "rb", buffering=0) as null:  # noqa: PTH123
            fds = [null.fileno(), self._log_fd, self._log_fd, child_socket.fileno()]
            self._child_pid = (
                fork_child(partial(_run_with_descriptors, partial(run_supervisor, name), fds))
                if run_supervisor
                else _spawn(address.build_command_line("_supervise", name), fds)
            )

    def build(self, setup: Setup, detach: bool = False) -> None:
        """Build the network of `setup`. With `detach`, the testbed outlives this launcher."""
        check_resources(setup.topology)
        try:
            with suppress(ConnectionError):  # if the supervisor has failed, its reply is queued
                self._channel.send_messages(BuildNetwork(packed_setup=pack(setup), detach=detach))
            self._channel.receive_message(SuccessReply)
        except EOFError:
            raise TestbedError(f"the testbed {self._name!r} exited during start-up") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """Close the channel. Add the supervisor's log to a `TestbedError` that ends the block."""
        self._channel.close()
        os.waitpid(self._child_pid, 0)
        if isinstance(error, TestbedError) and (log := read_log(self._log_fd)):
            error.add_note(f"The supervisor's log:\n{log}")
        os.close(self._log_fd)


def _spawn(argv: list[str], fds: list[int]) -> int:
    """Start `argv` in a new process group, with `fds` as descriptors 0 to 3. Return its PID."""
    actions = [(os.POSIX_SPAWN_DUP2, fd, target_fd) for target_fd, fd in enumerate(fds)]
    return os.posix_spawn(argv[0], argv, os.environ, file_actions=actions, setpgroup=0)


def _run_with_descriptors(run_child: Callable[[], object], fds: list[int]) -> None:
    """Set this process up with `fds` as `_spawn` does, and call `run_child`."""
    os.setpgid(0, 0)
    for target_fd, fd in enumerate(fds):
        os.dup2(fd, target_fd)
    run_child()


def fork_child(run_child: Callable[[], object]) -> int:
    """Call `run_child` in a new process, and return its process ID."""
    if pid := os.fork():
        return pid
    try:
        run_child()
        os._exit(0)
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(1)


def read_log(fd: int) -> str:
    """Return the end of the log file `fd`, which the supervisor and its engines write."""
    offset = max(0, os.fstat(fd).st_size - MAX_LOG_BYTES)
    return os.pread(fd, MAX_LOG_BYTES, offset).decode(errors="replace").rstrip()
