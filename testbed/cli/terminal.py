"""A pseudo-terminal for an interactive command in a node.

The user's terminal belongs to their shell's session, so job control and /dev/tty would not work on
it. The command gets a new pseudo-terminal, and this process copies data between the two.
"""

import os
import select
import signal
import termios
import tty
from collections.abc import Callable
from contextlib import suppress

from testbed.client import NodeProcess

STDIN, STDOUT, STDERR = 0, 1, 2


def run_in_pseudo_terminal(spawn: Callable[[list[int]], NodeProcess]) -> int:
    """Call `spawn` with three standard streams on a new terminal, and return the exit status."""
    master_fd, slave_fd = os.openpty()
    saved_attributes = termios.tcgetattr(STDIN)
    termios.tcsetattr(slave_fd, termios.TCSANOW, saved_attributes)

    def copy_window_size(*_: object) -> None:
        termios.tcsetwinsize(master_fd, termios.tcgetwinsize(STDIN))

    copy_window_size()
    signal.signal(signal.SIGWINCH, copy_window_size)
    process = spawn([slave_fd, slave_fd, slave_fd if os.isatty(STDERR) else STDERR])
    tty.setraw(STDIN, termios.TCSANOW)
    try:
        with suppress(OSError):
            _relay_streams(master_fd, process.channel.fileno())
    finally:
        with suppress(termios.error):
            termios.tcsetattr(STDIN, termios.TCSADRAIN, saved_attributes)
    os.close(master_fd)
    return process.wait()


def _relay_streams(master_fd: int, exit_fd: int) -> None:
    """Copy input to `master_fd` and output from it, until `exit_fd` is readable or input ends."""
    with open(STDOUT, "wb", closefd=False) as stdout:
        while True:
            readable, _, _ = select.select([master_fd, STDIN, exit_fd], [], [])
            if master_fd in readable:
                stdout.write(os.read(master_fd, 65536))
                stdout.flush()
            elif exit_fd in readable:
                return
            elif input_bytes := os.read(STDIN, 1024):
                os.write(master_fd, input_bytes)
            else:
                return
