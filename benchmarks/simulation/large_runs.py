"""The time and memory of whole `run --backend simulation` commands.

Usage: python benchmarks/simulation/large_runs.py [--dump IBNETDISCOVER_FILE] [--trace SWIM_FILE]
"""

import tempfile
import time
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from poisson_flows import generate_flows, measure_simulation, write_experiment

from testbed.cli.output import print_table
from topologies.sources import load
from topologies.units import Size
from workloads.memory.warm_up import compile_simulator
from workloads.traces.flow_table import MAX_FLOWS, read_flows

PRESETS = ("locality", "contention", "hadoop-virt", "backpressure")
FLOW_TABLE_TOPOLOGY = "fat-tree,k=16,vms=0"
TRACE_TOPOLOGY = "leaf-spine,spines=4,leaves=15,hosts=10,vms=4"
"""600 workers."""


def prepare_flow_table(directory: Path) -> tuple[Path, float]:
    """Write an experiment of `MAX_FLOWS` flows. Return it, with the seconds to read its table."""
    topology = load(FLOW_TABLE_TOPOLOGY)
    flows = generate_flows(topology, MAX_FLOWS, seed=1)
    experiment = write_experiment(directory, FLOW_TABLE_TOPOLOGY, flows)
    del flows
    start_s = time.monotonic()
    read_flows(directory / "flows.csv", topology)
    return experiment, time.monotonic() - start_s


def main() -> None:
    """Print a row for each command."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--dump", help="also run all-to-all on this fabric")
    parser.add_argument("--trace", help="also run this trace on 600 workers")
    args = parser.parse_args()
    compile_simulator(["max-min", "credit"])
    with tempfile.TemporaryDirectory() as name:
        # In another process, because a child's peak memory starts at that of its parent.
        with ProcessPoolExecutor(1) as executor:
            experiment, read_s = executor.submit(prepare_flow_table, Path(name)).result()
        print(f"Reading {MAX_FLOWS:,} flows: {read_s:.1f} s")
        commands = {preset: [preset] for preset in PRESETS}
        commands[f"{MAX_FLOWS:,} flows"] = [str(experiment)]
        if args.dump:
            commands["all-to-all"] = [
                "traffic",
                "--topology",
                args.dump,
                "--set=pattern=all-to-all",
            ]
        if args.trace:
            settings = [f"--set=trace={args.trace}", "--set=repeats=1"]
            commands["trace"] = ["hadoop-job", "--topology", TRACE_TOPOLOGY, *settings]
        rows = []
        for label, arguments in commands.items():
            elapsed_s, peak_bytes = measure_simulation(*arguments, "--out", Path(name, label))
            rows.append({"run": label, "time": f"{elapsed_s:.1f} s", "memory": Size(peak_bytes)})
    print_table(rows)


if __name__ == "__main__":
    main()
