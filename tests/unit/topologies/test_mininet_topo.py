"""A Mininet `Topo` as a topology."""

import re
from itertools import permutations

import pytest
import yaml
from mininet.link import TCLink
from mininet.topo import Topo

from topologies.errors import InputError
from topologies.exporters.yaml_graph import FORMATS
from topologies.routing import routes
from topologies.sources import load, make_source_absolute
from workloads.experiments.spec import read_experiment

CUSTOM_FILE = """
from mininet.topo import Topo

class Star(Topo):
    def build(self, hostCount=2, delay=None):
        print("building")
        self.addSwitch("s1")
        for number in range(hostCount):
            self.addLink(self.addHost(f"h{number}"), "s1", delay=delay)

topos = {"star": Star, "broken": lambda: 1 / 0, "number": lambda: 3}
"""


def build_pair(host=(), switch=(), link=()):
    topo = Topo()
    topo.addSwitch("s1", **dict(switch))
    topo.addLink(topo.addHost("h1", **dict(host)), "s1", **dict(link))
    topo.addLink(topo.addHost("h2"), "s1")
    return topo


def build_ring():
    """Three switches in a loop, with a parallel link and a host on two of them."""
    topo = Topo()
    for name in ("agg1", "core1", "s7"):
        topo.addSwitch(name)
    topo.addHost("a", ip="192.168.1.7/24", mac="0:0:0:0:A:1")
    topo.addHost("b")
    topo.addHost("c")
    topo.addLink("a", "agg1", port2=9, intfName1="wan", bw=2.5, delay="5ms", loss=2, cls=TCLink)
    topo.addLink("b", "core1", delay=250)
    topo.addLink("b", "s7", params1={"ip": "172.16.0.2/16"})
    topo.addLink("c", "s7")
    for ends in (("agg1", "core1"), ("agg1", "core1"), ("core1", "s7"), ("s7", "agg1")):
        topo.addLink(*ends)
    return topo


def test_values_are_kept():
    topology = load(build_ring())
    addresses = [(node.ip, node.prefix_length) for node in map(topology.node, "abc")]
    assert addresses == [("192.168.1.7", 24), ("10.0.0.2", 8), ("10.0.0.3", 8)]
    assert topology.adapter_ips == {"b": ["10.255.0.1", "172.16.0.2"]}
    port = topology.get_host_link("a")
    assert (port.interface, port.config.mac, port.peer_number) == ("wan", "00:00:00:00:0a:01", 9)
    assert (port.rate_bps, port.delay_s, port.loss) == (2.5e6, 0.005, 0.02)
    assert topology.ports_of["agg1"][9].interface == "agg1-eth9"
    assert [port.interface for port in topology.adapters_of["b"]] == ["b-eth0", "b-eth1"]
    assert topology.get_host_link("b").delay_s == pytest.approx(250e-6)
    assert (topology.get_host_link("c").rate_bps, topology.mtu) == (1e9, 1500)
    assert topology.datapath_ids == {"agg1": 1, "core1": 2, "s7": 7}
    assert "core1 0x2" in topology.notes[0]


@pytest.mark.parametrize("routing", ["static", "ecmp"])
def test_every_address_is_routed_also_after_a_fault(routing):
    topology = load(build_ring(), {"routing": routing})
    for changed in (topology, topology.with_link("b", "s7", up=False)):
        for source, target in permutations("abc", 2):
            for flow_hash in (None, 0, 1):
                assert (
                    routes(changed).get_flow_ports(source, target, flow_hash).possible[-1].peer
                    == target
                )


def test_every_export_works_and_yaml_loads_as_an_equal_topology():
    topology = load(build_ring())
    exports = {name: export(topology) for name, export in FORMATS.items()}
    assert all("agg1" in text for text in exports.values())
    assert load(yaml.safe_load(exports["yaml"])) == topology


