"""Open vSwitch on the sandbox's private daemons, and Linux bridges without `brctl`."""

import os
import subprocess
from collections.abc import Sequence
from itertools import cycle
from typing import Any
lazy import json

from mininet.node import OVSSwitch, Switch
from mininet.nodelib import LinuxBridge
from mininet.util import errRun

from testbed.errors import TestbedError, UnsupportedCallError
from testbed.mininet_api.patches.patching import Method, patch
from testbed.mininet_api.sandbox.client import get_sandbox
from testbed.mininet_api.sandbox.programs import KEEP_DATAPATH
from testbed.ovs.daemons import START_TIMEOUT_S
from testbed.ovs.datapath import has_kernel_datapath

_is_deletion_pending = False
_intervals_ms = cycle((5001, 5000))


def is_userspace_switch(node: Any) -> bool:
    """Return whether `node` is an Open vSwitch bridge on the userspace datapath."""
    return isinstance(node, OVSSwitch) and (node.datapath == "user" or not has_kernel_datapath())


def may_use_userspace_datapath(node: Any) -> bool:
    """Return whether `node` is a userspace bridge, or a plain node in which a script can build one."""
    is_plain_root_node = not node.inNamespace and not isinstance(node, LinuxBridge)
    return is_userspace_switch(node) or (is_plain_root_node and not has_kernel_datapath())


def run_vsctl(*arguments: str) -> str:
    """Run `ovs-vsctl` with `arguments` in the sandbox, and return its output."""
    argv = ["ovs-vsctl", f"--timeout={START_TIMEOUT_S}", *arguments]
    stdout, stderr = (
        get_sandbox()
        .start_process(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        .communicate()
    )
    if stderr:
        raise TestbedError(stderr.strip())
    return str(stdout)


def wait_for_bridge_deletion() -> None:
    """Wait until `ovs-vswitchd` has closed the ports of a stopped network, whose names may recur."""
    global _is_deletion_pending
    if _is_deletion_pending:
        _is_deletion_pending = False
        get_sandbox().check_open_vswitch()
        run_vsctl("set", "Open_vSwitch", ".", f"external_ids:barrier={os.urandom(8).hex()}")


def list_connected_bridges() -> set[str]:
    """Return the names of the bridges that are connected to a controller."""
    # `ovs-vswitchd` updates `is_connected` every 5 s, and at once when that interval changes.
    run_vsctl(
        "set", "Open_vSwitch", ".", f"other_config:stats-update-interval={next(_intervals_ms)}"
    )
    query = "-f json -- --columns=name,controller list Bridge -- --columns=_uuid find Controller"
    tables = run_vsctl(*query.split(), "is_connected=true").splitlines()
    bridges, controllers = (json.loads(table)["data"] for table in tables)
    uuids = [uuid for ((_, uuid),) in controllers]
    return {name for name, references in bridges if any(uuid in str(references) for uuid in uuids)}


@patch(OVSSwitch, "setup")
def check_open_vswitch(_: Method, switch_class: Any) -> None:
    """Wait for the sandbox's daemons, and set the `OVSVersion` of `switch_class`."""
    version = get_sandbox().wait_for_open_vswitch().version
    switch_class.OVSVersion = ".".join(version.split(".")[:2])


@patch(OVSSwitch, "__init__")
def create_switch(original: Method, switch: Any, name: str, *args: Any, **kwargs: Any) -> None:
    """Create the bridge `switch`, called `name`."""
    if kwargs.get("inNamespace"):
        raise UnsupportedCallError(f"OVSSwitch {name} does not support inNamespace=True")
    get_sandbox().wait_for_open_vswitch()
    original(switch, name, *args, **kwargs)


@patch(OVSSwitch, "bridgeOpts")
def build_bridge_options(original: Method, switch: Any) -> Any:
    """Return the settings of `switch`. Without the kernel module, it uses the userspace datapath."""
    options = original(switch).replace(" datapath_type=netdev", "")
    if is_userspace_switch(switch):
        options += f" datapath_type={get_sandbox().wait_for_open_vswitch().userspace_datapath_type}"
    return options


@patch(OVSSwitch, "batchStartup")
def start_switches(original: Method, switch_class: Any, switches: Sequence[Any], **_: Any) -> Any:
    """Create the bridges of `switches` in one transaction, and raise if that fails."""

    def run_transaction(command: str, shell: bool) -> None:
        if command == "ovs-vsctl":
            return
        if command.count("datapath_type=") >= command.count("add-br"):  # skip the wrapper's search
            command = f"{KEEP_DATAPATH}=1 {command}"
        if stderr := errRun(command, shell=shell)[1]:
            raise TestbedError(f"cannot start the switches: {stderr.strip()}")

    get_sandbox().check_open_vswitch()  # or `ovs-vsctl` could wait forever
    original(switch_class, switches, run_transaction)
    for switch in switches:
        switch.commands = []
    return switches


@patch(OVSSwitch, "batchShutdown")
def stop_switches(_: Method, __: type, switches: Sequence[Any], **___: Any) -> Any:
    """Delete the bridges of `switches`, without waiting one RCU grace period for each port."""
    global _is_deletion_pending
    commands = [("--", "--if-exists", "del-br", switch.name) for switch in switches]
    run_vsctl("--no-wait", *(word for command in commands for word in command))
    _is_deletion_pending = True
    return switches


@patch(LinuxBridge, "setup")
def check_linux_bridge(_: Method, __: type) -> None:
    """Do nothing, since `ip` replaces `brctl`."""


@patch(LinuxBridge, "start")
def start_linux_bridge(_: Method, bridge: Any, _controllers: object) -> None:
    """Create the device of `bridge`, with its interfaces as ports."""
    bridge.namespace.devices.delete([bridge.name])
    commands = [
        f"link add name {bridge} type bridge stp_state {bridge.stp:d} priority {bridge.prio}",
        *(
            f"link set dev {intf} master {bridge}"
            for intf in bridge.intfList()
            if intf.name != "lo"
        ),
        f"link set dev {bridge} up",
    ]
    process = bridge.popen(["ip", "-batch", "-"], stdin=subprocess.PIPE, text=True)
    if stderr := process.communicate("\n".join(commands))[1]:
        raise TestbedError(f"cannot start the bridge {bridge}: {stderr.strip()}")


@patch(LinuxBridge, "stop")
def stop_linux_bridge(_: Method, bridge: Any, deleteIntfs: bool = True) -> None:
    """Delete the device of `bridge`, and with `deleteIntfs` its interfaces."""
    bridge.namespace.devices.delete([bridge.name])
    Switch.stop(bridge, deleteIntfs)


@patch(LinuxBridge, "connected")
def is_linux_bridge_forwarding(_: Method, bridge: Any) -> bool:
    """Return whether `bridge` forwards, which with STP takes 30 s."""
    return not bridge.stp or "state forwarding" in bridge.cmd(f"ip -d link show master {bridge}")
