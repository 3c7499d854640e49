"""What a testbed must not leave behind: processes, and changes to the machine."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from testbed.polling import wait_until


def find_processes(marker):
    """Return the IDs of the processes whose environment contains `marker`."""
    process_ids = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if marker.encode() in path.read_bytes():
                process_ids.append(int(path.parent.name))
    return process_ids


def read_machine_state():
    commands = (
        ["ip", "-o", "link"],
        ["ip", "route", "show", "table", "all"],
        ["ip", "rule"],
        ["ip", "netns"],
    )
    sysctls = [
        "sysctl",
        "-a",
        "-r",
        r"^net\.(core|ipv4\.(conf|neigh|tcp_[rw]mem|ip_forward|tcp_cong))|^fs.file-max",
    ]
    outputs = [
        subprocess.run(argv, capture_output=True, check=False).stdout
        for argv in (*commands, sysctls)
    ]
    return (
        outputs,
        Path("/proc/self/mountinfo").read_text(),
        Path("/etc/hosts").read_text(),
        sorted(os.listdir("/run")),
    )


def assert_processes_exit(marker):
    assert wait_until(lambda: not find_processes(marker), timeout_s=20, interval_s=0.02)
