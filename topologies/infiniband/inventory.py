"""The result of a fabric sweep: devices with GUIDs, and the cables between their ports.

Manifests store these Structs, so their fields must keep their names and order.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from msgspec import Struct

from topologies.routing.search import compute_distances

DeviceKind = Literal["switch", "adapter", "router"]

MAX_UNICAST_LID = 0xBFFF
LOCAL_GUID_PREFIX = 0x02 << 56
"""The locally administered range, which is assigned to no manufacturer."""


class Device(Struct, frozen=True, array_like=True):
    kind: DeviceKind
    guid: int
    """The node GUID. The `-p` form has none for an adapter, so there it is the port GUID."""
    description: str
    ports: int
    """The port count."""
    system_guid: int = 0
    """The system image GUID, or 0 if the dump has none."""
    vendor: int = 0
    model: int = 0
    lid: int = 0
    """Set for switches only. An adapter has a LID for each port."""
    enhanced: bool = False
    """Whether a switch has an enhanced port 0."""
    described: bool = True
    """False if the device is known only as the far end of a cable."""


class CableEnd(Struct, frozen=True, array_like=True):
    guid: int
    port: int
    port_guid: int
    lid: int
    lmc: int
    speed: str
    """The speed that this end reports, such as `4xFDR`. Empty if unknown."""


Cable = tuple[CableEnd, CableEnd]


class Inventory(Struct, frozen=True, dict=True):
    devices: tuple[Device, ...]
    cables: tuple[Cable, ...]
    gaps: tuple[str, ...] = ()
    """The evidence that the dump is incomplete."""

    @cached_property
    def by_guid(self) -> dict[int, Device]:
        """The devices, by GUID."""
        return {device.guid: device for device in self.devices}

    @cached_property
    def cables_of(self) -> dict[int, list[Cable]]:
        """The cables of each GUID, in port order and with that device's end first."""
        cables_by_guid: dict[int, list[Cable]] = {device.guid: [] for device in self.devices}
        for near, far in self.cables:
            cables_by_guid[near.guid].append((near, far))
            cables_by_guid[far.guid].append((far, near))
        for cables in cables_by_guid.values():
            cables.sort(key=lambda cable: cable[0].port)
        return cables_by_guid

    def count_devices(self, kind: DeviceKind) -> int:
        """Count the devices of `kind` that the dump describes."""
        return sum(device.kind == kind and device.described for device in self.devices)

    def is_switch(self, guid: int) -> bool:
        """Return whether the device `guid` is a switch."""
        return self.by_guid[guid].kind == "switch"

    def find_reachable(self, source_guid: int) -> set[int]:
        """Return the GUIDs that are reachable from `source_guid`. Only switches forward packets."""

        def get_neighbors(guid: int) -> list[int]:
            if guid != source_guid and not self.is_switch(guid):
                return []
            return [far.guid for _, far in self.cables_of[guid]]

        return set(compute_distances([source_guid], get_neighbors))

    def find_components(self) -> list[set[int]]:
        """Return the GUIDs of each connected component, largest first."""
        visited: set[int] = set()
        components = []
        for device in sorted(self.devices, key=lambda device: device.kind != "switch"):
            if device.guid not in visited:
                components.append(self.find_reachable(device.guid))
                visited |= components[-1]
        return sorted(components, key=len, reverse=True)

    def select_devices(self, guids: Iterable[int]) -> Inventory:
        """Return an inventory of the devices `guids` and the cables between them."""
        selected = set(guids)
        return Inventory(
            tuple(device for device in self.devices if device.guid in selected),
            tuple(cable for cable in self.cables if {cable[0].guid, cable[1].guid} <= selected),
            self.gaps,
        )


class Origin(Struct, frozen=True, omit_defaults=True):
    """The part of a real fabric that a topology emulates."""

    inventory: Inventory
    devices: tuple[tuple[str, tuple[int, ...]], ...]
    """The name of each switch and machine, with the GUIDs of its devices."""
    cables: tuple[int, ...]
    """For each link of the topology, the index of its cable in `inventory`."""
    full_inventory: Inventory | None = None
    """The entire dump, if it has unreachable devices that `inventory` omits. Summaries count it."""
