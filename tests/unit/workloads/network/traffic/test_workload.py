"""Traffic patterns."""

import pytest

from topologies.sources import load
from workloads.network.traffic.workload import Traffic

LEAF_SPINE = "leaf-spine,spines=1,leaves=2,hosts=2,vms=2,rate=8Gbit"


@pytest.mark.parametrize(
    ("pattern", "flow_count", "sender_count", "receiver_count"),
    [("incast", 6, 6, 1), ("permutation", 8, 8, 8), ("all-to-all", 56, 8, 8)],
)
def test_pattern_flow_and_endpoint_counts(pattern, flow_count, sender_count, receiver_count):
    flows = Traffic(pattern=pattern).generate_flows(load(LEAF_SPINE), seed=1)
    assert all(flow.src != flow.dst for flow in flows)
    assert len(flows) == flow_count
    assert len({flow.src for flow in flows}) == sender_count
    assert len({flow.dst for flow in flows}) == receiver_count
