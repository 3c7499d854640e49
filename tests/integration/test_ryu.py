"""Apps that import `ryu`, on real Open vSwitch."""

import json
import sys

import pytest

import testbed
from testbed.errors import TestbedError
from testbed.polling import wait_until
from tests.support.helpers import get_bytes_by_port
from tests.support.paths import PROJECT_ROOT

APPS = PROJECT_ROOT / "tests/support/ryu_apps"
TREE = "leaf-spine,spines=1,leaves=2,hosts=1,vms=0,rate=20Mbit"
TRANSFER_BYTES = 200_000
RECEIVER = """
import socket
listener = socket.create_server(("", 5001))
print(flush=True)
print(len(listener.accept()[0].makefile("rb").read()))
"""
SENDER = (
    f"import socket; socket.create_connection(('n2', 5001), 30).sendall(bytes({TRANSFER_BYTES}))"
)
HTTP_CLIENT = """
import http.client, sys
connection = http.client.HTTPConnection("127.0.0.1", 8080, timeout=30)
connection.request(*sys.argv[1:])
response = connection.getresponse()
print(response.read().decode() if response.status == 200 else response.status)
"""


def run_python(node, code, *arguments):
    process = node.popen([sys.executable, "-c", code, *arguments])
    output, errors = process.communicate(timeout=60)
    assert process.returncode == 0, errors
    return output


def check_tcp_and_counters(net):
    with net["n2"].popen([sys.executable, "-c", RECEIVER]) as receiver:
        try:
            receiver.stdout.readline()
            run_python(net["n1"], SENDER)
            assert int(receiver.communicate(timeout=60)[0]) == TRANSFER_BYTES
        finally:
            receiver.kill()
    assert TRANSFER_BYTES < get_bytes_by_port(net)["spine1", "port2"] < 1.2 * TRANSFER_BYTES


def wait_for_last_log_line(net, expected):
    def read_last_lines():
        return net.client.read_controller_log().splitlines()[-1:]

    wait_until(lambda: read_last_lines() == [expected], timeout_s=60, interval_s=0.05)
    assert read_last_lines() == [expected]


def format_switch_links(topology):
    ids = {name: number for number, name in enumerate(topology.list_names("switch"), 1)}
    links = [link for link in topology.links if link.up and {link.a, link.b} <= ids.keys()]
    forward = [(ids[link.a], link.a_port, ids[link.b], link.b_port) for link in links]
    return str(sorted(forward + [(*link[2:], *link[:2]) for link in forward]))


@pytest.mark.parametrize(
    ("version", "wire_version", "app"),
    [("1.0", 1, "learning_switch.py"), ("1.3", 4, "learning_switch")],
)
def test_learning_switch_carries_tcp(monkeypatch, version, wire_version, app):
    monkeypatch.setenv("OPENFLOW_VERSION", version)
    with testbed.up(TREE, switch="ovs", controller=APPS / app) as net:
        assert net.client.read_controller_log().count(f"version {wire_version}\n") == 3
        check_tcp_and_counters(net)
        assert net["leaf1"].cmd("ovs-ofctl dump-flows spine1").count("priority=1,") == 2
        for state in ("down", "up"):
            net.configLinkStatus("n1", "leaf1", state)
            wait_for_last_log_line(net, f"switch 1 port 1 {state}")


def test_discovery_finds_every_link_of_a_fat_tree():
    with testbed.up("fat-tree,k=4,vms=0", switch="ovs", app=APPS / "link_list.py") as net:
        topology = net.client.get_setup().topology
        assert format_switch_links(topology).count("(") == 2 * 32
        wait_for_last_log_line(net, format_switch_links(topology))
        link = next(link for link in topology.links if "core" in link.a + link.b)
        net.configLinkStatus(link.a, link.b, "down")
        wait_for_last_log_line(net, format_switch_links(net.client.get_setup().topology))


@pytest.mark.slow
@pytest.mark.parametrize("wire_version", [1, 3, 5], ids=["1.0", "1.2", "1.4"])
def test_discovery_and_counters_under_other_versions(tmp_path, wire_version):
    code = (APPS / "link_list.py").read_text() + f"\nLinkList.OFP_VERSIONS = [{wire_version}]"
    (tmp_path / "json.py").write_text(code)  # its name is taken
    with testbed.up(TREE, switch="ovs", controller=tmp_path / "json.py") as net:
        wait_for_last_log_line(net, format_switch_links(net.client.get_setup().topology))
        log = net.client.read_controller_log()
        assert not wait_until(lambda: net.client.read_controller_log() != log, 16, 1), (
            "a link timed out"
        )
        assert get_bytes_by_port(net)["spine1", "port2"] >= 5 * 60  # an LLDP frame every second


