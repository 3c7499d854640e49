"""Loaded forwarding tables, against the real tools on ibsim and against the ports' counters."""

import random
import re
from itertools import permutations

import pytest

import testbed
from tests.support.forwarding import format_tables, get_plafrim_source, write_fabric
from tests.support.helpers import get_bytes_by_port, get_public_data
from topologies.changes import TopologyChange
from topologies.infiniband.emulated import Subnet
from topologies.infiniband.forwarding.ibsim import prepare_inventory, start_simulator
from topologies.routing import routes
from topologies.sources import load

TIMEOUT_S = 120


def run_real_tool(simulator, *argv):
    result = simulator.run_program(*argv)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_ibtracert_agrees(simulator, topology):
    routing = routes(topology)
    adapters = (name for name, _ in topology.tables.ports.adapters)
    lids = dict(zip(adapters, map(str, topology.tables.lids), strict=True))
    for source, destination in random.Random(1).sample(list(permutations(lids, 2)), 50):
        output = run_real_tool(simulator, "ibtracert", lids[source], lids[destination])
        expected = [int(number) for number in re.findall(r"(?m)^\[(\d+)\] ->", output)]
        assert [port.number for port in routing.path(source, destination)[1:]] == expected[1:]


@pytest.mark.parametrize("lmc", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_real_tools_output_gives_the_paths_of_ibtracert(tmp_path, lmc):
    inventory = prepare_inventory(Subnet(load("fat-tree,k=4,vms=0")).inventory)
    with start_simulator(inventory, tmp_path, TIMEOUT_S) as simulator:
        options = "-l", str(lmc), "-r", "-D", "0x43", "--dump_files_dir", "."
        run_real_tool(simulator, "opensm", "-o", "-f", "osm.log", *options)
        (tmp_path / "dump").write_text(run_real_tool(simulator, "ibnetdiscover"))
        for option in ("", "-n", "-a"):
            output = run_real_tool(simulator, "dump_fts", *option.split())
            (tmp_path / f"fts{option}").write_text(output)
        names = "fts", "fts-n", "fts-a", "opensm-lfts.dump", "opensm.fdbs", "."
        topologies = [load(f"dump,tables={name}", directory=tmp_path) for name in names]
        assert len({topology.tables.ports for topology in topologies}) == 1
        assert any("LMC 2" in note for note in topologies[0].notes) == bool(lmc)
        assert_ibtracert_agrees(simulator, topologies[0])


def test_ibtracert_agrees_on_public_tables(tmp_path):
    topology = load(get_plafrim_source())
    files = get_public_data("forwarding/plafrim/ibroute").iterdir()
    (tmp_path / "tables").write_text("".join(file.read_text() for file in files))
    # With the comments, OpenSM would look for port GUIDs that ibsim has changed.
    text = re.sub(r"(?m) : \(.*$", "", (tmp_path / "tables").read_text())
    (tmp_path / "tables").write_text(text)
    inventory = prepare_inventory(topology.origin.inventory)
    with start_simulator(inventory, tmp_path, TIMEOUT_S) as simulator:
        run_real_tool(simulator, "opensm", "-o", "-f", "osm.log", "-R", "file", "-U", "tables")
        assert "file tables configured on all switches" in (tmp_path / "osm.log").read_text()
        assert_ibtracert_agrees(simulator, topology)


def list_sending_ports(net, source, address):
    """Ping `address` once. Return whether it replied, and the switch ports whose counters moved."""
    before = get_bytes_by_port(net)
    output = net[source].cmd(f"ping -c 1 -W 1 {address}")
    ports = {
        f"{node}:{port.removeprefix('port')}"
        for (node, port), byte_count in get_bytes_by_port(net).items()
        if byte_count != before[node, port] and net.topology.node(node).kind == "switch"
    }
    return "1 received" in output, ports


@pytest.mark.parametrize("switch", ["linux", "ovs"])
def test_counters_move_on_exactly_the_tables_paths(tmp_path, switch):
    source = write_fabric(tmp_path, format_tables({("c", "b1"): 6, ("s2", "b1"): 3}))
    with testbed.up(f"{source},vms=2", switch=switch) as net:

        def assert_ports(source, destination, expected, has_reply=True):
            assert list_sending_ports(net, source, destination) == (has_reply, {*expected.split()})

        assert_ports("a1-vm1", "b2-vm2", "a:6 s2:4 x:2 b:2 b:5 s1:1 a:1")
        assert_ports("c1-vm1", "dual-vm1", "c:5 s1:1 a:3 a:6 s2:3 c:1")
        assert_ports("c1-vm1", "dual-vm2", "c:6 s2:2 b:3 b:6 s2:3 c:1")
        # The entries of c and s2 for b1 form a loop. On `linux`, c may send an ICMP error.
        has_reply, ports = list_sending_ports(net, "c1-vm1", "b1-vm1")
        assert not has_reply and ports <= {"c:1"}
        net.client.apply_change(TopologyChange(link=["a", "s1"], state="down"))
        assert_ports("a1-vm1", "b2-vm2", "a:6 s2:4 x:2 b:2 b:6 s2:1 a:1")
        net.client.apply_change(TopologyChange(link=["a", "s1"], state="up"))
        assert_ports("a1-vm1", "b2-vm2", "a:6 s2:4 x:2 b:2 b:5 s1:1 a:1")


@pytest.mark.slow
@pytest.mark.parametrize("switch", ["linux", "ovs"])
def test_counters_move_on_the_paths_of_public_tables(switch):
    topology = load(get_plafrim_source())
    routing = routes(topology)
    pairs = random.Random(2).sample(list(permutations(topology.workers, 2)), 10)
    with testbed.up(get_plafrim_source(), switch=switch) as net:
        for a, b in [("bonobo020", "mirage008"), *pairs]:
            ports = routing.path(a, b)[1:] + routing.path(b, a)[1:]
            expected = {f"{port.node}:{port.number}" for port in ports}
            assert list_sending_ports(net, a, b) == (True, expected)
