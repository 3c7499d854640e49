"""The search for traffic that saturates one port first."""

import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from tests.support.fabrics import fabrics
from topologies.model import TIERS
from topologies.routing import routes
from topologies.sources import load
from workloads.network.contention.bottleneck import find_bottleneck
from workloads.workload import NotApplicableError


@settings(max_examples=40)
@given(fabrics, st.sampled_from(TIERS))
def test_bottleneck_port_saturates_before_other_tiers(topology, tier):
    try:
        bottleneck = find_bottleneck(topology, tier, seed=1)
    except NotApplicableError:
        reject()  # the test fails if too few examples have a bottleneck
    paths = [routes(topology).get_flow_ports(*pair, 0).required for pair in bottleneck.pairs]
    relative_load = {
        port: sum(port in path for path in paths) / port.rate_bps for path in paths for port in path
    }
    assert bottleneck.port.tier == tier
    assert all(bottleneck.port in path for path in paths)
    assert all(
        relative_load[port] < relative_load[bottleneck.port]
        for port in relative_load
        if port.tier != tier
    )


@pytest.mark.parametrize(
    ("tier", "rate_bps", "transfers_to_saturate"),
    [("loopback", 8e9, 1), ("host", 8e9, 1), ("rack", 16e9, 2)],
)
def test_bottleneck_is_found_in_each_tier(tier, rate_bps, transfers_to_saturate):
    topology = load("leaf-spine,spines=1,leaves=2,hosts=4,vms=2,rate=8Gbit,uplink=16Gbit")
    bottleneck = find_bottleneck(topology, tier, seed=1)
    assert (bottleneck.port.tier, bottleneck.port.rate_bps) == (tier, rate_bps)
    assert bottleneck.transfers_to_saturate == transfers_to_saturate
    assert len(bottleneck.pairs) >= transfers_to_saturate
