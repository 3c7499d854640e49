"""Data loss after host failures."""

from itertools import combinations

import pytest

from tests.support.hadoop_model import PAPER_DATANODES, PAPER_TOPOLOGY, place_blocks
from workloads.hadoop.hdfs import (
    compute_loss_probability,
    compute_tolerance_level,
    find_lost_blocks,
)
from workloads.hadoop.policies import HOST_AWARE, STOCK


@pytest.mark.parametrize(
    ("policy", "block_count"), [(STOCK, 2), (STOCK, 12), (STOCK, 240), (HOST_AWARE, 30)]
)
def test_tolerance_level_and_loss_probability_match_exhaustive_search(policy, block_count):
    blocks = place_blocks(policy, PAPER_DATANODES, block_count)

    def list_losses(failure_count):
        return [
            bool(find_lost_blocks(blocks, failed_hosts, PAPER_TOPOLOGY))
            for failed_hosts in combinations(PAPER_TOPOLOGY.endpoints[:8], failure_count)
        ]

    level = compute_tolerance_level(blocks, PAPER_TOPOLOGY)
    assert not any(list_losses(level))
    losses = list_losses(level + 1)
    assert compute_loss_probability(blocks, 8, PAPER_TOPOLOGY) == sum(losses) / len(losses) > 0
