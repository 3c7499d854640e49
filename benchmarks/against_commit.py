"""Time `up` and the emulated presets of this checkout and of an earlier commit, in one run.

Usage: python benchmarks/against_commit.py COMMIT [CASE ...] [--python PATH]

It installs COMMIT with its locked dependencies in a temporary directory. Each side runs its own
presets. An interval is the half-width of the 95% interval of a preset's answer over its mean, as the
median over the preset's cases. `down` includes the time until the kernel's clean-up has ended.
"""

import argparse
import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

import analysis
from analysis import Results
from analysis.intervals import estimate
from testbed.backends.emulation.sampler import CpuTimes
from workloads.network.contention.report import select_contention_steps
from workloads.network.ramp import find_thresholds
from workloads.replay.race.summary import RaceSummary

PROJECT_ROOT = Path(__file__).resolve().parents[1]
TIMEOUT_S = 1800
UP_CASES = {"k8": ("fat-tree,k=8,vms=0", 7), "k16": ("fat-tree,k=16,vms=0", 3)}
"""The topology and the repeat count of each."""
IDLE_UTILIZATION, IDLE_INTERVAL_S = 0.2, 0.05
MIN_IDLE_S = 1
"""The kernel pauses between the stages of its clean-up."""


type Answers = dict[str, list[list[float]]]
"""By the kind of answer: for each case, the value of each repeat."""


def list_contention_thresholds(results: Results) -> Answers:
    """Return the thresholds in `results`, for each arrival process."""
    steps = select_contention_steps(results.part("contention").trials)
    if "carried_bps" not in steps:  # release 0.1.0 did not limit a threshold to the throughput
        steps["max_load"] = np.inf
    answers: Answers = defaultdict(list)
    for (arrivals, _), case in steps.groupby(["arrivals", "bottleneck"]):
        answers[f"{arrivals} threshold"].append([ramp.load for ramp in find_thresholds(case, 2)])
    return answers


def list_sustained_rates(results: Results) -> Answers:
    """Return the sustained job rates in `results`, for each platform."""
    ramps = RaceSummary(results.part("replay").trials).ramps
    answers: Answers = defaultdict(list)
    for (platform, *_), case in ramps.groupby(["platform", "hotspots", "r"], dropna=False):
        answers[f"{platform} job rate"].append(list(case["sustained_hz"]))
    return answers


def list_job_times(results: Results) -> Answers:
    """Return the job times and the transfer times in `results`."""
    trials = results.trials.sort_values("trial")
    cases = trials.groupby([trials["part"], trials.groupby(["part", "repeat"]).cumcount()])
    return {name: [list(case[name]) for _, case in cases] for name in ("job_s", "transfer_s")}


PRESET_ANSWERS = {
    "tour": list_contention_thresholds,
    "contention": list_contention_thresholds,
    "replay": list_sustained_rates,
    "hadoop-virt": list_job_times,
}


def install_commit(commit: str, directory: Path, python: str) -> Path:
    """Install `commit` in `directory` on the interpreter `python`, and return the new one's path."""
    archive = subprocess.check_output(["git", "-C", PROJECT_ROOT, "archive", commit])
    subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)
    uv = Path(sys.executable).with_name("uv")
    options = ["--quiet", "--frozen", "--no-dev", "--compile-bytecode", "--python", python]
    environment = {"SSL_CERT_FILE": "/etc/ssl/certs/ca-certificates.crt"} | dict(os.environ)
    subprocess.run([uv, "sync", *options], cwd=directory, env=environment, check=True)
    interpreter = directory / ".venv/bin/python"
    packages = ["analysis", "testbed", "topologies", "workloads"]
    subprocess.run([interpreter, "-m", "compileall", "-q", *packages], cwd=directory, check=True)
    return interpreter


def measure_command(interpreter: Path, *arguments: str) -> float:
    """Return the seconds that `testbed` takes on `interpreter` with `arguments`."""
    argv = [str(interpreter), "-P", "-m", "testbed", *arguments]
    start_s = time.monotonic()
    process = subprocess.run(argv, capture_output=True, text=True, timeout=TIMEOUT_S)
    if process.returncode not in (0, 3):  # invalid trials are counted
        sys.exit(process.stderr)
    return time.monotonic() - start_s


def measure_cleanup() -> float:
    """Return the seconds after which the CPUs stay idle for `MIN_IDLE_S`."""
    start_s = last_busy_s = time.monotonic()
    while (earlier := CpuTimes.read()).wall_s < min(last_busy_s + MIN_IDLE_S, start_s + TIMEOUT_S):
        time.sleep(IDLE_INTERVAL_S)
        if CpuTimes.read().compute_utilization(earlier) > IDLE_UTILIZATION:
            last_busy_s = time.monotonic()
    return last_busy_s - start_s


def measure_up_and_down(
    interpreters: list[Path], topology: str, repeat_count: int
) -> dict[str, list[float]]:
    """Return the median seconds of `up topology` and `down` on `interpreters`, which alternate."""
    up_s, down_s = defaultdict(list), defaultdict(list)
    name = f"--name=benchmark-{os.getpid()}"
    for interpreter in interpreters * repeat_count:
        up_s[interpreter].append(measure_command(interpreter, "up", topology, name))
        measure_cleanup()
        down_s[interpreter].append(measure_command(interpreter, "down", name) + measure_cleanup())
    return {"up": [*map(median, up_s.values())], "down": [*map(median, down_s.values())]}


def measure_preset(interpreter: Path, preset: str) -> tuple[float, str]:
    """Return the seconds that `preset` takes on `interpreter`, and a summary of its trials."""
    with TemporaryDirectory() as directory:
        duration_s = measure_command(interpreter, "run", preset, "--out", directory)
        results = analysis.load(directory)
        clauses = [f"{results.trials['valid'].sum()} of {len(results.trials)} trials valid"]
        for name, cases in PRESET_ANSWERS[preset](results).items():
            estimates = [estimate(case) for case in cases if case[1:] and np.isfinite(case).all()]
            widths = [(value.high - value.low) / 2 / value.mean for value in estimates] or [np.nan]
            clauses.append(f"{name} ±{median(widths):.2%} ({len(estimates)} of {len(cases)} cases)")
    return duration_s, ", ".join(clauses)


def print_comparison(label: str, earlier_s: float, current_s: float) -> None:
    """Print the two times of `label`, and their ratio."""
    print(
        f"{label}: {earlier_s:.2f} s, now {current_s:.2f} s, ratio {earlier_s / current_s:.2f}",
        flush=True,
    )


def main() -> None:
    """Print each case as it finishes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("cases", nargs="*", choices=[*UP_CASES, *PRESET_ANSWERS])
    parser.add_argument("--python", default="/usr/bin/python3", help="the commit's interpreter")
    args = parser.parse_args()
    with TemporaryDirectory() as directory:
        earlier = install_commit(args.commit, Path(directory), args.python)
        interpreters = [earlier, Path(sys.executable)]
        for case in args.cases or [*UP_CASES, *PRESET_ANSWERS]:
            if case in UP_CASES:
                for command, times_s in measure_up_and_down(interpreters, *UP_CASES[case]).items():
                    print_comparison(f"{case} {command}", *times_s)
            else:
                before, after = (measure_preset(interpreter, case) for interpreter in interpreters)
                print_comparison(case, before[0], after[0])
                print(f"  earlier: {before[1]}\n  now: {after[1]}", flush=True)


if __name__ == "__main__":
    main()
