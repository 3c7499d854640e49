"""The baseline: a fat-tree on stock Mininet, as its users would write it, without testbed's code.

Reads the fabric as JSON from standard input. Prints one JSON line when the network is up and one
with the throughput results, and then tears the network down. Run it only through
`side_by_side.py`, which isolates it in separate namespaces.
"""

import json
import subprocess
import sys
import time
from collections import defaultdict
from typing import Any

from mininet.link import TCLink
from mininet.net import Mininet
from mininet.node import Node, OVSSwitch

type FabricJson = dict[str, Any]


class Router(Node):  # type: ignore[misc]  # Mininet has no type annotations
    """A node that forwards IPv4."""

    def config(self, **params: Any) -> None:
        """Apply Mininet's `params`, and enable forwarding."""
        super().config(**params)
        self.cmd("sysctl -w net.ipv4.ip_forward=1 net.ipv4.conf.all.rp_filter=0")


def start_network(fabric: FabricJson) -> Mininet:
    """Build and start the nodes and links of `fabric`."""
    Mininet.inited = True  # otherwise Mininet changes the machine's limits and never restores them
    net = Mininet(controller=None, link=TCLink, autoStaticArp=False)
    for number, name in enumerate(fabric["switches"], 1):
        if fabric["datapath"]:
            net.addSwitch(
                name,
                OVSSwitch,
                dpid=f"{number:x}",
                datapath=fabric["datapath"],
                failMode="secure",
                batch=True,
            )
        else:
            net.addHost(name, Router, ip=None)
    for name in fabric["hosts"]:
        net.addHost(name, ip=None)
    for a, a_port, b, b_port in fabric["links"]:
        net.addLink(a, b, a_port, b_port, bw=min(fabric["initial_mbps"], 1000))
    net.start()
    return net


def install_routes(net: Mininet, fabric: FabricJson) -> None:
    """Install the addresses and routing tables of `fabric` in `net`.

    Runs one `ip -batch` per node or one `ovs-ofctl` per switch: the fastest way in stock Mininet.
    """
    ip_commands: dict[str, list[str]] = defaultdict(list)
    gateways = {}
    for index, (a, a_port, b, b_port) in enumerate(fabric["links"]):
        subnet = f"172.{16 + index // 256}.{index % 256}"
        for name, port, local_octet, peer_octet in ((a, a_port, 1, 2), (b, b_port, 2, 1)):
            device = f"{name}-eth{port}"
            ip_commands[name] += [
                f"link set {device} mtu {fabric['mtu']}",
                f"addr add {subnet}.{local_octet}/30 dev {device}",
            ]
            gateways[name, port] = f"{subnet}.{peer_octet}"
    for name, table in fabric["tables"].items():
        source_option = ""
        if host_ip := fabric["hosts"].get(name):
            ip_commands[name].append(f"addr add {host_ip}/32 dev lo")
            source_option = f" src {host_ip}"
        elif fabric["datapath"]:
            flows = [f"ip,nw_dst={prefix},actions={port}\n" for prefix, (port,) in table.items()]
            process = net[name].popen(["ovs-ofctl", "add-flows", name, "-"], stdin=subprocess.PIPE)
            process.communicate("".join(flows).encode())
            continue
        ip_commands[name] += [
            f"route add {prefix} via {gateways[name, port]}{source_option}"
            for prefix, (port,) in table.items()
        ]
        process = net[name].popen(["ip", "-batch", "-"], stdin=subprocess.PIPE)
        _, stderr = process.communicate("\n".join(ip_commands[name]).encode())
        assert not stderr, stderr


def measure_min_goodput(net: Mininet, fabric: FabricJson, mbps: int) -> float:
    """Set the links of `net` to `mbps`, and return the slowest of `fabric`'s flows, in bit/s.

    TCLink rejects rates above 1 Gbit/s, so the rate is set with tc, on the classes that it created.
    """
    if mbps != fabric["initial_mbps"]:
        htb_class = f"parent 5:0 classid 5:1 htb rate {mbps}Mbit burst 15k"
        for node in net.values():
            for device in node.intfNames():
                node.cmd(f"tc class change dev {device} {htb_class}")
    pairs, addresses = fabric["pairs"], fabric["hosts"]
    servers = [net[dst].popen(["iperf3", "-s", "-1", "--forceflush"]) for _, dst in pairs]
    for server in servers:
        server.stdout.readline()
    clients = [net[src].popen(["iperf3", "-Jc", addresses[dst], "-t", "3"]) for src, dst in pairs]
    reports = [json.loads(client.communicate(timeout=60)[0]) for client in clients]
    for server in servers:
        server.communicate(timeout=60)
    return float(min(report["end"]["sum_received"]["bits_per_second"] for report in reports))


def main() -> None:
    """Start, measure and stop the fabric that standard input describes."""
    fabric = json.load(sys.stdin)
    net = start_network(fabric)
    install_routes(net, fabric)
    print(json.dumps(time.monotonic()), flush=True)
    goodputs_bps = {mbps: measure_min_goodput(net, fabric, mbps) for mbps in fabric["probe_mbps"]}
    print(json.dumps(goodputs_bps), flush=True)
    net.stop()


if __name__ == "__main__":
    main()
