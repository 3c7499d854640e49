"""Matching of tasks to free containers."""

from collections import Counter
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from tests.support.hadoop_model import POLICIES, SEEDS, generate_locations
from workloads.hadoop.policies import HOST_AWARE
from workloads.hadoop.yarn.matching import TaskBacklog


@given(generate_locations(), POLICIES, st.integers(1, 30), SEEDS)
def test_each_task_gets_the_nearest_free_container(locations, policy, task_count, seed):
    rng, nodes = Random(seed), list(locations)
    preferred_nodes = {task: rng.choices(nodes, k=rng.randint(1, 3)) for task in range(task_count)}
    free_containers = {node: rng.randint(0, 2) for node in nodes}

    def get_locality_level(task, node):
        preferred = [locations[name] for name in preferred_nodes[task]]
        if node in preferred_nodes[task]:
            return 0
        if policy is HOST_AWARE and locations[node].host in {other.host for other in preferred}:
            return 1
        if locations[node].rack in {other.rack for other in preferred}:
            return 2
        return 3

    remaining, matched_tasks = Counter(free_containers), []
    backlog = TaskBacklog(preferred_nodes, policy, locations)
    for task, node in backlog.match_all_levels(dict(free_containers)):
        best_level = min(get_locality_level(task, other) for other in remaining.elements())
        assert get_locality_level(task, node) == best_level
        assert remaining[node] > 0
        remaining[node] -= 1
        matched_tasks.append(task)
    expected_count = min(task_count, sum(free_containers.values()))
    assert len(set(matched_tasks)) == len(matched_tasks) == expected_count
