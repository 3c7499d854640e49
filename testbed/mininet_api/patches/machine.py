"""Keep Mininet's helper commands away from the machine."""

import io
import os
import subprocess
from typing import Any

import mininet.clean
import mininet.cli
import mininet.net
import mininet.nodelib
import mininet.util

from testbed.errors import TestbedError
from testbed.mininet_api.sandbox.client import get_sandbox
from testbed.ovs.daemons import find_program


def require_program(name: str, package: str, feature: str) -> None:
    """Raise unless the program `name`, which `feature` needs, is installed from `package`."""
    if not find_program(name):
        raise TestbedError(f"{feature} needs {name}: sudo apt-get install {package}")


def start_process(argv: list[str] | str, **options: Any) -> subprocess.Popen[Any]:
    """Start `argv` in the sandbox's root namespace, with `Popen`'s `options`."""
    return get_sandbox().start_process(argv, **options)


def run_process(argv: list[str] | str, **options: Any) -> int:
    """Run `argv` as `start_process` does, and return its exit status."""
    with start_process(argv, **options) as process:
        return process.wait()


def check_process(argv: list[str]) -> int:
    """Run `argv` as `start_process` does, and raise unless its exit status is 0."""
    if status := run_process(argv):
        raise subprocess.CalledProcessError(status, argv)
    return status


mininet.util.Popen = mininet.clean.Popen = start_process
mininet.util.call = mininet.cli.call = run_process
mininet.util.check_call = check_process
mininet.util.numCores.ncores = os.cpu_count()
# `fixLimits` would raise machine-wide limits, and `Mininet.init` would require root.
mininet.util.sysctlTestAndSet = lambda name, limit: None
mininet.net.Mininet.inited = True
# `NAT.config` would append to /etc/network/interfaces.
mininet.nodelib.open = lambda path, mode="r": io.StringIO()
