"""Host lists in the settings of workloads, as `--set` gives them."""

import pytest

from testbed.runner.planning import plan_experiment
from tests.support.helpers import simulate_parts
from topologies.parsing.spec import convert
from topologies.sources import load
from workloads.experiments.overrides import apply_assignments
from workloads.hadoop.deployment import Config
from workloads.network.command.workload import Program

TOPOLOGY = "leaf-spine,spines=1,leaves=2,hosts=4,vms=0"


@pytest.mark.parametrize(("value", "worker_count"), [("n[1,3]", 2), ("n[1-2,4],n7", 4)])
def test_commas_in_brackets_do_not_start_a_sweep(value, worker_count):
    assignments = [f"topology={TOPOLOGY}", "repeats=1", f"workers={value}"]
    matrix = plan_experiment("traffic", lambda spec: apply_assignments(spec, assignments))
    assert [group.plan.demand.transfer_count for group in matrix.groups] == [worker_count]


def test_background_traffic_among_listed_workers():
    settings = {"topology": TOPOLOGY, "backend": "simulation", "repeats": 1, "workers": "n[1-2]"}
    part = simulate_parts("traffic", background={"workers": "n[5,7-8]"}, **settings)["traffic"]
    sources = part.table("transfers").groupby("purpose")["src"].agg(set)
    assert dict(sources) == {"traffic": {"n1", "n2"}, "background": {"n5", "n7", "n8"}}


def test_nodes_of_programs_and_hadoop_daemons():
    topology = load(TOPOLOGY)
    program = convert({"command": "true", "nodes": "leaf[1-2],n3"}, Program)
    assert program.resolve_nodes(topology) == ["leaf1", "leaf2", "n3"]
    config = convert({"datanodes": "n[2-4]", "nodemanagers": ["n[7-8]"]}, Config)
    containers, datanodes = config.create_deployment(topology)
    assert (list(containers), datanodes) == (["n7", "n8"], ["n2", "n3", "n4"])
