"""Run Mininet scripts on a stand-in machine: new network, PID and mount namespaces, and a new /tmp.

As a module, it mounts that /tmp, sets loopback up, and executes its arguments.
"""

import os
import subprocess
import sys
from pathlib import Path

from testbed.supervisor.isolation import mount_tmpfs_over
from tests.support.paths import PROJECT_ROOT

TIMEOUT_S = 170
RUN_SCRIPT = [sys.executable, "-m", "testbed", "mininet"]
AS_UNPRIVILEGED_USER = [sys.executable, "-m", "tests.support.unprivileged"]


def run_isolated(*argv, stdin="", status=0):
    """Run `argv` on the stand-in machine, check its `status`, and return its combined output."""
    unshare = [
        "unshare",
        "-mnpf" if os.geteuid() == 0 else "-mnpfr",
        "--mount-proc",
        "--kill-child",
    ]
    result = subprocess.run(
        [*unshare, sys.executable, "-m", __name__, *map(str, argv)],
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=TIMEOUT_S,
        cwd=PROJECT_ROOT,
    )
    assert result.returncode == status, result.stdout
    return result.stdout


def get_user_prefix(user):
    """Return the argv prefix that runs a command as `user`, which is `root` or `unprivileged`."""
    return AS_UNPRIVILEGED_USER if user == "unprivileged" and os.geteuid() == 0 else []


if __name__ == "__main__":
    paths = [Path(path).resolve() for path in (PROJECT_ROOT, sys.prefix, *sys.argv[1:])]
    mount_tmpfs_over(Path("/tmp"), tuple({p.parts[2] for p in paths if Path("/tmp") in p.parents}))
    Path("/tmp").chmod(0o1777)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    sys.exit(subprocess.run(sys.argv[1:]).returncode)
