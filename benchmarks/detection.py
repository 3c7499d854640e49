"""The time to read a large dump, to detect the paper's cluster, and to run the topology script."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from timeit import repeat

from testbed.backends.emulation.setups import build_interactive_setup
from testbed.cli.output import print_table
from testbed.client import start_testbed
from testbed.control.address import build_command_line
from topologies.exporters import hadoop
from topologies.exporters.yaml_graph import FORMATS
from topologies.infiniband.reading import read_dump
from topologies.locations import get_worker_locations
from topologies.model import Topology
from topologies.sources import load

LARGE_TOPOLOGY = "leaf-spine,spines=64,leaves=192,hosts=25,vms=0"
REPEAT_COUNT = 5


def measure_call(function: Callable[[], object]) -> float:
    """Return the median run time of `function`, in seconds."""
    return median(repeat(function, number=1, repeat=REPEAT_COUNT))


def measure_command(argv: list[str]) -> float:
    """Return the median run time of the command `argv`, in seconds."""
    return measure_call(lambda: subprocess.run(argv, check=True, capture_output=True, timeout=300))


def build_row(benchmark: str, measured: str, target: str = "-") -> dict[str, str]:
    """Return the table row for `benchmark`, with its `target` and its `measured` value."""
    return {"benchmark": benchmark, "target": target, "measured": measured}


def measure_dump_import(topology: Topology, directory: Path) -> Iterator[dict[str, str]]:
    """Write a dump of `topology` to `directory`, and yield rows for reading it."""
    path = directory / "fabric.txt"
    path.write_text(FORMATS["ibnetdiscover"](topology))
    size = f"{len(topology.nodes):,} nodes and {len(topology.links):,} cables"
    read_s = measure_call(lambda: read_dump(path.read_text()))
    yield build_row(f"read a dump of {size}", f"{read_s:.2f} s", "1 s")
    yield build_row("  and build its topology", f"{measure_call(lambda: load(path)):.2f} s")
    show_s = measure_command(build_command_line("topology", "show", str(path)))
    yield build_row("  `topology show`, end to end", f"{show_s:.2f} s")


def measure_topology_script(topology: Topology, directory: Path) -> Iterator[dict[str, str]]:
    """Write the Hadoop script for `topology` to `directory`, and yield a row for running it."""
    locations = get_worker_locations(topology)
    path = directory / hadoop.SCRIPT_FILE
    path.write_text(hadoop.format_script(locations, "host"))
    path.chmod(0o755)
    lookup_s = measure_command([str(path), *(location.ip for location in locations[:100])])
    benchmark = f"topology script, 100 of {len(locations):,} addresses"
    yield build_row(benchmark, f"{lookup_s:.3f} s", "0.15 s")


def measure_detection() -> Iterator[dict[str, str]]:
    """Yield rows for the `detect` command on the paper's cluster."""
    with start_testbed(build_interactive_setup("hadoop-virt", None)) as client:
        argv = build_command_line("detect", "--name", client.name)
        serial_s = measure_command([*argv, "--serial"])
        script_s = measure_command([*argv, "--method", "script"])
        default_s = measure_command(argv)
    yield build_row("`detect --serial`, 64 VMs and the master", f"{serial_s:.2f} s")
    yield build_row("`detect --method script`", f"{script_s:.2f} s")
    yield build_row("`detect`", f"{default_s:.2f} s")
    yield build_row("  speedup over the serial script", f"{serial_s / default_s:.1f}", "3")


def main() -> None:
    """Print the results of all benchmarks."""
    topology = load(LARGE_TOPOLOGY)
    with tempfile.TemporaryDirectory() as directory:
        rows = [
            *measure_dump_import(topology, Path(directory)),
            *measure_topology_script(topology, Path(directory)),
        ]
    print_table([*rows, *measure_detection()])


if __name__ == "__main__":
    main()
