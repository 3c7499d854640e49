"""The switches as Open vSwitch bridges: their names, and their rows in its database.

All switches share one namespace with `ovs-vswitchd`. On the kernel datapath a port is the link's
veth device. On the userspace one it is a tap that is patched to that device: sent through a packet
socket, queued packets would count against the socket's small buffer, and be dropped.
"""

import re
from typing import Any

from testbed.ovs.datapath import has_kernel_datapath
from testbed.ovs.tables import assign_datapath_ids
from topologies.model import Port, Topology

CONTROLLER_PORT = 6653
RELAY_PORT = 6654
"""Where the relay to a remote controller listens, in the switches' namespace."""
MAX_PORT_NUMBER = 65279

_VALID_BRIDGE_NAME = re.compile(r"(?!(lo|all|default)$)[A-Za-z][A-Za-z0-9]{0,8}")


def assign_bridge_names(topology: Topology) -> dict[str, str]:
    """Return the bridge name of each switch in `topology`.

    It is the switch's name, if that leaves room for a port number in a device name.
    """
    return {
        switch: switch if _VALID_BRIDGE_NAME.fullmatch(switch) else f"sw-{number}"
        for number, switch in enumerate(topology.list_names("switch"), 1)
    }


def get_device_name(bridge: str, port: Port) -> str:
    """Return the name of the veth device of `port` on `bridge`."""
    return port.interface if port.config and has_kernel_datapath() else f"{bridge}.{port.number}"


def get_tap_name(bridge: str, port: Port) -> str:
    """Return the name of the tap device of `port` on `bridge`."""
    return port.interface if port.config else f"{bridge}_{port.number}"


def build_transaction(
    topology: Topology, in_kernel: bool, has_remote_controller: bool, has_local_ports: bool
) -> list[dict[str, Any]]:
    """Return the OVSDB operations that create `topology`; with `in_kernel`, on that datapath.

    With `has_remote_controller`, the testbed's controller gets no packets, and only reads counters.
    With `has_local_ports`, each bridge has its internal port.
    """
    operations: list[dict[str, Any]] = []

    def insert_row(table: str, **row: Any) -> list[str]:
        operations.append(
            {"op": "insert", "table": table, "row": row, "uuid-name": f"r{len(operations)}"}
        )
        return ["named-uuid", operations[-1]["uuid-name"]]

    def encode_map(values: dict[str, str]) -> list[Any]:
        return ["map", list(values.items())]

    noop_qos = insert_row("QoS", type="linux-noop")  # or Open vSwitch would replace the shapers

    def insert_port(bridge: str, port: Port, port_name: str | None = None) -> list[str]:
        name = get_device_name(bridge, port) if in_kernel else get_tap_name(bridge, port)
        kind = "system" if in_kernel else "tap"
        interface = insert_row(
            "Interface", name=name, type=kind, ofport_request=port.number, mtu_request=topology.mtu
        )
        return insert_row("Port", name=port_name or name, interfaces=interface, qos=noop_qos)

    def insert_ports(switch: str) -> list[list[str]]:
        bridge, ports = names[switch], list(topology.ports_of[switch].values())
        # Unless a port has the bridge's name, Open vSwitch adds the internal one itself.
        if has_local_ports or not ports:
            interface = insert_row("Interface", name=bridge, type="internal")
            first_row = insert_row("Port", name=bridge, interfaces=interface)
        else:
            first_row = insert_port(bridge, ports.pop(), bridge)
        return [first_row, *(insert_port(bridge, port) for port in ports)]

    def insert_controllers() -> list[list[str]]:
        types_by_port = {CONTROLLER_PORT: "primary"}
        if has_remote_controller:
            types_by_port = {CONTROLLER_PORT: "service", RELAY_PORT: "primary"}
        return [
            insert_row(
                "Controller",
                target=f"tcp:127.0.0.1:{port}",
                type=controller_type,
                max_backoff=1000,
                inactivity_probe=0,
            )
            for port, controller_type in types_by_port.items()
        ]

    names = assign_bridge_names(topology)
    bridges = [
        insert_row(
            "Bridge",
            name=names[switch],
            ports=["set", insert_ports(switch)],
            controller=["set", insert_controllers()],
            datapath_type="system" if in_kernel else "netdev",
            fail_mode="secure",
            protocols=["set", [f"OpenFlow1{minor}" for minor in range(6)]],
            other_config=encode_map({"datapath-id": f"{number:016x}", "disable-in-band": "true"}),
        )
        for switch, number in assign_datapath_ids(topology).items()
    ]
    daemon_settings = {
        "stats-update-interval": "3600000",
        "n-handler-threads": "1",
        "n-revalidator-threads": "1",
    }
    insert_row("Open_vSwitch", bridges=["set", bridges], other_config=encode_map(daemon_settings))
    return operations
