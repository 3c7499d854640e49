"""Time one unmodified script, `mininet_tree.py`, on stock Mininet and under `testbed mininet`.

Run it as root, with Debian's `mininet` and `telnet` packages. Both sides use the same Open vSwitch
datapath and the same controller program. A time covers the whole process. The stock side's daemons
start before its timing does, and testbed's within it. With the `ping` check, stock Mininet also
waits up to 5 s for Open vSwitch to report its connections, so both variants are shown.
"""

import argparse
import os
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from side_by_side import NAMESPACE_CLEANUP_S, NAMESPACE_SETUP_SCRIPT

from testbed.cli.output import print_table
from testbed.mininet_api.sandbox.programs import CONTROLLER_ARGV
from testbed.ovs.datapath import has_kernel_datapath
from testbed.supervisor.tool_launchers import write_launcher

SCRIPT_PATH = Path(__file__).resolve().with_name("mininet_tree.py")
TREE_SHAPES = ((2, 8), (3, 4), (6, 2))
"""The depth and the fanout of each tree with 64 hosts."""
TIMEOUT_S = 600
STOCK_LAUNCHER = """
import runpy, sys, mininet.net, mininet.node
mininet.net.Mininet.inited = True
mininet.node.Controller.start = lambda c: c.cmd(c.command, c.cargs % c.port, ">/dev/null 2>&1 &")
del sys.argv[0]
runpy.run_path(sys.argv[0])
"""
"""Keeps stock Mininet from changing machine-wide limits, and from writing /tmp/c0.log."""


def measure_stock(arguments: list[str]) -> float:
    """Return the seconds that the script takes with `arguments` on Debian's Mininet."""
    unshare = ["unshare", "-mnpf", "--mount-proc", "--kill-child"]
    setup = ["sh", "-ec", NAMESPACE_SETUP_SCRIPT, "-", "with-ovs"]
    # The shell reports the script's exit, so that the end of the daemons is not timed.
    script = ["sh", "-c", '"$@" >&2; echo $?', "-", "/usr/bin/python3", "-c", STOCK_LAUNCHER]
    argv = ["timeout", str(TIMEOUT_S), *unshare, *setup, *script, str(SCRIPT_PATH), *arguments]
    with TemporaryDirectory() as directory:
        write_launcher(Path(directory, "controller"), CONTROLLER_ARGV)
        environment = os.environ | {"PATH": f"{directory}:{os.environ['PATH']}"}
        with subprocess.Popen(argv, stdout=subprocess.PIPE, env=environment, text=True) as process:
            assert process.stdout
            process.stdout.readline()  # the namespace setup is complete
            start_s = time.monotonic()
            status = process.stdout.readline().strip()
            duration_s = time.monotonic() - start_s
    if status != "0":
        sys.exit(f"the script failed on stock Mininet, with status {status or 'unknown'}")
    return duration_s


def measure_testbed(arguments: list[str]) -> float:
    """Return the seconds that `testbed mininet` takes to run the script with `arguments`."""
    command = [sys.executable, "-m", "testbed", "mininet", str(SCRIPT_PATH), *arguments]
    start_s = time.monotonic()
    subprocess.run(["timeout", str(TIMEOUT_S), "unshare", "-n", *command], check=True)
    return time.monotonic() - start_s


def main() -> None:
    """Print the median time of each side for each tree."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeat_count = parser.parse_args().repeats
    datapath = "kernel" if has_kernel_datapath() else "user"
    rows = []
    for (depth, fanout), check in product(TREE_SHAPES, ("none", "ping")):
        times_s: dict[object, list[float]] = {measure_stock: [], measure_testbed: []}
        for measure in (measure_stock, measure_testbed) * repeat_count:
            times_s[measure].append(measure([str(depth), str(fanout), datapath, check]))
            time.sleep(NAMESPACE_CLEANUP_S)
        stock_s, testbed_s = map(median, times_s.values())
        row = {"depth": depth, "fanout": fanout, "datapath": datapath, "check": check}
        figures = {"stock_s": stock_s, "testbed_s": testbed_s, "ratio": stock_s / testbed_s}
        rows.append(row | {name: round(value, 2) for name, value in figures.items()})
    print_table(rows)


if __name__ == "__main__":
    main()
