"""Links are created over netlink, and a `TCLink` either shapes as requested or raises."""

import re
from contextlib import closing
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mininet.link
import mininet.util
from mininet.link import Intf, Link, OVSIntf, TCIntf
from mininet.log import warn

from testbed.errors import TestbedError, UnsupportedCallError
from testbed.kernel.devices import MAX_NAME_BYTES
from testbed.mininet_api.patches import switches
from testbed.mininet_api.patches.patching import Method, patch
from testbed.mininet_api.sandbox.client import get_sandbox, read_pids
lazy from testbed.kernel.shaping import has_netem

MIN_BURST_BYTES = 15 * 1024
"""Mininet's burst at every rate."""
BURST_S = 0.001
MAX_USERSPACE_MBPS = 100
ORPHANING_DEVICE = "testbed-ifb"

TCIntf.bwParamMax = float("inf")


@patch(mininet.link, "makeIntfPair")
def create_veth_pair(
    _: Method,
    name1: str,
    name2: str,
    mac1: str | None = None,
    mac2: str | None = None,
    node1: Any = None,
    node2: Any = None,
    deleteIntfs: bool = True,
) -> None:
    """Create the devices `name1` in `node1` and `name2` in `node2`, by default in the root namespace."""
    switches.wait_for_bridge_deletion()
    namespace1, namespace2 = (n.namespace if n else get_sandbox().root for n in (node1, node2))
    for namespace, name in ((namespace1, name1), (namespace2, name2)):
        if len(name.encode()) > MAX_NAME_BYTES:
            raise TestbedError(f"the interface name {name} is longer than {MAX_NAME_BYTES} bytes")
        if deleteIntfs:
            namespace.devices.delete([name])
    namespace1.devices.create_veth(name1, mac1, name2, mac2, namespace2.fd)


@patch(Link, "__init__")
def create_link(
    original: Method, link: Any, node1: Any, node2: Any, *args: Any, **kwargs: Any
) -> None:
    """Create `link` between `node1` and `node2`, after a check of its shaping parameters."""
    if not getattr(node1, "is_sandboxed", True):
        original(link, node1, node2, *args, **kwargs)
        return
    for end in "12":
        intf_class = kwargs.get(f"cls{end}") or kwargs.get("intf")
        if isinstance(intf_class, type) and issubclass(intf_class, TCIntf):
            _check_shaping((kwargs.get(f"params{end}") or {}) | kwargs)
    original(link, node1, node2, *args, **kwargs)
    for intf, peer in ((link.intf1, link.intf2), (link.intf2, link.intf1)):
        # The userspace datapath drops the offload state, so TCP would have invalid checksums.
        if switches.may_use_userspace_datapath(peer.node) and not isinstance(intf, OVSIntf):
            intf.node.software_checksum_devices.add(intf.name)
            intf.node.namespace.devices.set_offload(intf.name, "tx", False)


@patch(Intf, "__init__")
def create_interface(
    original: Method, intf: Any, name: str, node: Any = None, *args: Any, **kwargs: Any
) -> None:
    """Describe the device `name` of `node`, and raise if the sandbox has no such device."""
    needs_device = node and not isinstance(intf, OVSIntf)
    if needs_device and not any(name in n.devices for n in (node.namespace, get_sandbox().root)):
        raise UnsupportedCallError(
            f"there is no interface {name} for {node}: the machine's interfaces are not supported"
        )
    original(intf, name, node, *args, **kwargs)


@patch(mininet.util, "moveIntfNoRetry")
def move_interface(original: Method, intf: Any, node: Any, printError: bool = False) -> Any:
    """Move `intf` from the root namespace to `node`, whose process ID differs in the sandbox."""
    inner_pid = read_pids(Path(f"/proc/{node.pid}/status"))[-1]
    return original(intf, SimpleNamespace(pid=inner_pid, name=node.name), printError)


