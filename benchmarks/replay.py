"""The run time of the Replay model: the paper's 100,000 runs, and the analysis of a trace.

Usage: python benchmarks/replay.py [TRACE]

TRACE is SWIM's FB-2010_samples_24_times_1hr_withInputPaths_0.tsv. The default is a synthetic trace
with as many jobs.
"""

import random
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.cli.output import print_table
from topologies.sources import load
from workloads.memory import MemoryLab
from workloads.replay.analytic.workload import ReplayModel
from workloads.replay.packing import Packing
from workloads.replay.trace import Trace

JOB_COUNT = 25_428
PATH_COUNT = 17_158


def run_model() -> str:
    """Run the model with its default settings, and return a description."""
    topology, model = load(), ReplayModel()
    MemoryLab(topology).run(model.plan(topology, 1).trials[0].run)
    return f"{model.runs:,} runs under both readings, with their curves"


def analyze_trace(path: Path) -> str:
    """Read and analyse the trace at `path`, and return a description."""
    traffic = Trace(path).traffic(Packing(window_s=10))
    return f"{path.name}: {traffic.jobs:,} jobs read and analysed"


def write_synthetic_trace(directory: Path) -> Path:
    """Write a SWIM trace of `JOB_COUNT` random jobs to `directory`, and return its path."""
    rng = random.Random(1)
    path = directory / "synthetic.tsv"
    with path.open("w") as file:
        for index in range(JOB_COUNT):
            sizes = [rng.randrange(10**11) for _ in range(3)]
            input_path = f"/{rng.randrange(PATH_COUNT)}"
            print(f"job{index}", 3 * index, 3, *sizes, input_path, sep="\t", file=file)
    return path


def measure_benchmark(benchmark: Callable[[], str], target_s: float) -> dict[str, str]:
    """Run `benchmark`, and return a table row that compares its run time with `target_s`."""
    start_s = time.perf_counter()
    label = benchmark()
    elapsed_s = time.perf_counter() - start_s
    return {"benchmark": label, "target": f"under {target_s} s", "measured": f"{elapsed_s:.2f} s"}


def main() -> None:
    """Print the results of both benchmarks."""
    with TemporaryDirectory() as directory:
        path = Path(sys.argv[1]) if sys.argv[1:] else write_synthetic_trace(Path(directory))
        model_row = measure_benchmark(run_model, target_s=5)
        trace_row = measure_benchmark(lambda: analyze_trace(path), target_s=2)
    print_table([model_row, trace_row])


if __name__ == "__main__":
    main()