@pytest.mark.parametrize(
    ("source", "host_count", "switch_count", "link_count"),
    [
        ("single,3", 3, 1, 3),
        ("linear,3,2", 6, 3, 8),
        ("tree,depth=2,fanout=3", 9, 4, 12),
        ("torus,3,3", 9, 9, 27),
    ],
)
def test_builtin_sizes(source, host_count, switch_count, link_count):
    topology = load(source)
    counts = len(topology.workers), len(topology.list_names("switch")), len(topology.links)
    assert (topology.name, counts) == (source, (host_count, switch_count, link_count))


def test_arguments_go_to_the_topo_and_general_keys_to_the_graph(tmp_path, capsys, monkeypatch):
    (tmp_path / "custom.py").write_text(CUSTOM_FILE)
    topology = load("custom.py:star,delay=2ms,rate=10Mbit", {"hostcount": 3}, tmp_path)
    assert topology.workers == ["h0", "h1", "h2"]
    assert {(link.rate_bps, link.delay_s) for link in topology.links} == {(10e6, 0.002)}
    assert capsys.readouterr().out == ""
    monkeypatch.chdir(tmp_path)
    assert make_source_absolute("custom.py:star,3") == f"{tmp_path}/custom.py:star,3"
    assert load("custom.py:single,4").workers == ["h1", "h2", "h3", "h4"]


def test_experiment_takes_a_topo_object():
    experiment, _ = read_experiment({"workload": "traffic", "topology": build_ring()})
    assert load(experiment.topology) == load(build_ring())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("custom.py", "found: star, broken, number"),
        ("custom.py:stra", "did you mean 'star'"),
        ("custom.py:broken", "line 11: ZeroDivisionError"),
        ("custom.py:number", "expected an instance"),
        ("custom.py:star,size=3", "unexpected keyword argument 'size'"),
        ("missing.py:star", "missing.py"),
        ("single,hosts=3", "unknown key 'hosts'"),
        ("torus,2,2", "3x3"),
        ("tree,30", "the limit is 50,000"),
    ],
)
def test_invalid_source(tmp_path, source, message):
    (tmp_path / "custom.py").write_text(CUSTOM_FILE)
    with pytest.raises(InputError, match=re.escape(message)):
        load(source, directory=tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"host": {"cpu": 0.5}}, "host h1: cpu=0.5 is not supported"),
        ({"host": {"cls": Topo}}, "cls='mininet.topo.Topo' is not supported"),
        ({"host": {"ip": None}}, "ip=None"),
        ({"host": {"ip": "10.0.0.2"}}, "which is an address of h1"),
        ({"host": {"ip": "10.0.0.255/24"}}, "the broadcast address"),
        ({"host": {"ip": "127.0.0.5"}}, "reserved"),
        ({"host": {"mac": "01:00:00:00:00:01"}}, "not a unicast MAC"),
        ({"switch": {"stp": True}}, "switch s1: stp=True"),
        ({"switch": {"dpid": "xyz"}}, "hex digits"),
        ({"link": {"max_queue_size": 10}}, "link h1 to s1: max_queue_size=10"),
        ({"link": {"jitter": "1ms"}}, "jitter='1ms'"),
        ({"link": {"params1": {"bw": 5}}}, "params1: bw=5"),
        ({"link": {"bw": 0}}, "bw=0"),
        ({"link": {"loss": 80}}, "loss=80"),
        ({"link": {"port2": 0}}, "count from 1"),
        ({"link": {"port2": 2}}, "cabled twice"),
        ({"link": {"intfName2": "s1-eth2"}}, "the same interface name"),
        ({"link": {"intfName1": "sixteen-letters-"}}, "cannot be an interface name"),
    ],
)
def test_unsupported_option(options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(build_pair(**options))


def test_unsupported_graphs():
    direct, isolated, colliding = build_pair(), build_pair(), build_pair(switch={"dpid": "a"})
    direct.addLink("h1", "h2")
    isolated.addHost("h3")
    colliding.addLink("s1", colliding.addSwitch("s2", dpid="00:0a"))
    cases = ((direct, "between two hosts"), (isolated, "no link"), (colliding, "same datapath ID"))
    for topo, message in cases:
        with pytest.raises(InputError, match=message):
            load(topo)
