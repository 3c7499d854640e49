"""The run time of one case of each preset, at its default size and at ten times that.

Each is one repeat through `testbed.run`, with its report. The process has the imports and the
simulator already, so add the start-up from commands.py for the time of a command.
"""

import multiprocessing
import sys
import tempfile
import time
from argparse import ArgumentParser
from contextlib import chdir
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, get_args

import testbed
from workloads.experiments.backend import BackendName
from workloads.memory.warm_up import compile_simulator

type Overrides = dict[str, object]

LARGE_FAT_TREE: Overrides = {"topology": "fat-tree,k=8,hosts=5,vms=2"}
"""320 VMs; the default has 32."""
LARGE_LEAF_SPINE: Overrides = {"topology": "leaf-spine,spines=4,leaves=10,hosts=8,vms=8"}
"""640 VMs; the paper has 64."""
PRELOADED_MODULES = ("testbed.runner.execution", "analysis.report.plots", "scipy.special")
ROW_FORMAT = "{:<18}{:<12}{:<12}{}"


class Case(NamedTuple):
    """A representative case of a preset."""

    overrides: Overrides
    large_overrides: Overrides | None
    """In addition to `overrides`. None if the case has no large size."""


HADOOP_JOB: Overrides = {"job": "wordcount"}
CASES = {
    "backpressure": Case({"sharing": "max-min", "senders": [2, 8]}, LARGE_FAT_TREE),
    "collective": Case(
        {"operation": "tree-all-reduce", "placement": "random", "size": "100MB"}, LARGE_FAT_TREE
    ),
    "contention": Case({"arrivals": "paced", "bottleneck": "rack"}, LARGE_FAT_TREE),
    "detection": Case({"parts": "detection", "nodes": 64}, LARGE_LEAF_SPINE | {"nodes": 640}),
    "fault-tolerance": Case({}, LARGE_LEAF_SPINE),
    "hadoop-check": Case({"parts": "two-racks", "node_groups": True}, None),
    "hadoop-confirm": Case({"parts": "write"}, LARGE_LEAF_SPINE),
    "hadoop-gains": Case(
        HADOOP_JOB | {"parts": "scheduler", "scheduler": "asynchronous"}, LARGE_LEAF_SPINE
    ),
    "hadoop-job": Case(HADOOP_JOB, LARGE_LEAF_SPINE),
    "hadoop-map": Case(
        HADOOP_JOB
        | {"parts": "host-local-delay", "compute_speed": 5, "loopback": 3}
        | {"topology.rate": "10Gbit"},
        LARGE_LEAF_SPINE,
    ),
    "hadoop-virt": Case({"parts": "distributed-mode", "job": "sort"}, LARGE_LEAF_SPINE),
    "hadoop-virt-full": Case(
        HADOOP_JOB | {"mode": "default", "locality_delay": 0, "compare": ["placement"]},
        LARGE_LEAF_SPINE,
    ),
    "locality": Case({"pairs": 4, "loopback": 2, "oversubscription": 2}, LARGE_FAT_TREE),
    "replay": Case({"parts": "replay", "hotspots": "A", "r": [0.01, 0.5]}, LARGE_FAT_TREE),
    "replay-model": Case({}, {"runs": 1_000_000}),
    "replay-stream": Case({"circuits": True, "cache": 0}, LARGE_FAT_TREE | {"jobs": 2000}),
    "reroute": Case(
        {"app": "reroute"}, {"topology": "leaf-spine,spines=2,leaves=30,hosts=2,vms=0"}
    ),
    "tour": Case({"pairs": 1, "oversubscription": 2, "bottleneck": "host"}, LARGE_FAT_TREE),
    "traffic": Case({}, LARGE_FAT_TREE),
}
SIMULATED_CASES = CASES | {
    "backpressure": Case({"sharing": "credit"}, LARGE_FAT_TREE),
    "reroute": CASES["reroute"]._replace(overrides={"app": None}),
}
"""The simulation has credit-based flow control, and no OpenFlow apps."""
EMULATION_ONLY_PRESETS = ("detection", "hadoop-check")
"""They run programs."""
SLOW_PRESET = "hadoop-check"
"""It runs real Hadoop for minutes, so only if it is named."""


def run_preset(preset: str, overrides: Overrides, connection: Connection[Any, Any]) -> None:
    """Run one repeat of `preset` with `overrides`, and send a table cell to `connection`."""
    start_s = time.monotonic()
    try:
        trials = testbed.run(preset, settings={"repeats": 1} | overrides).trials
        cell = f"{time.monotonic() - start_s:.1f} s{'' if trials['valid'].all() else ', invalid'}"
    except Exception as error:
        cell = f"failed: {error}"
    connection.send(cell)


def measure_preset(preset: str, overrides: Overrides, timeout_s: float) -> str:
    """Return the cell of `run_preset` from a child process, which is killed after `timeout_s`."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=run_preset, args=(preset, overrides, sender))
    with tempfile.TemporaryDirectory() as working_directory, chdir(working_directory), receiver:
        process.start()
        sender.close()
        try:
            if not receiver.poll(timeout_s):
                return f"failed: timeout after {timeout_s:g} s"
            return str(receiver.recv())
        except EOFError:
            return "failed: the process ended without a result"
        finally:
            process.kill()
            process.join()


def list_sizes(preset: str, backend: str) -> dict[str, Overrides]:
    """Return the overrides of `preset` on `backend`, by the name of each size."""
    case = (SIMULATED_CASES if backend == "simulation" else CASES)[preset]
    overrides = {"backend": backend} | case.overrides
    if case.large_overrides is None:
        return {"default": overrides}
    return {"default": overrides, "ten times": overrides | case.large_overrides}


def main() -> int:
    """Print a row for each selected preset, back end and size. Return 1 if one has failed."""
    parser = ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("presets", nargs="*", choices=CASES, help=f"default: all but {SLOW_PRESET}")
    add("--backend", choices=get_args(BackendName), help="default: both")
    add("--timeout", type=float, metavar="SECONDS", help=f"default: 60, or 600 for {SLOW_PRESET}")
    args = parser.parse_args()
    for name in PRELOADED_MODULES:
        import_module(name)
    compile_simulator(["max-min", "credit"])
    print(ROW_FORMAT.format("PRESET", "BACK END", "SIZE", "TIME"), flush=True)
    has_failed = False
    for backend in [args.backend] if args.backend else get_args(BackendName):
        for preset in args.presets or [name for name in CASES if name != SLOW_PRESET]:
            if preset in EMULATION_ONLY_PRESETS and backend == "simulation":
                continue
            timeout_s = args.timeout or (600 if preset == SLOW_PRESET else 60)
            for size, overrides in list_sizes(preset, backend).items():
                cell = measure_preset(preset, overrides, timeout_s)
                has_failed |= cell.startswith("failed")
                print(ROW_FORMAT.format(preset, backend, size, cell), flush=True)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
