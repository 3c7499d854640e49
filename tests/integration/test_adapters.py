"""Real connections between nodes with several adapters cross the ports that `Routes` predicts."""

import sys
from contextlib import ExitStack
from subprocess import PIPE

import pytest

import testbed
from tests.support.helpers import get_bytes_by_port
from topologies.changes import TopologyChange
from topologies.routing import routes

BURST_BYTES = 200_000
TIMEOUT_S = 20
# The leaves `x` and `y` are one plane, and `z` is another.
GRAPH = {
    "rate": "100Mbit",
    "switches": ["x", "y", "z", "spine1", "spine2"],
    "hosts": [{"name": name, "switch": ["x", "y", "z"], "vms": 3} for name in "ab"],
    "metal": [
        {"name": "m", "switch": ["x", "x", "y", "z"]},
        {"name": "n", "switch": ["y", "z"]},
    ],
    "links": [[leaf, spine] for leaf in "xy" for spine in ("spine1", "spine2")],
}
FLOWS = [
    ("a-vm2", "b-vm1", 0),
    ("a-vm2", "b-vm3", 0),
    ("m", "n", 1),
    ("m", "n", 7),
    ("m", "a-vm2", 1),
    ("a-vm2", "m", 1),
]
CHANGES = [
    TopologyChange(link=["a", "y"], state="down"),
    TopologyChange(link=["m:2", "x"], state="down"),
    TopologyChange(link=["n", "z"], state="down"),
    TopologyChange(migrate=["a-vm2", "b"]),
    TopologyChange(link=["m:2", "x"], state="up"),
    TopologyChange(link=["a", "y"], state="up"),
    TopologyChange(migrate=["b-vm1", "a"]),
]
# A receiver prints its port, and a line for each burst. A sender sends a burst for each input line.
RECEIVER = f"""
import socket
server = socket.create_server(("", 0))
print(server.getsockname()[1], flush=True)
connection, (address, _) = server.accept()
connection.settimeout({TIMEOUT_S})
stream = connection.makefile("rb")
while stream.read({BURST_BYTES}):
    print(address, flush=True)
"""
SENDER = f"""
import socket, sys
source, destination, port = sys.argv[1:]
connection = socket.create_connection((destination, port), {TIMEOUT_S}, (source, 0))
for line in sys.stdin:
    connection.sendall(bytes({BURST_BYTES}))
"""


def start_script(stack, node, script, *arguments):
    argv = ["timeout", "120", sys.executable, "-ISc", script, *arguments]
    process = stack.enter_context(node.popen(argv, stdin=PIPE))
    stack.callback(process.kill)
    return process


def open_connection(stack, net, src, dst, addresses):
    receiver = start_script(stack, net[dst], RECEIVER)
    port = receiver.stdout.readline().decode().strip()
    return start_script(stack, net[src], SENDER, *addresses, port), receiver


def send_burst(net, sender, receiver):
    """Return the source address that `receiver` saw, and the bytes of each port that sent any."""
    before = get_bytes_by_port(net)
    sender.stdin.write(b"\n")
    sender.stdin.flush()
    address = receiver.stdout.readline().decode().strip()
    after = get_bytes_by_port(net)
    return address, {key: after[key] - before[key] for key in after if after[key] > before[key]}


def get_keys(ports):
    return {(port.node, port.interface) for port in ports}


def check_ports(routing, flow, sent_bytes):
    forward, reverse = routing.get_flow_ports(*flow), routing.get_flow_ports(*flow, reverse=True)
    data_ports = {key for key, count in sent_bytes.items() if count >= BURST_BYTES}
    assert get_keys(forward.required) <= data_ports <= get_keys(forward.possible), flow
    assert get_keys(reverse.required) <= sent_bytes.keys(), flow


@pytest.mark.parametrize(
    ("switch", "routing_mode"),
    [
        ("linux", "static"),
        ("ovs", "static"),
        pytest.param("linux", "ecmp", marks=pytest.mark.slow),
        pytest.param("ovs", "ecmp", marks=pytest.mark.slow),
    ],
)
def test_connections_follow_their_paths_through_faults_and_migrations(switch, routing_mode):
    graph = GRAPH | {"routing": routing_mode}
    with testbed.up(graph, scale=1, switch=switch) as net, ExitStack() as stack:
        topology = net.topology
        routing = routes(topology)
        addresses = {flow: routing.get_flow_addresses(*flow) for flow in FLOWS}
        addresses["m", "b-vm3", None] = ("", "b-vm3")
        addresses["n", "m", None] = ("", "m")
        connections = {
            flow: open_connection(stack, net, *flow[:2], pair) for flow, pair in addresses.items()
        }
        for change in (None, *CHANGES):
            if change:
                net.client.apply_change(change)
                topology = change.apply_to(topology)
            for flow, connection in connections.items():
                address, sent_bytes = send_burst(net, *connection)
                assert address == (addresses[flow][0] or topology.node(flow[0]).ip), (change, flow)
                check_ports(routes(topology), flow, sent_bytes)
        # `b-vm1` has migrated to the second adapter of `a`.
        lid = int(net["a"].cmd("cat /sys/class/infiniband/mlx5_1/ports/1/lid"), 16)
        assert f"Lid {lid} port 1" in net["b-vm1"].cmd("perfquery")