@patch(TCIntf, "config")
def configure_shaping(
    original: Method, intf: Any, bw: float | None = None, *args: Any, **kwargs: Any
) -> Any:
    """Shape `intf` to `bw` Mbit/s with the other parameters, and raise if that is not possible."""
    parameters = dict(zip(("delay", "jitter", "loss"), args, strict=False)) | kwargs | {"bw": bw}
    _check_shaping(parameters)
    result = original(intf, bw, *args, **kwargs)
    if result and switches.is_userspace_switch(intf.node):
        _orphan_queued_packets(intf)
        if bw and bw > MAX_USERSPACE_MBPS:
            _warn_about_userspace_rate()
    return result


@patch(TCIntf, "tc")
def run_tc(original: Method, intf: Any, command: str, *args: Any, **kwargs: Any) -> Any:
    """Run the `tc` command `command` for `intf`, and raise if it fails to add a qdisc or a class."""
    if re.fullmatch(r".* netem limit \d+", command):  # a queue limit alone needs no netem
        command = command.replace(" netem ", " pfifo ")
    output = original(intf, command, *args, **kwargs)
    if " del " in command:  # it fails if the root qdisc is the default
        return ""
    if " add " in command and output.strip() and not output.startswith("Warning"):
        raise TestbedError(f"`{command % ('tc', intf)}` failed: {output.strip()}")
    return output


@patch(TCIntf, "bwCmds")
def build_rate_commands(original: Method, intf: Any, bw: float | None = None, **kwargs: Any) -> Any:
    """Return Mininet's commands for `bw` Mbit/s, with a burst that can sustain that rate."""
    commands, parent = original(intf, bw, **kwargs)
    burst = round((bw or 0) * 1e6 / 8 * BURST_S)
    htb_options = f"burst {burst} cburst {burst}" if burst > MIN_BURST_BYTES else "burst 15k"
    return [
        command.replace("burst 15k", f"{htb_options} quantum 60000").replace(
            "burst 15000", f"burst {max(burst, 15000)}"
        )
        for command in commands
    ], parent


def _check_shaping(parameters: dict[str, Any]) -> None:
    bw, loss = parameters.get("bw"), parameters.get("loss")
    if bw is not None and not bw > 0:
        raise TestbedError(f"invalid bw={bw!r}: expected a positive number of Mbit/s")
    if loss and not 0 <= loss <= 100:
        raise TestbedError(f"invalid loss={loss!r}: expected a percentage from 0 to 100")
    for name in ("delay", "jitter", "loss"):
        if parameters.get(name) and not _has_netem():
            raise UnsupportedCallError(
                f"{name}={parameters[name]!r} needs netem (sch_netem), which this kernel lacks"
            )


@cache
def _has_netem() -> bool:
    with closing(get_sandbox().create_namespace("the netem probe")) as namespace:
        return has_netem(namespace.devices.netlink)


@cache
def _warn_about_userspace_rate() -> None:
    warn(
        f"*** Open vSwitch's userspace datapath may not carry more than {MAX_USERSPACE_MBPS} Mbit/s"
        " in all. For faster links, use LinuxBridge or the kernel datapath.\n"
    )


def _orphan_queued_packets(intf: Any) -> None:
    """Pass the output of the switch port `intf` through an ifb device before it is queued.

    The userspace datapath sends on all ports through one socket. Without this copy, one port's
    queue would fill that socket's buffer, and every other port would drop packets.
    """
    create_command = f"ip link add {ORPHANING_DEVICE} up txqueuelen 8192 type ifb"
    if ORPHANING_DEVICE not in intf.node.namespace.devices and (output := intf.cmd(create_command)):
        raise TestbedError(f"shaping a userspace switch's port needs ifb: {output.strip()}")
    if "mirred" not in intf.tc("%s filter show dev %s egress"):
        intf.tc("%s qdisc replace dev %s clsact")
        intf.tc(
            "%s filter add dev %s egress u32 match u32 0 0"
            f" action mirred egress redirect dev {ORPHANING_DEVICE}"
        )
