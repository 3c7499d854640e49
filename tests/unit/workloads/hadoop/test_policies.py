"""Replica placement, replica selection and policy names."""

from itertools import combinations
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.hadoop_model import (
    PAPER_DATANODES,
    PAPER_TOPOLOGY,
    POLICIES,
    SEEDS,
    generate_locations,
    place_blocks,
)
from topologies.errors import InputError
from topologies.sources import load
from workloads.hadoop.deployment import Config
from workloads.hadoop.hdfs import compute_tolerance_level, find_lost_blocks
from workloads.hadoop.locations import DataNodes, get_locations
from workloads.hadoop.policies import HOST_AWARE, STOCK, Policies, parse_policies

THREE_RACKS = load("leaf-spine,spines=1,leaves=3,hosts=2,vms=2")
THREE_RACK_DATANODES = DataNodes(THREE_RACKS.workers, get_locations(THREE_RACKS))

with_nearest_localities = pytest.mark.parametrize(
    ("policy", "expected"), [(STOCK, {"host", "rack"}), (HOST_AWARE, {"host"})]
)


def test_stock_placement_shares_hosts_at_computed_probability():
    """The tolerances are 3.5 standard errors."""
    blocks = place_blocks(STOCK, PAPER_DATANODES, 48_000)
    host_counts = [len(block.get_hosts(PAPER_TOPOLOGY)) for block in blocks]
    single_host_probability = (7 / 63) * (6 / 62)
    shared_fraction = 1 - host_counts.count(3) / len(blocks)
    assert shared_fraction == pytest.approx(1 - (56 / 63) * (48 / 62), abs=0.0075)
    assert host_counts.count(1) / len(blocks) == pytest.approx(single_host_probability, abs=0.0017)
    files_at_risk = [1 in host_counts[start : start + 240] for start in range(0, len(blocks), 240)]
    expected = 1 - (1 - single_host_probability) ** 240
    assert sum(files_at_risk) / len(files_at_risk) == pytest.approx(expected, abs=0.065)


def test_host_aware_placement_tolerates_any_two_host_failures():
    blocks = place_blocks(HOST_AWARE, PAPER_DATANODES, 240)
    for failed_hosts in combinations(PAPER_TOPOLOGY.endpoints, 2):
        assert not find_lost_blocks(blocks, failed_hosts, PAPER_TOPOLOGY)
    assert compute_tolerance_level(blocks, PAPER_TOPOLOGY) == 2


@given(generate_locations(), st.integers(1, 6), SEEDS)
def test_replicas_never_share_a_failure_domain(locations, replication, seed):
    datanodes = DataNodes(locations, locations)
    writer = Random(seed).choice(list(locations))
    stock = STOCK.place(writer, replication, datanodes, Random(seed))
    host_aware = HOST_AWARE.place(writer, replication, datanodes, Random(seed))
    assert stock[0] == host_aware[0] == writer
    assert len(set(stock)) == len(stock) == min(replication, len(locations))
    hosts = {locations[node].host for node in host_aware}
    assert len(hosts) == len(host_aware) == min(replication, len(datanodes.on_host))


@given(POLICIES, SEEDS)
def test_second_and_third_replicas_share_a_remote_rack(policy, seed):
    for block in place_blocks(policy, THREE_RACK_DATANODES, 5, seed):
        first, second, third = map(THREE_RACKS.rack_of, block.replicas)
        assert first != second == third


@given(POLICIES, SEEDS)
def test_seed_determines_placement(policy, seed):
    blocks = place_blocks(policy, PAPER_DATANODES, 10, seed)
    assert blocks == place_blocks(policy, PAPER_DATANODES, 10, seed)
    assert blocks != place_blocks(policy, PAPER_DATANODES, 10, seed + 1)


@with_nearest_localities
def test_first_replica_is_near_a_writer_without_datanode(policy, expected):
    deployment = Config(mode="distributed").create_deployment(THREE_RACKS)
    datanodes = DataNodes(deployment.datanodes, THREE_RACK_DATANODES.where)
    writer, rng = next(iter(deployment.containers)), Random(1)
    first_replicas = [policy.place(writer, 3, datanodes, rng)[0] for _ in range(30)]
    assert {THREE_RACKS.locality(writer, replica) for replica in first_replicas} == expected


@with_nearest_localities
def test_only_host_aware_reader_prefers_host_to_rack(policy, expected):
    reader, rng = THREE_RACKS.workers[0], Random(1)
    replicas = {THREE_RACKS.locality(reader, node): node for node in THREE_RACKS.workers[1:]}
    orders = [
        policy.read_order(reader, [*replicas.values()], THREE_RACK_DATANODES.where, rng)
        for _ in range(30)
    ]
    assert {THREE_RACKS.locality(reader, order[0]) for order in orders} == expected
    assert {order[-1] for order in orders} == {replicas["off-rack"]}


def test_switch_names_select_policies():
    assert parse_policies("baseline") == Policies()
    assert parse_policies("Reading + scheduling") == (STOCK, HOST_AWARE, HOST_AWARE, HOST_AWARE)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("placment", "did you mean 'placement'"),
        ("no_such_module:Mine", "cannot load"),
        ("pathlib:Path", "not a subclass"),
    ],
)
def test_invalid_policy_name_is_rejected(name, message):
    with pytest.raises(InputError, match=message):
        parse_policies(name)