def test_bundled_switch_with_rest_endpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "settings.txt").write_text("from the working directory")
    with testbed.up(TREE, switch="ovs", controller=APPS / "rest_switch.py") as net:
        assert net.client.read_controller_log() == "from the working directory\ntimed out\n"
        check_tcp_and_counters(net)
        table = run_python(net["leaf1"], HTTP_CLIENT, "GET", f"/table/{1:016x}")
        assert json.loads(table) == {net["n1"].MAC(): 1, net["n2"].MAC(): 2}
        assert int(run_python(net["leaf1"], HTTP_CLIENT, "PUT", f"/table/{1:016x}")) == 404


@pytest.mark.slow
def test_bundled_openflow_10_switch_carries_tcp():
    with testbed.up(TREE, switch="ovs", controller="ryu.app.simple_switch") as net:
        check_tcp_and_counters(net)
        assert net["leaf1"].cmd("ovs-ofctl dump-flows spine1").count("dl_src=") == 2


@pytest.mark.parametrize(
    ("app", "cause"),
    [
        ("imports.py", "the Ryu module ryu.app.ofctl_rest is not available"),
        pytest.param("ryu.cmd.manager", "the Ryu module ryu.cmd is not", marks=pytest.mark.slow),
        pytest.param(
            "ryu.app.simple_switch",
            "RoutingApp supports 1.3; SimpleSwitch supports 1.0",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_unusable_app_fails_with_its_cause(tmp_path, app, cause):
    (tmp_path / "imports.py").write_text("from ryu.app import ofctl_rest")
    with (
        pytest.raises(TestbedError, match=cause) as error,
        testbed.up(TREE, switch="ovs", app=tmp_path / app),
    ):
        pass
    assert "Traceback" not in str(error.value)


@pytest.mark.slow
@pytest.mark.parametrize("controller", ["ryu.app.simple_switch_13", "flood.py"])
def test_down_ends_a_broadcast_storm(cli, name, tmp_path, controller):
    """The storm passes through the controller, or stays in the switches."""
    (tmp_path / "flood.py").write_text(
        "from testbed.ovs.app import FabricApp, add_flow\n"
        "class Flood(FabricApp):\n"
        "  def install(self):\n"
        "    for switch in self.fabric.datapaths.values():\n"
        "      parser = switch.ofproto_parser\n"
        "      add_flow(switch, 0, parser.OFPMatch(), parser.OFPActionOutput(switch.ofproto.OFPP_FLOOD))"
    )
    loops = "leaf-spine,spines=3,leaves=3,hosts=1,vms=0,rate=10Mbit"
    cli("up", loops, "--switch", "ovs", "--controller", controller, "--name", name)
    cli("exec", "--name", name, "n1", "--", "ping", "-c1", "-W2", "n2", status=None)

    def count_packets():
        return sum(
            row["tx_packets"]
            for row in json.loads(cli("counters", "--json", "--name", name).stdout)
        )

    assert wait_until(lambda: count_packets() > 5000, timeout_s=30, interval_s=0.1)
    cli("down", "--name", name, timeout=30)
    assert "no testbed named" in cli("status", "--name", name, status=1).stderr


def test_long_log_keeps_its_last_lines(tmp_path):
    app = tmp_path / "verbose.py"
    app.write_text(
        "from ryu.base.app_manager import RyuApp\n"
        "class Verbose(RyuApp):\n"
        "    def start(self):\n"
        "        print(*range(1_000_000), sep='\\n', flush=True)\n"
        "        super().start()\n"
    )
    with testbed.up(TREE, switch="ovs", controller=app) as net:
        read_log = net.client.read_controller_log
        assert wait_until(lambda: len(read_log()) < 2**20, timeout_s=60, interval_s=0.2)
        marker, first, *lines = read_log().splitlines()
        assert marker == "[earlier lines were deleted]"
        assert lines == [str(number) for number in range(int(first) + 1, 1_000_000)]
