"""Find and kill Hadoop's processes. The PID namespace shows only those of this testbed."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from testbed.errors import TestbedError
from testbed.hadoop.layout import ROLE_VARIABLE
from testbed.polling import wait_until

KILL_TIMEOUT_S, POLL_INTERVAL_S = 60, 0.05


def read_process_roles() -> dict[int, str]:
    """Return the role of each Hadoop process, by PID. A daemon's children inherit its role."""
    roles = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for entry in (path / "environ").read_bytes().split(b"\0"):
                key, _, role = os.fsdecode(entry).partition("=")
                if key == ROLE_VARIABLE:
                    roles[int(path.name)] = role
    return roles


def kill_processes() -> None:
    """Kill all Hadoop processes and wait for them. Their data is deleted, so SIGKILL is safe."""
    pids: set[int] = set()

    def kill_remaining() -> bool:
        nonlocal pids
        # An exiting process loses its environment before it releases its ports.
        pids = set(read_process_roles()) | {pid for pid in pids if Path(f"/proc/{pid}").exists()}
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not pids

    if not wait_until(kill_remaining, KILL_TIMEOUT_S, POLL_INTERVAL_S):
        raise TestbedError(
            f"Hadoop's processes {sorted(pids)} did not exit within {KILL_TIMEOUT_S} s of SIGKILL"
        )
