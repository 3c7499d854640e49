"""The run time of every command and Python entry point, on a small input and a 15 times larger one.

Each row includes starting Python. The cases of the emulation need root. presets.py times
`testbed.run` on both back ends.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from testbed.control.machine import estimate_memory
from topologies.sources import load
from topologies.units import Size

TOPOLOGIES = (
    "leaf-spine,spines=2,leaves=3,hosts=4,vms=2",
    "leaf-spine,spines=5,leaves=12,hosts=10,vms=3",
)
"""24 and 360 VMs; the default has 32."""
MEMORY_TOPOLOGIES = ("fat-tree,k=16,vms=0", "leaf-spine,spines=2,leaves=8,hosts=8,vms=32")
TESTBED_NAME = f"benchmark-{os.getpid()}"
TIMEOUT_S = 90
NAMESPACE_CLEANUP_S = 15
"""The kernel frees the previous testbed's memory asynchronously."""
ROW_FORMAT = "{:<12}{:>8}{:>10}  {}"
IPERF_LOG = """\
Connecting to host 10.0.0.2, port 5201
[  5] local 10.0.0.1 port 50000 connected to 10.0.0.2 port 5201
[  5]   0.00-10.00  sec  10.6 GBytes  9.10 Gbits/sec    0             sender
[  5]   0.00-10.00  sec  10.5 GBytes  9.01 Gbits/sec                  receiver
"""
MININET_SCRIPT = """\
from mininet.topo import SingleSwitchTopo
net = Mininet(SingleSwitchTopo({worker_count}), controller=None)
net.start()
net.hosts[0].cmd("true")
net.stop()
"""


class Step(NamedTuple):
    """One row. `arguments` may name the fields of `prepare_inputs`, such as `{topology}`."""

    label: str
    arguments: list[str]


def create_command_step(command: str) -> Step:
    """Return the step for `command`, whose arguments are separated by spaces."""
    label = re.sub(r" \{name\}|[{}]", "", command)
    return Step(label, [sys.executable, "-m", "testbed", *command.split()])


def create_python_step(label: str, code: str) -> Step:
    """Return the step that runs `code` after `import testbed`."""
    return Step(label, [sys.executable, "-c", f"import testbed\n{code}"])


def create_method_step(call: str) -> Step:
    """Return the step that attaches to the running testbed, and runs `call` on it."""
    code = f"with testbed.attach({TESTBED_NAME!r}) as net: net.{call}"
    return create_python_step(f"net.{call}", code)


def isolate_step(step: Step) -> Step:
    """Return `step` in a new network namespace."""
    return step._replace(arguments=["unshare", "--net", *step.arguments])


def create_run_steps(backend: str) -> list[Step]:
    """Return the steps that plan and run one case of `locality` on `backend`, into `a`."""
    command = f"run locality --topology {{topology}} --backend {backend}"
    case = "--set parts=locality --set pairs=4 --set loopback=2"
    return list(map(create_command_step, [f"{command} --dry-run", f"{command} {case} --out a"]))


class Case(NamedTuple):
    """Steps that run in order, in one working directory, once for each of `topologies`."""

    backend: str
    """`simulation` if the steps need no testbed."""
    steps: list[Step]
    topologies: tuple[str, ...] = TOPOLOGIES


