"""Start and stop a network in batches, and measure it with iperf3."""

import math
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from mininet.clean import Cleanup
from mininet.link import Link
from mininet.log import info, output, warn
from mininet.net import Mininet
from mininet.node import Node, OVSBridge, OVSSwitch

from testbed.control.paths import TOOLS_DIRECTORY
from testbed.errors import TestbedError, UnsupportedCallError
from testbed.mininet_api.iperf import run_iperf
from testbed.mininet_api.patches import controllers, switches
from testbed.mininet_api.patches.machine import check_process, require_program
from testbed.mininet_api.patches.nodes import live_nodes
from testbed.mininet_api.patches.patching import Method, patch
from testbed.mininet_api.sandbox.client import get_sandbox
from testbed.polling import wait_until

CONNECTION_POLL_INTERVAL_S = 0.05
IPERF_CONNECT_TIMEOUT_MS = 10_000


@patch(Mininet, "addController")
def add_controller(
    original: Method, network: Any, name: Any = "c0", *args: Any, **kwargs: Any
) -> Any:
    """Add the controller `name` to `network`, and raise if it is an object outside the sandbox."""
    if not isinstance(name, str) and name not in live_nodes:
        raise UnsupportedCallError(
            f"{name} is not in the sandbox: create it after the first use of testbed.Mininet,"
            " and use it in one network only"
        )
    return original(network, name, *args, **kwargs)


@patch(Mininet, "start")
def start_network(original: Method, network: Any) -> None:
    """Start `network`, with all its Open vSwitch bridges in one transaction."""
    if not network.built:
        network.build()
    for controller in network.controllers:
        controllers.check_reachable(controller)
    for switch in network.switches:
        # A subclass's own `start` may need its bridge at once.
        if type(switch).start in (OVSSwitch.start, OVSBridge.start):
            switch.batch = True
    original(network)


@patch(Mininet, "stop")
def stop_network(original: Method, network: Any) -> None:
    """Stop `network`, with one deletion for all the links in the root namespace."""
    if not any(node in live_nodes for node in network.values()):
        return
    # The other links disappear with their namespaces.
    root_names = []
    for link in network.links:
        if type(link).stop is Link.stop and type(link).delete is Link.delete:
            link.stop = lambda: None
            for intf in filter(None, (link.intf1, link.intf2)):
                if not intf.node.inNamespace:
                    root_names.append(intf.name)
                intf.node.delIntf(intf)
    # The kernel deletes them while `ovs-vsctl` deletes the bridges.
    with ThreadPoolExecutor(1) as executor:
        deletion = executor.submit(get_sandbox().root.devices.delete, root_names)
        original(network)
    deletion.result()
    for controller in network.controllers:  # `RemoteController.stop` leaves its node
        controller.terminate()


@patch(Mininet, "waitConnected")
def wait_for_switches(
    _: Method, network: Any, timeout: float | None = None, delay: float = 0
) -> bool:
    """Return whether all switches of `network` connect within `timeout` s. `delay` is ignored."""
    info("*** Waiting for switches to connect\n")
    if timeout is None:  # Mininet 2.3.0 takes `waitConnected=SECONDS`
        timeout = math.inf if isinstance(network.waitConn, bool | None) else network.waitConn
    remaining = list(network.switches)

    def is_connected(switch: Any, connected_bridges: set[str]) -> Any:
        if type(switch).connected is OVSSwitch.connected:
            return switch.name in connected_bridges or switch.failMode == "standalone"
        return switch.connected()

    def remove_connected_switches() -> bool:
        has_bridges = any(isinstance(switch, OVSSwitch) for switch in remaining)
        connected_bridges = switches.list_connected_bridges() if has_bridges else set()
        for switch in [s for s in remaining if is_connected(s, connected_bridges)]:
            info(f"{switch} ")
            remaining.remove(switch)
        return not remaining

    if wait_until(remove_connected_switches, timeout, CONNECTION_POLL_INTERVAL_S):
        info("\n")
        return True
    warn(f"Timed out after {timeout} seconds. Not connected: {' '.join(map(str, remaining))}\n")
    return False


@patch(Mininet, "iperf")
def measure_throughput(
    _: Method,
    network: Any,
    hosts: Sequence[Any] | None = None,
    l4Type: str = "TCP",
    udpBw: str = "10M",
    fmt: str | None = None,
    seconds: int = 5,
    port: int = 5001,
) -> list[str]:
    """Return the server's and the client's rate between two `hosts`, after `udpBw` for UDP.

    It runs iperf3, because Mininet's own method waits forever for the output of iperf 2.1.
    """
    client, server = hosts or (network.hosts[0], network.hosts[-1])
    if l4Type not in ("TCP", "UDP"):
        raise TestbedError(f"invalid l4Type={l4Type!r}: expected 'TCP' or 'UDP'")
    require_program("iperf3", "iperf3", "iperf()")
    output(f"*** Iperf: testing {l4Type} bandwidth between {client} and {server}\n")
    options = ["-t", seconds, "--connect-timeout", IPERF_CONNECT_TIMEOUT_MS]
    if fmt:
        options += ["-f", fmt]
    if l4Type == "UDP":
        options += ["-u", "-b", udpBw]
    report = run_iperf(client, server, port, options)
    rates = {side: rate for rate, side in re.findall(r"(\S+ \w+/sec).* (sender|receiver)", report)}
    if len(rates) != 2:
        raise TestbedError(f"iperf3 from {client} to {server} printed no rates: {report.strip()}")
    result = [*([udpBw] if l4Type == "UDP" else []), rates["receiver"], rates["sender"]]
    output(f"*** Results: {result}\n")
    return result


@patch(Mininet, "runCpuLimitTest")
def reject_cpu_limit_test(*_: object, **__: object) -> None:
    """Raise, since hosts have no CPU limits."""
    raise UnsupportedCallError("runCpuLimitTest() is not supported: it needs CPULimitedHost")


def clean_up_sandbox(cleanup_class: Any) -> None:
    """Remove the sandbox's nodes, bridges and links, and run the callbacks of `cleanup_class`.

    It replaces `mininet.clean.cleanup`, which deletes files and kills processes by pattern.
    """
    for node in list(live_nodes):
        Node.terminate(node)
    check_process([str(TOOLS_DIRECTORY / "mn"), "-c"])
    for callback in cleanup_class.callbacks:
        callback()


Cleanup.clean_up_sandbox = classmethod(clean_up_sandbox)
# Replacing the code also reaches the references to `cleanup` that were imported earlier.
Cleanup.cleanup.__func__.__code__ = (lambda cls: cls.clean_up_sandbox()).__code__
