"""The InfiniBand devices of a topology, with the current state of its links.

An imported topology keeps the devices of its dump. In any other, GUIDs are derived from node names,
and LIDs from the order of the nodes.
"""

from functools import cached_property
from hashlib import blake2b
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from topologies.infiniband.inventory import (
    LOCAL_GUID_PREFIX,
    Cable,
    CableEnd,
    Device,
    Inventory,
    Origin,
)
from topologies.infiniband.speeds import RATES_BPS, find_nearest_speed, get_cable_speed
from topologies.model import Port, Topology

VENDOR_ID, SWITCH_MODEL, ADAPTER_MODEL = 0x2C9, 0xCB20, 0x1017


class AdapterPort(NamedTuple):
    end: CableEnd
    """The port on the fabric. A VM shares its host's."""
    guid: int
    up: bool


class Adapter(NamedTuple):
    """A card or a virtual function, as seen from inside its node."""

    name: str
    guid: int
    system_guid: int
    description: str
    model: int
    ports: list[AdapterPort]


class Subnet:
    """The emulated InfiniBand subnet of a topology."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        origin = topology.origin or _synthesize_origin(topology)
        self._guids_by_node = dict(origin.devices)
        self._down_ports: set[tuple[int, int]] = set()
        self._cable_indexes = origin.cables
        cables = list(origin.inventory.cables)
        for link, index in zip(topology.links, origin.cables, strict=True):
            near, far = cables[index]
            is_speed_known = near.speed and far.speed
            if not is_speed_known or RATES_BPS[get_cable_speed((near, far))] != link.rate_bps:
                speed = find_nearest_speed(link.rate_bps)
                cables[index] = replace(near, speed=speed), replace(far, speed=speed)
            if not link.up:
                self._down_ports |= {(near.guid, near.port), (far.guid, far.port)}
        self._installed = replace(origin.inventory, cables=tuple(cables))
        """The inventory including the cables that are down."""

    @cached_property
    def inventory(self) -> Inventory:
        """All devices, and the cables that are up."""
        cables = tuple(cable for cable in self._installed.cables if self._is_up(cable[0]))
        return replace(self._installed, cables=cables)

    @cached_property
    def ends(self) -> dict[Port, CableEnd]:
        """The cable end of each of the topology's ports, except the loopbacks."""
        ends, ports_of = {}, self.topology.ports_of
        for link, index in zip(self.topology.links, self._cable_indexes, strict=True):
            near, far = self._installed.cables[index]
            ends[ports_of[link.a][link.a_port]] = near
            ends[ports_of[link.b][link.b_port]] = far
        return ends

    @cached_property
    def ports(self) -> dict[tuple[int, int], Port]:
        """The topology's ports, by device GUID and port number."""
        return {(end.guid, end.port): port for port, end in self.ends.items()}

    def list_adapters(self, name: str) -> list[Adapter]:
        """List the adapters of node `name`. A VM has a virtual function of each of its host's."""
        node = self.topology.node(name)
        if not node.ip:  # a switch
            return []
        adapters = []
        for index, guid in enumerate(self._guids_by_node[self.topology.host_of(name)]):
            device, device_name = self._installed.by_guid[guid], f"mlx5_{index}"
            function_guid = _derive_guid(name) + 2 * index if node.host else None
            ports = [
                AdapterPort(
                    end, function_guid or end.port_guid, node.connected and self._is_up(end)
                )
                for end, _ in self._installed.cables_of[guid]
            ]
            adapter = Adapter(
                name=device_name,
                guid=function_guid or guid,
                system_guid=device.system_guid or guid,
                description=f"{name} {device_name}" if node.host else device.description,
                model=device.model or ADAPTER_MODEL,
                ports=ports,
            )
            adapters.append(adapter)
        return adapters

    def discover_from(self, start: CableEnd) -> Inventory:
        """Return the inventory that a sweep from the port `start` finds."""
        peer = next(far for near, far in self.inventory.cables_of[start.guid] if near == start)
        reachable = self.inventory.find_reachable(peer.guid)
        return self.inventory.select_devices([start.guid, *reachable])

    def _is_up(self, end: CableEnd) -> bool:
        return (end.guid, end.port) not in self._down_ports


def _derive_guid(name: str) -> int:
    """Hash `name` into a GUID. The low 16 bits are reserved for a machine's adapters."""
    return LOCAL_GUID_PREFIX | int.from_bytes(blake2b(name.encode(), digest_size=5).digest()) << 16


def _synthesize_origin(topology: Topology) -> Origin:
    """Create devices and cables for a `topology` that was not imported from a dump."""
    devices: list[Device] = []
    guids_by_node: dict[str, tuple[int, ...]] = {}
    ends: dict[tuple[str, int], CableEnd] = {}
    lids, used_guids = count(1), set()
    for name, ports in topology.ports_of.items():
        node, port_numbers = topology.by_name[name], [number for number in ports if number]
        base_guid = _derive_guid(name)
        while base_guid in used_guids:
            base_guid = _derive_guid(f"{base_guid:x}")
        used_guids.add(base_guid)
        node_devices = []
        if node.kind == "switch":
            lid, description = next(lids), node.description or name
            identity = base_guid, VENDOR_ID, SWITCH_MODEL
            node_devices.append(
                Device("switch", base_guid, description, max(port_numbers), *identity, lid)
            )
            for number in port_numbers:
                ends[name, number] = CableEnd(base_guid, number, base_guid, lid, 0, "")
        else:
            identity = base_guid, VENDOR_ID, ADAPTER_MODEL
            for index, number in enumerate(port_numbers):
                guid = base_guid + 2 * index
                description = node.description or f"{name} mlx5_{index}"
                node_devices.append(Device("adapter", guid, description, 1, *identity))
                ends[name, number] = CableEnd(guid, 1, guid, next(lids), 0, "")
        devices += node_devices
        guids_by_node[name] = tuple(device.guid for device in node_devices)
    cables: list[Cable] = [
        (ends[link.a, link.a_port], ends[link.b, link.b_port]) for link in topology.links
    ]
    inventory = Inventory(tuple(devices), tuple(cables))
    return Origin(inventory, tuple(guids_by_node.items()), tuple(range(len(cables))))