OFFLINE_COMMANDS = (
    "--help",
    "topology show {topology}",
    "topology route {topology} h1-vm1 h9-vm1",
    "topology export {topology} --format yaml",
    "topology export {topology} --format svg",
    "topology export {topology} --format ibnetdiscover",
    "calibrate {logs}",
)
LIVE_COMMANDS = (
    "up {topology} {name}",
    "status {name}",
    "exec {name} h1-vm1 -- true",
    "exec {name} h1 -- ibnetdiscover",
    "counters --csv {name}",
    "link down leaf1 spine1 {name}",
    "link up leaf1 spine1 {name}",
    "migrate h1-vm1 h9 {name}",
    "cli {name}",
    "detect --method mapreduce {name}",
)
LIVE_METHODS = (
    "hosts[0].cmd('true')",
    "hosts[0].pexec('true')",
    "ping(net.hosts[:2])",
    "iperf(net.hosts[:2], seconds=1)",
    "counters()",
    "measure_utilization(0.1)",
    "get_status()",
    "read_log()",
    "change_link('leaf1', 'spine1', rate='10Gbit')",
    "disconnect_node('spine2')",
    "reconnect_node('spine2')",
    "configLinkStatus('leaf1', 'spine1', 'down')",
    "migrate_vm('h2-vm1', 'h8')",
    "detect_topology(method='mapreduce')",
)
OVS_COMMANDS = (
    "up {topology} --switch ovs {name}",
    "counters --csv {name}",
    "controller log {name}",
    "controller restart {name}",
)
DOWN_STEP = create_command_step("down {name}")
LOAD_TOPOLOGY = "from topologies.sources import load\ntopology = load('{topology}')\n"
CASES = {
    "offline": Case(
        "simulation",
        [
            *map(create_command_step, OFFLINE_COMMANDS),
            create_python_step(
                "load() and routes().path()",
                f"{LOAD_TOPOLOGY}from topologies.routing import routes\n"
                "routes(topology).path('h1-vm1', 'h9-vm1')",
            ),
        ],
    ),
    "analyze": Case(
        "simulation",
        [
            create_command_step("analyze {topology} --nodes 8"),
            create_python_step("testbed.analyze()", "testbed.analyze('{topology}')"),
        ],
    ),
    "simulate": Case(
        "simulation",
        [
            *create_run_steps("simulation"),
            *map(create_command_step, ["report a", "compare a a"]),
            create_python_step("analysis.load()", "import analysis; analysis.load('a')"),
            create_python_step(
                "MemoryLab.run()",
                f"{LOAD_TOPOLOGY}from workloads.memory import MemoryLab\n"
                "async def send(lab): await lab.transfer('h1-vm1', 'h9-vm1', 1e9, 'benchmark')\n"
                "MemoryLab(topology).run(send)",
            ),
        ],
    ),
    "doctor": Case("emulation", [create_command_step("doctor")], TOPOLOGIES[:1]),
    "live": Case(
        "emulation",
        [
            *map(create_command_step, LIVE_COMMANDS),
            *map(create_method_step, LIVE_METHODS),
            DOWN_STEP,
            create_python_step(
                "testbed.up() and add_private_directories()",
                "with testbed.up('{topology}') as net:"
                " net.add_private_directories('h1-vm1', ['/run/benchmark'])",
            ),
        ],
    ),
    "ovs": Case(
        "emulation",
        [
            *map(create_command_step, OVS_COMMANDS),
            *map(create_method_step, ["read_controller_log()", "restart_controller()"]),
            DOWN_STEP,
        ],
    ),
    "emulate": Case("emulation", create_run_steps("emulation")),
    "mininet": Case(
        "emulation",
        [
            isolate_step(create_command_step("mininet script.py")),
            isolate_step(
                create_python_step(
                    "testbed.Mininet", f"from testbed import Mininet\n{MININET_SCRIPT}"
                )
            ),
        ],
    ),
    # Every worker runs Java daemons, so there is no large size.
    "hadoop": Case(
        "emulation",
        [
            *map(create_command_step, ["up {topology} {name}", "hadoop start {name}"]),
            *map(create_command_step, ["hadoop status {name}", "hadoop wait {name}"]),
            *map(create_method_step, ["get_hadoop_status()", "wait_for_hadoop()", "stop_hadoop()"]),
            create_method_step("start_hadoop(yarn=False)"),
            create_command_step("hadoop stop {name}"),
        ],
        ("leaf-spine,spines=1,leaves=2,hosts=1,vms=2",),
    ),
}
MEMORY_CASE = "memory"
"""The time and memory of `up` for `MEMORY_TOPOLOGIES`. It runs only if it is named."""


