import numpy as np
import pytest

from workloads.memory.flow_sets import (
    PathChanges,
    compute_credit_rates,
    compute_max_min_differences,
    compute_max_min_rates,
)
from workloads.memory.state import NONE


def test_sets_are_independent():
    paths = [[[0, 1], [0, NONE], [1, NONE]], [[0, NONE], [NONE, NONE], [1, NONE]]]
    rates = compute_max_min_rates(np.array(paths, np.int32), np.array([4.0, 10.0]))
    assert rates.tolist() == [[2, 2, 8], [4, 0, 10]]


@pytest.mark.parametrize("seed", range(10))
def test_differences_equal_those_of_full_solves(seed):
    rng = np.random.default_rng(seed)

    def draw_paths(count):
        paths = np.array([rng.permutation(12)[:4] for _ in range(count)], np.int32)
        paths[np.arange(4) >= rng.integers(0, 5, (count, 1))] = NONE
        return paths

    paths, capacities, weights = draw_paths(20), rng.choice([1.0, 2.0, 5.0], 12), rng.random(20)
    flows = np.array([rng.permutation(20)[:3] for _ in range(8)], np.int32)
    changes = PathChanges(np.arange(8, dtype=np.int32).repeat(3), flows.ravel(), draw_paths(24))
    changed_sets = np.tile(paths, (9, 1, 1))  # the last scenario changes nothing
    changed_sets[changes.scenarios, changes.flows] = changes.paths
    totals = compute_max_min_rates(changed_sets, capacities) @ weights
    differences = compute_max_min_differences(paths, capacities, weights, changes, 9)
    assert differences == pytest.approx(totals - totals[-1], abs=1e-8)


def test_credit_rates_are_fair_between_inputs_and_only_returned_if_converged():
    """Two flows reach port 4 through port 3, and one directly."""
    paths = np.array([[0, 3, 4], [1, 3, 4], [2, 4, NONE], [NONE] * 3], np.int32)
    assert compute_credit_rates(paths, np.ones(5), (1000, 1e9)) == pytest.approx(
        [0.25, 0.25, 0.5, 0]
    )
    assert compute_credit_rates(paths, np.ones(5), (0, 0.0)) is None
