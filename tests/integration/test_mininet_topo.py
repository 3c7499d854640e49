"""A Mininet `Topo` on a running testbed, and in experiments."""

import json

import pandas
import pytest
from mininet.topo import Topo

import testbed
from tests.support.helpers import measure_iperf_rates

CUSTOM_FILE = """
from mininet.topo import Topo

class Dumbbell(Topo):
    def build(self, bw):
        self.addLink(self.addSwitch("s1"), self.addSwitch("s2"), bw=bw)
        for number in range(4):
            self.addLink(self.addHost(f"h{number}"), f"s{number % 2 + 1}", bw=100)

topos = {"dumbbell": Dumbbell}
"""


class Ring(Topo):
    def build(self):
        for name in ("s1", "s2", "core1"):
            self.addSwitch(name, dpid="abc" if name == "s2" else None)
        self.addHost("h1", ip="192.168.1.7/24", mac="00:00:00:00:0a:01")
        self.addHost("h2", mac="00:00:00:00:0a:02")
        self.addHost("h3")
        self.addLink("h1", "s1", port2=9, intfName1="wan", addr2="00:00:00:00:0b:01", bw=10)
        self.addLink("h2", "s2")
        self.addLink("h2", "core1", params1={"ip": "172.16.0.2/16"})
        self.addLink("h3", "core1")
        for ends in (("s1", "s2"), ("s1", "s2"), ("s2", "core1"), ("core1", "s1")):
            self.addLink(*ends)


@pytest.mark.parametrize("switch", ["linux", "ovs"])
def test_values_are_kept_and_traffic_flows(switch):
    with testbed.up(Ring(), switch=switch) as net:
        h1, h2, h3 = net.hosts
        assert (h1.IP(), h1.MAC(), h1.intfNames()) == ("192.168.1.7", "00:00:00:00:0a:01", ["wan"])
        assert (h2.IP(), h2.IP("h2-eth1"), h2.ports[h2.intf()]) == ("10.0.0.2", "172.16.0.2", 0)
        device = h1.cmd("ip address show wan")
        assert "192.168.1.7/24" in device and "00:00:00:00:0a:01" in device
        assert "10.0.0.3/8" in h3.cmd("ip address show h3-eth0")
        assert "s1-eth9" in net["s1"].cmd("ip link")
        if switch == "ovs":
            assert "9(s1-eth9)" in net["s1"].cmd("ovs-ofctl show s1")
            assert "dpid:0000000000000abc" in net["s2"].cmd("ovs-ofctl show s2")
        # 1448 of a frame's 1514 bytes are payload.
        assert 0.9 <= measure_iperf_rates(net, [("h3", "h1")])[0] / 10e6 <= 1
        for status in ("down", "up"):
            net.configLinkStatus("h2", "s2", status)
            assert net.pingAll(timeout=2) == 0
            assert " 0% packet loss" in h1.cmd("ping -c1 -W2 172.16.0.2")


def test_stored_run_does_not_need_the_custom_file(cli, tmp_path):
    (tmp_path / "custom.py").write_text(CUSTOM_FILE)
    (tmp_path / "flows.csv").write_text("src,dst,size\nh0,h1,1448000\nh2,h3,1448000\n")
    experiment = {"workload": "traffic", "backend": "simulation", "repeats": 1}
    experiment["settings"] = {"pattern": "csv", "file": "flows.csv"}
    (tmp_path / "flows.yaml").write_text(json.dumps(experiment))
    cli("run", "flows.yaml", "--custom", "custom.py", "--topo", "dumbbell,10", "--out", "first")
    (tmp_path / "custom.py").unlink()
    cli("run", "first/manifest.json", "--out", "second")
    cli("report", "first")
    trials = pandas.read_csv(tmp_path / "second" / "trials.csv")
    assert list(trials["makespan_s"]) == [pytest.approx(2000 * 1514 * 8 / 10e6, rel=1e-3)]
