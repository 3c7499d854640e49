"""A seeded table of flows with Poisson arrivals, and the command that simulates it."""

import csv
import json
import math
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from topologies.model import Topology
from workloads.traces.flow_table import Flow

MEAN_BYTES, SIGMA = 66e6, 1.0
"""Of the log-normal distribution of sizes."""
LOAD = 0.5
"""The offered load, as a fraction of the workers' links."""


class CommandCost(NamedTuple):
    elapsed_s: float
    peak_bytes: int


def generate_flows(topology: Topology, flow_count: int, seed: int) -> list[Flow]:
    """Return `flow_count` flows between uniformly drawn workers of `topology`."""
    rng, workers = random.Random(seed), topology.workers
    total_bps = sum(topology.get_host_link(worker).rate_bps for worker in workers)
    flows, start_s = [], 0.0
    for _ in range(flow_count):
        start_s += rng.expovariate(LOAD * total_bps / 8 / MEAN_BYTES)
        size = rng.lognormvariate(math.log(MEAN_BYTES) - SIGMA**2 / 2, SIGMA)
        src, dst = rng.sample(workers, 2)
        flows.append(Flow(src, dst, round(size), round(start_s, 9)))
    return flows


def write_experiment(directory: Path, topology: str, flows: list[Flow]) -> Path:
    """Write `flows` and an experiment that runs them once into `directory`. Return its path."""
    with (directory / "flows.csv").open("w") as file:
        csv.writer(file).writerows([Flow._fields, *flows])
    settings = {"pattern": "csv", "file": "flows.csv"}
    experiment = {"topology": topology, "workload": "traffic", "settings": settings, "repeats": 1}
    path = directory / "experiment.yaml"
    path.write_text(json.dumps(experiment))
    return path


def measure_simulation(*arguments: str | Path) -> CommandCost:
    """Run `testbed run --backend simulation` with `arguments`, and return what it took."""
    argv = [sys.executable, "-m", "testbed", "run", "--backend", "simulation", *arguments]
    start_s = time.monotonic()
    process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, argv)
    return CommandCost(time.monotonic() - start_s, usage.ru_maxrss * 1024)
