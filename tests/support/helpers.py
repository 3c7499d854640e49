"""Helpers that several test files share."""

import json
from contextlib import ExitStack, contextmanager

import pandas as pd
import pytest

from analysis import Results
from testbed.backends.simulation import SimulationBackend
from testbed.runner.groups import run_group
from testbed.runner.manifest import build_manifest
from testbed.runner.planning import plan_experiment
from tests.support.paths import PROJECT_ROOT
from workloads.experiments.overrides import apply_overrides


def get_public_data(name):
    """Return the path of a third-party data file, or skip the test if it is missing."""
    path = PROJECT_ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public data file {name} is not beside the project")
    return path


def plan_matrix(experiment, **settings):
    """Return the matrix of `experiment` with `settings`."""
    return plan_experiment(experiment, lambda spec: apply_overrides(spec, settings))


def simulate_parts(experiment, **settings):
    """Simulate `experiment` with `settings` without storing it, and return its parts by name."""
    matrix = plan_matrix(experiment, **settings)
    groups = [run_group(group, SimulationBackend()) for group in matrix.groups]
    trials = pd.concat([group.trials for group in groups], ignore_index=True)
    assert trials["valid"].all(), list(trials["reason"])
    tables = {
        name: pd.concat([g.tables[name] for g in groups if name in g.tables], ignore_index=True)
        for name in {name for group in groups for name in group.tables}
    }
    results = Results(build_manifest(matrix), trials, tables)
    return {part["name"]: results.part(part["name"]) for part in matrix.parts}


@contextmanager
def start_iperf_server(node, port=5201):
    with node.popen(["iperf3", "-s", "-1", "--forceflush", "-p", str(port)]) as server:
        try:
            assert server.stdout.readline(), server.stderr.read()
            yield server
        finally:
            server.kill()


def measure_iperf_rates(net, pairs, seconds=2):
    """The received rate of each pair, all at the same time."""
    with ExitStack() as stack:
        for port, (_, dst) in enumerate(pairs, 5201):
            stack.enter_context(start_iperf_server(net[dst], port))
        clients = [
            net[src].popen(["iperf3", "-Jc", dst, "-p", str(port), "-t", str(seconds)])
            for port, (src, dst) in enumerate(pairs, 5201)
        ]
        reports = [json.loads(client.communicate(timeout=60)[0]) for client in clients]
    return [report["end"]["sum_received"]["bits_per_second"] for report in reports]


def get_bytes_by_port(net):
    return {(row["node"], row["port"]): row["tx_bytes"] for row in net.counters()}
