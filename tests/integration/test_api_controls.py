"""The Python API's counterparts of the commands."""

import json

import pytest

import testbed
from testbed.errors import TestbedError
from topologies.errors import InputError

TOPOLOGY = "leaf-spine,spines=1,leaves=2,hosts=1,vms=2,rate=100Mbit"
TWO_SPINES = TOPOLOGY.replace("spines=1", "spines=2")
pytestmark = pytest.mark.testbed(TOPOLOGY)


def can_ping(net, source, destination):
    return "1 received" in net[source].cmd(f"ping -c1 -W0.5 {destination}")


def list_devices(node):
    return {link["ifname"] for link in json.loads(node.pexec("ip -j link")[0])} - {"lo"}


def test_change_link_sets_shaper_rate(net):
    net.change_link(net["h1"], "leaf1", rate="8Mbit")
    assert net.topology.get_host_link("h1").rate_bps == 8e6
    assert "rate 8Mbit" in net["h1"].cmd("tc class show dev ib0")
    with pytest.raises(InputError, match="needs either"):
        net.change_link("h1", "leaf1")
    with pytest.raises(InputError, match="can only be set down or up"):
        net.change_link("h1-vm1", "h1", state="down", rate="1Mbit")


def test_utilization_of_saturated_and_idle_ports(net):
    """A burst of 200 pings of 4 kB saturates a link of 1 Mbit/s for 6 s."""
    net.change_link("h1", "leaf1", rate="1Mbit")
    with net["h1-vm1"].popen("timeout 10 ping -l200 -s4000 -w5 h2-vm1") as ping:
        ping.stdout.readline()
        rows = net.measure_utilization("200ms")
        ping.kill()
    utilizations = {row["peer"]: row["use"] for row in rows if row["node"] == "h1"}
    assert utilizations == {"h1": 0, "leaf1": pytest.approx(1, abs=0.3)}


@pytest.mark.parametrize(
    "switch",
    [
        pytest.param(name, marks=pytest.mark.testbed(TOPOLOGY, switch=name))
        for name in ("linux", "ovs")
    ],
)
def test_disconnected_vm_stays_isolated_through_migration(net, switch):
    net.disconnect_node("h1-vm1")
    for host, neighbor, remote in (("h1", "h1-vm2", "h2-vm1"), ("h2", "h2-vm1", "h1-vm2")):
        net.migrate_vm("h1-vm1", host)
        status = net.get_status()
        assert (status["switch"], status["links_down"]) == (switch, [["h1-vm1", host]])
        for peer in (neighbor, remote):
            assert not can_ping(net, "h1-vm1", peer)
            assert "Unreachable" in net[peer].cmd("ping -c1 -W5 h1-vm1")
        assert can_ping(net, neighbor, remote)
    (link,) = net.linksBetween(net["h1-vm1"], net["h2"])
    assert not link.intf1.isUp() and not link.intf2.isUp()
    assert "DOWN" in net["h1-vm1"].cmd("cat /sys/class/infiniband/*/ports/1/state")
    net.reconnect_node("h1-vm1")
    assert link.intf1.isUp() and link.intf2.isUp()
    assert net.pingAll(timeout=5) == 0
    net.migrate_vm("h1-vm1", "h1")
    assert net.pingAll(timeout=5) == 0


def test_disconnected_host_keeps_its_loopback(net):
    net.disconnect_node("h1")
    assert can_ping(net, "h1-vm1", "h1-vm2") and not can_ping(net, "h1-vm1", "h2-vm1")
    net.reconnect_node("h1")
    assert can_ping(net, "h1-vm1", "h2-vm1")


def test_objects_follow_changes_by_commands(net, cli):
    h1, h2, vm = net.get("h1", "h2", "h1-vm1")
    link = vm.intf().link
    cli("migrate", "h1-vm1", "h2", "--name", net.client.name)
    for host in (h1, h2):
        assert set(host.intfNames()) == list_devices(host) - {"loopback", "loopback-in"}
    assert link.intf2.node is h2 and link.intf2.IP() == h2.IP()
    assert net.linksBetween(vm, h2) == [link] and net.linksBetween(vm, h1) == []
    assert [set(ends) for ends in net.topo.links() if "h1-vm1" in ends] == [{"h1-vm1", "h2"}]
    cli("link", "down", "h1-vm1", "h2", "--name", net.client.name)
    assert not vm.intf().isUp()
    assert net.get_status() == json.loads(cli("status", "--json", "--name", net.client.name).stdout)
    net.migrate_vm(vm, h1)
    with testbed.attach(net.client.name) as attached:
        assert list(map(str, attached.links)).count(str(link)) == 1
    net.stop()
    assert link.intf2.node is h1


def test_detection_sees_migration(net, tmp_path):
    net.migrate_vm("h1-vm1", "h2")
    result = net.detect_topology(method="mapreduce", timeout=60, out=tmp_path, depth="rack")
    hosts = {location.name: location.host for location in result.places}
    assert hosts["h1-vm1"] == hosts["h2-vm1"] != hosts["h1-vm2"]
    assert f"{net['h1-vm1'].IP()} /leaf2\n" in (tmp_path / "topology.table").read_text()
    with pytest.raises(InputError, match="metod"):
        net.detect_topology(metod="script")


@pytest.mark.testbed(TOPOLOGY, switch="ovs")
def test_controller_restarts(net):
    get_pid = ["pgrep", "-f", "py _control$"]
    previous_pid = net["h1"].pexec(get_pid)[0]
    net.restart_controller()
    assert net["h1"].pexec(get_pid)[0] not in ("", previous_pid)
    assert "Traceback" not in net.read_controller_log() + net.read_log()


def test_errors_of_missing_services(net):
    with pytest.raises(InputError, match="no controller"):
        net.read_controller_log()
    with pytest.raises(InputError, match="replicas"):
        net.start_hadoop(replicas=2)
    with pytest.raises(TestbedError, match=r"^Hadoop is not running"):
        net.get_hadoop_status()


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.testbed("leaf-spine,spines=0,leaves=1,hosts=1,vms=1")
def test_hadoop_starts_and_stops(net):
    net.start_hadoop(yarn=False, replication=1)
    status = net.get_hadoop_status()
    assert [row["state"] for row in status["daemons"]] == ["running"] * 2
    assert status["failures"] == []
    net.stop_hadoop()
    with pytest.raises(TestbedError, match="not running"):
        net.wait_for_hadoop()


@pytest.mark.parametrize(
    "switch",
    [
        pytest.param(name, marks=pytest.mark.testbed(TWO_SPINES, switch=name))
        for name in ("linux", "ovs")
    ],
)
def test_whole_switch_goes_down_and_up(net, cli, switch):
    def run_command(*arguments, status=0):
        return cli(arguments[0], "--name", net.client.name, *arguments[1:], status=status)

    assert "partitioned" in run_command("link", "down", "spine[1-2]").stderr
    assert not can_ping(net, "h1-vm1", "h2-vm1")
    net.reconnect_node("spine2")
    status = net.get_status()
    assert status["switch"] == switch
    assert status["links_down"] == [["leaf1", "spine1"], ["leaf2", "spine1"]]
    script = "hostname; test $(hostname) = h1-vm2"
    result = run_command("exec", "h1-vm[1-2]", "--", "sh", "-c", script, status=1)
    assert result.stdout.split() == ["h1-vm1", "h1-vm2"]
    assert can_ping(net, "h1-vm1", "h2-vm1")