def prepare_inputs(topology: str, directory: Path) -> dict[str, str]:
    """Write inputs of the size of `topology` to `directory`, and return the steps' fields."""
    worker_count = len(load(topology).workers)
    log_names = [f"iperf-{index}.log" for index in range(worker_count)]
    for name in log_names:
        (directory / name).write_text(IPERF_LOG)
    script = MININET_SCRIPT.format(worker_count=worker_count)
    (directory / "script.py").write_text(f"from mininet.net import Mininet\n{script}")
    return {
        "topology": topology,
        "name": f"--name={TESTBED_NAME}",
        "logs": "\0".join(log_names),
        "worker_count": str(worker_count),
    }


def measure_step(step: Step, fields: dict[str, str], working_directory: str = "/") -> float:
    """Run `step` with `fields`, and return its seconds. A NUL in a field separates arguments."""
    arguments = "\0".join(step.arguments).format_map(fields).split("\0")
    start_s = time.monotonic()
    subprocess.run(
        arguments,
        cwd=working_directory,
        check=True,
        capture_output=True,
        stdin=subprocess.DEVNULL,
        text=True,
        timeout=TIMEOUT_S,
    )
    return time.monotonic() - start_s


def measure_case(case: Case, topology: str) -> Iterator[tuple[str, str, str]]:
    """Yield the worker count, the time or `failed`, and the label of each step of `case`."""
    with tempfile.TemporaryDirectory() as working_directory:
        fields = prepare_inputs(topology, Path(working_directory))
        try:
            for step in case.steps:
                cell, label = "failed", step.label
                try:
                    cell = f"{measure_step(step, fields, working_directory):.2f} s"
                except subprocess.TimeoutExpired:
                    label += f": timeout after {TIMEOUT_S} s"
                except subprocess.CalledProcessError as error:
                    last_error_line = error.stderr.strip().rpartition("\n")[2]
                    label += f": exit status {error.returncode}: {last_error_line}"
                yield fields["worker_count"], cell, label
        finally:
            if case.backend == "emulation":
                measure_step(DOWN_STEP, fields)


def read_available_bytes() -> int:
    """Return the machine's MemAvailable."""
    (kibibytes,) = re.findall(r"MemAvailable:\s+(\d+)", Path("/proc/meminfo").read_text())
    return 1024 * int(kibibytes)


def measure_memory(topology: str) -> Iterator[tuple[str, str, str]]:
    """Yield the row for `up` of `topology`, with the memory that it needs in the label."""
    time.sleep(NAMESPACE_CLEANUP_S)
    initial_bytes = read_available_bytes()
    case = Case("emulation", [create_command_step("up {topology} {name}")])
    for worker_count, cell, label in measure_case(case, topology):
        used, estimated = (
            Size(initial_bytes - read_available_bytes()),
            estimate_memory(load(topology)),
        )
        yield worker_count, cell, f"{label} ({topology}): {used}, against an estimated {estimated}"


def measure_named_case(name: str, backend: str | None) -> Iterator[tuple[str, str, str]]:
    """Yield the rows of the case `name`, unless `backend` is set and is not the case's."""
    if name == MEMORY_CASE:
        if backend != "simulation":
            for topology in MEMORY_TOPOLOGIES:
                yield from measure_memory(topology)
    elif backend in (None, CASES[name].backend):
        for topology in CASES[name].topologies:
            yield from measure_case(CASES[name], topology)


def main() -> int:
    """Print a row for each step of the selected cases. Return 1 if one has failed."""
    parser = ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", choices=[*CASES, MEMORY_CASE], help=f"default: all but {MEMORY_CASE}")
    add("--backend", choices=("emulation", "simulation"), help="simulation: what needs no testbed")
    args = parser.parse_args()
    print(ROW_FORMAT.format("CASE", "WORKERS", "TIME", "STEP"), flush=True)
    has_failed = False
    for name in args.cases or CASES:
        for worker_count, cell, label in measure_named_case(name, args.backend):
            has_failed |= cell == "failed"
            print(ROW_FORMAT.format(name, worker_count, cell, label), flush=True)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
