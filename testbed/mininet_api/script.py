"""Run an unmodified Mininet script as a child process inside a sandbox."""

import fcntl
import gc
import os
import runpy
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn
lazy import traceback

from testbed.control.channel import Channel
from testbed.errors import TestbedError
from testbed.kernel import syscalls
from testbed.mininet_api.sandbox.client import get_sandbox
from testbed.polling import wait_readable

FORWARDED_SIGNALS = {
    signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2,
}  # fmt: skip
_AWAITED_SIGNALS = FORWARDED_SIGNALS | {signal.SIGIO}
_SENT_BY_KERNEL = 0x80


def run_script(path: str, arguments: Sequence[str]) -> tuple[int, str]:
    """Run the script `path` with `arguments`, and then kill all that it has started.

    Return its exit status, and the directory with the files that it left in /tmp, if any. The
    caller stays in the sandbox's namespaces, and should exit.
    """
    gc.disable()
    sandbox = get_sandbox(for_script=True)
    import_module("testbed.mininet_api.standalone")
    sandbox.enter()
    sandbox.root.devices  # noqa: B018  (its reply follows the start of Open vSwitch)
    gc.freeze()  # or each process would traverse the imported modules at its exit
    gc.enable()
    parent_socket, child_socket = socket.socketpair()
    signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED_SIGNALS)
    if not (pid := os.fork()):
        parent_socket.close()
        _fork_script(Channel(child_socket))
        signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
        _execute_script(path, arguments)
    child_socket.close()
    os.waitpid(pid, 0)
    status = _wait_for_script(Channel(parent_socket))
    return 128 - status if status < 0 else status, sandbox.close()


def _fork_script(channel: Channel) -> None:
    """Return in a new process, whose parent sends its pidfd and then its status to `channel`.

    The sandbox's process 1 adopts that parent. With a parent outside, the sandbox could not end
    after a SIGKILL until the machine's process 1 had reaped the script, which some never do.
    """
    if os.fork():
        os._exit(0)
    if not (pid := os.fork()):
        channel.close()
        return
    try:
        channel.send(None, [syscalls.open_pidfd(pid)])
        channel.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def _wait_for_script(channel: Channel) -> int:
    """Forward signals to the script, until its exit status arrives on `channel`."""
    fcntl.fcntl(channel, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(channel, fcntl.F_SETFL, os.O_ASYNC)
    try:
        _, (pidfd,) = channel.receive()
        while not wait_readable(channel.fileno(), 0):
            received = signal.sigwaitinfo(_AWAITED_SIGNALS)
            # The terminal sends Ctrl-C to the script too.
            if received.si_signo in FORWARDED_SIGNALS and received.si_code != _SENT_BY_KERNEL:
                with suppress(ProcessLookupError):
                    syscalls.send_pidfd_signal(pidfd, received.si_signo)
        return int(channel.receive()[0])
    except EOFError:
        raise TestbedError("the sandbox was killed while the script ran") from None


def _execute_script(path: str, arguments: Sequence[str]) -> NoReturn:
    """Run `path` as `python` would, but print a `TestbedError` without a traceback."""
    sys.argv = [path, *arguments]
    sys.path.insert(0, str(Path(path).resolve().parent))
    try:
        runpy.run_path(path, run_name="__main__")
    except KeyboardInterrupt, SystemExit:
        raise
    except TestbedError as error:
        sys.exit(f"testbed: {error}")
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != path:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)
    sys.exit(0)
