from collections import Counter

import pytest

from topologies.errors import InputError
from topologies.routing import routes
from topologies.routing.ecmp import FlowHasher
from topologies.sources import load
from workloads.memory.estimates import FlowSet

RAILS = ["rail0", "rail1", "rail2", "rail3"]
PEERS = [f"peer{index}" for index in range(8)]


def build_rail_fabric(routing="static", has_spine=True):
    """Return hosts `a` and `b` and metal `m` and `n` on all four rails, and `PEERS` on a spine."""
    graph = {
        "rate": "100Gbit",
        "routing": routing,
        "switches": RAILS,
        "hosts": [{"name": name, "switch": RAILS, "vms": 4} for name in "ab"],
        "metal": [{"name": name, "switch": RAILS} for name in "mn"],
    }
    if has_spine:
        graph["switches"] = [*RAILS, "spine"]
        graph["links"] = [{"ends": [rail, "spine"], "rate": "800Gbit"} for rail in RAILS]
        graph["metal"] += [{"name": name, "switch": "spine"} for name in PEERS]
    return load(graph)


def compute_total_gbps(topology, pairs):
    return FlowSet(topology, pairs, 1).compute_fair_rates().sum() * 8 / topology.efficiency / 1e9


def list_switches(path):
    return [port.peer for port in path[:-1]]


@pytest.mark.parametrize("routing", ["static", "ecmp"])
@pytest.mark.parametrize(
    "pairs",
    [
        [(f"a-vm{number}", f"b-vm{number}") for number in range(1, 5)],
        [(f"a-vm{number}", f"b-vm{number % 4 + 1}") for number in range(1, 5)],
        [("m", "n")] * 4,
        [(peer, "m") for peer in PEERS[::2]],
        [("m", peer) for peer in PEERS[::2]],
        [("m", f"a-vm{number}") for number in range(1, 5)],
        [(f"a-vm{number}", "m") for number in range(1, 5)],
    ],
    ids=["VMs", "VMs across rails", "metal", "incast", "fan-out", "to VMs", "from VMs"],
)
def test_four_flows_saturate_four_adapters(routing, pairs):
    assert compute_total_gbps(build_rail_fabric(routing), pairs) == pytest.approx(400)


def test_main_addresses_are_spread_over_the_rails():
    metal = [{"name": name, "switch": RAILS} for name in PEERS]
    routing = routes(load({"switches": RAILS, "metal": metal}))
    for pairs in ([(peer, "peer0") for peer in PEERS[4:]], [("peer0", peer) for peer in PEERS[4:]]):
        assert sorted(routing.path(*pair)[0].peer for pair in pairs) == RAILS


def test_a_vm_is_limited_to_its_adapter():
    topology = build_rail_fabric()
    assert compute_total_gbps(topology, [("a-vm2", peer) for peer in PEERS]) == pytest.approx(100)
    assert compute_total_gbps(topology, [("m", "a-vm2")] * 4) == pytest.approx(100)


@pytest.mark.parametrize("has_spine", [True, False])
def test_metal_flows_and_acknowledgements_stay_on_one_rail(has_spine):
    topology = build_rail_fabric(has_spine=has_spine)
    routing, hasher = routes(topology), FlowHasher(topology, 1)
    for rail in RAILS * 2:
        flow_hash = hasher.get_next_hash("m", "n")
        assert flow_hash < 16
        assert list_switches(routing.path("m", "n", flow_hash)) == [rail]
        reverse_path = routing.get_reverse_path("m", "n", flow_hash)
        assert [port.node for port in reverse_path] == ["n", rail]
        assert routing.get_flow_ports("m", "n", flow_hash, reverse=True).required == reverse_path


def test_a_vm_on_another_plane_sends_on_the_plane_of_the_destination():
    routing = routes(build_rail_fabric(has_spine=False))
    assert list_switches(routing.path("a-vm1", "b-vm3", 0)) == ["rail2"]
    assert list_switches(routing.get_reverse_path("a-vm1", "b-vm3", 0)) == ["rail0"]


