"""The simulation beside SimGrid's C++ API: the same flows, on the same paths.

Usage: python benchmarks/simulation/simgrid.py [K [FLOW_COUNT [SEED]]]
It needs Debian's `g++` and `libsimgrid-dev`.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from poisson_flows import generate_flows, measure_simulation, write_experiment

import analysis
from testbed.cli.output import print_table
from topologies.model import Topology
from topologies.sources import load
from workloads.memory.paths import get_path_table
from workloads.memory.warm_up import compile_simulator
from workloads.traces.flow_table import Flow

DEFAULT_ARGUMENTS = (16, 20_000, 1)
RUN_COUNT, TIMEOUT_S, TOLERANCE = 5, 1800, 1e-3
SIMGRID_OPTIONS = (
    "--cfg=network/model:CM02",  # plain max-min sharing
    "--cfg=network/crosstraffic:0",
    "--cfg=network/TCP-gamma:0",
    "--log=root.thresh:error",
)


def run_simgrid(directory: Path, topology: Topology, flows: list[Flow]) -> list[float]:
    """Return the seconds of SimGrid's event loop, followed by the end time of each of `flows`."""
    program, source = directory / "simgrid_flows", Path(__file__).with_name("simgrid_flows.cpp")
    subprocess.run(["g++", "-std=c++23", "-O2", source, "-o", program, "-lsimgrid"], check=True)
    table = get_path_table(topology)
    words: list[object] = [len(table.capacities), *table.capacities, len(flows)]
    for flow in flows:
        path = table.find_path(flow.src, flow.dst, 0)
        assert path
        words += [*flow, len(path.ports), *path.ports]
    output = subprocess.check_output(
        [program, *SIMGRID_OPTIONS], input=" ".join(map(str, words)), text=True, timeout=TIMEOUT_S
    )
    return [float(line) for line in output.split()]


def main() -> None:
    """Print both times and the largest disagreement. Exit with 1 if that exceeds `TOLERANCE`."""
    k, flow_count, seed = [*map(int, sys.argv[1:]), *DEFAULT_ARGUMENTS[len(sys.argv) - 1 :]]
    source = f"fat-tree,k={k},vms=0,latency=0"
    topology = load(source)
    flows = generate_flows(topology, flow_count, seed)
    compile_simulator({"max-min"})
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        loop_s, *end_times_s = run_simgrid(directory, topology, flows)
        experiment = write_experiment(directory, source, flows)
        command_s = statistics.median(
            measure_simulation(experiment, "--out", directory / str(index)).elapsed_s
            for index in range(RUN_COUNT)
        )
        transfers = analysis.load(directory / "0").transfers.sort_values("start_s")
    start_times_s = np.array([flow.start_s for flow in flows])
    ratios = (transfers["end_s"] - start_times_s) / (end_times_s - start_times_s)
    difference = (ratios - 1).abs().max()
    row = {
        "flows": f"{flow_count:,} on k={k}",
        "SimGrid's event loop": f"{loop_s:.2f} s",
        "our whole command": f"{command_s:.2f} s",
        "speedup": f"{loop_s / command_s:.1f}",
        "largest difference in completion time": f"{difference:.1e}",
    }
    print_table([row])
    sys.exit(0 if difference <= TOLERANCE else 1)


if __name__ == "__main__":
    main()
