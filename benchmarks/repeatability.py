"""The run-to-run variation of a preset's metrics, on an idle machine and with one core loaded.

Usage: python benchmarks/repeatability.py DIRECTORY [PRESET ...]

Every run has one repeat and the same seed, so nothing is averaged and only the machine's noise
remains. Results are stored in DIRECTORY, and runs that are already there are skipped.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd

import testbed
from analysis.results import Results
from testbed.cli.output import print_table
from workloads.hadoop.policies import BASELINE
from workloads.network.contention.report import select_contention_steps
from workloads.network.ramp import find_thresholds
from workloads.replay.race.summary import RaceSummary

IDLE_RUN_COUNT = 5
CPU_LOAD_TIMEOUT_S = 3600

type MetricExtractor = Callable[[pd.DataFrame], pd.Series[float]]


def select_times(column: str, trials: pd.DataFrame) -> pd.Series[float]:
    """Return `column` for those `trials` that have it and whose times are valid."""
    if "times_valid" in trials:
        trials = trials[trials["times_valid"].ne(False)]
    return trials.set_index("trial")[column].dropna()


def compute_contention_thresholds(trials: pd.DataFrame) -> pd.Series[float]:
    """Return the threshold load of each ramp in `trials`."""
    steps = select_contention_steps(trials)
    loads = [threshold.load for threshold in find_thresholds(steps, 2)]
    return pd.Series(loads, sorted(set(steps["group"])))


def select_detection_times(trials: pd.DataFrame) -> pd.Series[float]:
    """Return the detection times in `trials`."""
    return trials[trials["part"] == "detection"].set_index("trial")["detection_s"]


def compute_sustained_rates(trials: pd.DataFrame) -> pd.Series[float]:
    """Return the sustained job rate of each ramp in `trials`."""
    return RaceSummary(trials[trials["part"] == "replay"]).ramps["sustained_hz"]


def compute_gains(trials: pd.DataFrame) -> pd.Series[float]:
    """Return the fraction of its group's baseline job time that each of `trials` saves."""
    trials = trials.dropna(subset="job_s").set_index("trial")
    is_baseline = trials["policy"] == BASELINE
    baseline_s = trials["group"].map(trials[is_baseline].set_index("group")["job_s"])
    return (1 - trials["job_s"] / baseline_s)[~is_baseline]


HADOOP_METRICS: dict[str, MetricExtractor] = {
    "job time": partial(select_times, "job_s"),
    "transfer time": partial(select_times, "transfer_s"),
    "gain": compute_gains,
}
METRICS: dict[str, dict[str, MetricExtractor]] = {
    "locality": {"completion time": partial(select_times, "completion_s")},
    "contention": {"threshold": compute_contention_thresholds},
    "hadoop-virt": HADOOP_METRICS,
    "fault-tolerance": HADOOP_METRICS,
    "replay": {"jobs sustained": compute_sustained_rates},
    "replay-stream": {"time on the network": partial(select_times, "network_s")},
    "detection": {
        "detection time": select_detection_times,
        "job time": partial(select_times, "job_s"),
    },
    "reroute": {"completion time": partial(select_times, "makespan_s")},
}


@contextmanager
def run_cpu_load() -> Iterator[None]:
    """Saturate one core for the duration of the block."""
    argv = ["timeout", str(CPU_LOAD_TIMEOUT_S), "sha256sum", "/dev/zero"]
    with subprocess.Popen(argv) as process:
        try:
            yield
        finally:
            process.terminate()


def run_preset(preset: str, output_directory: Path) -> Results:
    """Run or resume one repeat of `preset` in `output_directory`."""
    return testbed.run(preset, output_directory, {"repeats": 1}, resume=True)


def measure_variation(preset: str, directory: Path) -> Iterator[dict[str, object]]:
    """Run `preset` repeatedly under `directory`, and yield a row for each of its metrics."""
    idle_runs = [
        run_preset(preset, directory / f"{preset}-{index}") for index in range(IDLE_RUN_COUNT)
    ]
    with run_cpu_load():
        loaded_run = run_preset(preset, directory / f"{preset}-loaded")
    for metric, extract_values in METRICS[preset].items():
        values = pd.concat([extract_values(results.trusted) for results in idle_runs], axis=1)
        medians = values.median(axis=1)
        # A gain is already a fraction, so its variation is in percentage points.
        unit = 0.01 if metric == "gain" else medians
        template = "{:.2f} points" if metric == "gain" else "{:.1%}"
        ranges = (values.max(axis=1) - values.min(axis=1)) / unit
        shifts = ((extract_values(loaded_run.trusted) - medians).abs() / unit).dropna()
        yield {
            "preset": preset,
            "metric": metric,
            "cases": len(values),
            "median range": template.format(ranges.median()),
            "worst range": template.format(ranges.max()),
            "valid under CPU load": len(shifts),
            "their worst shift": None if shifts.empty else template.format(shifts.max()),
        }


def main() -> None:
    """Print the rows of each preset on the command line, or of all presets."""
    directory, *presets = sys.argv[1:]
    rows: list[dict[str, object]] = []
    for preset in presets or METRICS:
        rows += measure_variation(preset, Path(directory))
    print_table(rows)


if __name__ == "__main__":
    main()
