"""The attachment of the client to a topology."""

from topologies.sources import load
from workloads.replay.client import attach_client

TOPOLOGY = load("fat-tree,k=4,vms=0,rate=8Gbit")


def test_client_attaches_to_rack_or_core_switch():
    assert attach_client(TOPOLOGY, "rack", 1, None).lines[0].node == "leaf1"
    assert attach_client(TOPOLOGY, "core", 1, None).lines[0].node == "core1"


def test_client_adapters_get_unique_addresses():
    nodes = attach_client(TOPOLOGY, "core", 4, None).topology.nodes
    addresses = [node.ip for node in nodes if node.ip]
    assert len(set(addresses)) == len(addresses) == 20
