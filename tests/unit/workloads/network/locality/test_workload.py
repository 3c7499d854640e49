"""Pair selection of the `locality` workload."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.fabrics import fabrics
from topologies.routing import routes
from topologies.sources import load
from workloads.memory import MemoryLab
from workloads.network.locality.workload import Locality


@settings(max_examples=30)
@given(fabrics, st.integers(1, 9), st.sampled_from(["rack", "host"]))
def test_transfers_have_trial_locality_on_any_topology(topology, pairs, senders):
    if len(topology.workers) > 1:
        plan = Locality(pairs=pairs, senders=senders).plan(topology, seed=1)
        assert len(plan.trials) + len(plan.notes) == 3
        for trial in plan.trials:
            lab = MemoryLab(topology)
            lab.run(trial.run)
            assert {transfer.locality for transfer in lab.transfers} == {trial.settings["locality"]}


def test_rack_local_pairs_stay_on_their_rail():
    hosts = [{"name": name, "switch": ["leaf1", "leaf2"], "vms": 2} for name in "ab"]
    links = [["leaf1", "spine"], ["leaf2", "spine"]]
    topology = load({"switches": ["leaf1", "leaf2", "spine"], "hosts": hosts, "links": links})
    pairs = Locality(pairs=4).choose_pairs(topology, random.Random(1))["rack"]
    assert [len(routes(topology).path(*pair)) for pair in pairs] == [2] * 4
