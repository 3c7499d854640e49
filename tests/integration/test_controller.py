"""The OpenFlow controller and users' apps, on real Open vSwitch."""

import pytest

import testbed
from testbed.errors import TestbedError
from tests.support.helpers import measure_iperf_rates

TOPOLOGY = "leaf-spine,spines=1,leaves=2,hosts=1,vms=1,rate=40Mbit"

ONE_WAY_APP = """
from testbed.ovs.app import FabricApp, add_flow, ipv4_match
from topologies.routing import routes

class OneWay(FabricApp):
    def install(self):
        topology = self.fabric.topology
        self.logger.info("workers: %s", topology.workers)
        for port in routes(topology).path("h1-vm1", "h2-vm1")[1:]:
            datapath = self.fabric.datapaths[port.node]
            match = ipv4_match(datapath, ipv4_dst=topology.node("h2-vm1").ip)
            add_flow(datapath, 1000, match, datapath.ofproto_parser.OFPActionOutput(port.number))
"""
FAULTY_APP = """
from os_ken.base.app_manager import OSKenApp
from os_ken.controller import ofp_event, handler

class Faulty(OSKenApp):
    @handler.set_ev_cls(ofp_event.EventOFPSwitchFeatures, handler.CONFIG_DISPATCHER)
    def on_features(self, event):
        raise KeyError("planted")
"""


def test_controller_exit_is_reported_and_restart_keeps_shaping(cli, name):
    cli(
        "up",
        TOPOLOGY.replace("spines=1", "spines=2,routing=ecmp"),
        "--switch",
        "ovs",
        "--name",
        name,
    )
    with testbed.attach(name) as net:
        pid = (
            net["leaf1"].cmd("ps -o pid= -o args= --ppid 1 | awk '/_[c]ontrol/ {print $1}'").strip()
        )
        net["leaf1"].cmd(f"kill -9 {pid}; while kill -0 {pid}; do sleep .01; done")
        for arguments in (["status"], ["counters"], ["link", "down", "h1", "leaf1"]):
            assert "the controller has exited" in cli(*arguments, "--name", name, status=1).stderr
        cli("controller", "restart", "--name", name)
        cli("status", "--name", name)
        assert 0.94 <= measure_iperf_rates(net, [("h1-vm1", "h2-vm1")])[0] / 40e6 <= 1.02
        assert net["leaf1"].cmd("tc qdisc").count("qdisc htb") == 10


def test_user_controller_replaces_routing_app(cli, name, tmp_path):
    (tmp_path / "user_app.py").write_text(ONE_WAY_APP)
    cli("up", TOPOLOGY, "--switch", "ovs", "--controller", "user_app.py", "--name", name)
    assert "workers: ['h1-vm1', 'h2-vm1']" in cli("controller", "log", "--name", name).stdout
    resolve_peer = ["ip", "neigh", "add", "10.0.1.2", "lladdr", "02:00:00:00:00:02", "dev", "ib0"]
    cli("exec", "--name", name, "h1", "--", *resolve_peer)  # the app drops ARP
    cli("exec", "--name", name, "h1-vm1", "--", "ping", "-c1", "-W1", "h2-vm1", status=1)
    flows = cli("exec", "--name", name, "spine1", "--", "ovs-ofctl", "dump-flows", "spine1").stdout
    assert flows.count("priority=") == flows.count("n_packets=1,") == 1


@pytest.mark.parametrize(
    ("code", "cause"),
    [(FAULTY_APP, "planted"), ("x = 1", "no subclass of OSKenApp"), ("import nope", "'nope'")],
    ids=["handler", "empty", "import"],
)
def test_faulty_app_fails_up_with_its_cause(tmp_path, code, cause):
    (tmp_path / "user_app.py").write_text(code)
    with (
        pytest.raises(TestbedError, match=cause),
        testbed.up(TOPOLOGY, switch="ovs", app=tmp_path / "user_app.py"),
    ):
        pass


@pytest.mark.slow
def test_reroute_app_speeds_up_colliding_flows(tmp_path):
    trials = testbed.run("reroute", tmp_path, {"repeats": 1, "byte_scale": 250}).trials
    assert trials["valid"].all()
    static, rerouted = trials["makespan_s"]
    assert rerouted < 0.8 * static