@pytest.mark.parametrize(
    "rates", [("100Gbit", "400Gbit"), ("400Gbit", "100Gbit"), ("250Gbit",) * 2]
)
def test_flows_are_spread_in_proportion_to_adapter_rates(rates):
    links = [{"ends": ["m", "leaf"], "rate": rate} for rate in ("100Gbit", "400Gbit")]
    links += [{"ends": ["n", "leaf"], "rate": rate} for rate in rates]
    topology = load({"switches": ["leaf"], "metal": [{"name": "m"}, {"name": "n"}], "links": links})
    routing, hasher = routes(topology), FlowHasher(topology, 1)
    paths = [routing.path("m", "n", hasher.get_next_hash("m", "n")) for _ in range(100)]
    for port, flow_count in Counter(port for path in paths for port in path).items():
        assert flow_count == pytest.approx(100 * port.rate_bps / 500e9, abs=1)


def test_destinations_on_one_leaf_get_different_spines():
    spines, leaves = ["s1", "s2", "s3", "s4"], ["x", "y"]
    for vm_count, host_count in ((4, 1), (1, 4)):
        hosts = [
            {"name": f"{leaf}{index}", "switch": [leaf] * 4, "vms": vm_count}
            for leaf in leaves
            for index in range(host_count)
        ]
        links = [[leaf, spine] for leaf in leaves for spine in spines]
        graph = {"rate": "100Gbit", "switches": leaves + spines, "hosts": hosts, "links": links}
        topology = load(graph)
        pairs = list(zip(topology.workers[:4], topology.workers[4:], strict=True))
        assert compute_total_gbps(topology, pairs) == pytest.approx(400)


def test_link_down_moves_only_the_traffic_of_that_adapter():
    routing = routes(build_rail_fabric().with_link("a", "rail1", up=False))
    for index, rail in enumerate(["rail0", "rail0", "rail2", "rail3"], 1):
        assert routing.path(f"a-vm{index}", "peer0", 0)[0].peer == rail
        assert routing.path("peer0", f"a-vm{index}", 0)[-1].node == rail


def test_new_flows_avoid_an_adapter_while_it_is_down():
    topology = build_rail_fabric()
    hasher = FlowHasher(topology, 1)
    for changed, rails in (
        (topology.with_link("m", "rail0", up=False), RAILS[1:]),
        (topology, RAILS),
    ):
        hasher.set_topology(changed)
        paths = [
            routes(changed).path("peer0", "m", hasher.get_next_hash("peer0", "m"))
            for _ in range(3 * len(rails))
        ]
        assert Counter(path[-1].node for path in paths) == dict.fromkeys(rails, 3)


def test_migration_takes_the_least_used_adapter_and_keeps_other_paths():
    before = build_rail_fabric()
    after = before.with_vm_on("b-vm3", "a").with_vm_on("a-vm1", "b")
    assert after.get_host_link("b-vm3").peer == "rail0"
    assert after.get_host_link("a-vm1").peer == "rail2"
    assert after.hardware == before.hardware
    assert before.with_vm_on("a-vm2", "a") == before
    for vm in set(before.list_names("vm")) - {"b-vm3", "a-vm1"}:
        assert routes(after).path("peer0", vm, 0) == routes(before).path("peer0", vm, 0)
    assert list_switches(routes(after).path("peer0", "a-vm1", 0)) == ["spine", "rail2"]


def test_a_vm_is_in_the_rack_of_its_host():
    topology = build_rail_fabric()
    assert (topology.rack_of("a-vm3"), topology.get_host_link("a-vm3").peer) == ("rail0", "rail2")
    assert topology.locality("a-vm3", "b-vm2") == "rack"


def test_too_many_adapters_for_a_subnet_are_rejected():
    with pytest.raises(InputError, match="251 adapters, above the limit of 250"):
        load({"switches": ["leaf"], "metal": [{"name": "m", "switch": ["leaf"] * 251}]})
