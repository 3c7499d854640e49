"""Assemble an inventory from the devices and cable ends of a dump, and detect what is missing."""

from msgspec.structs import replace

from topologies.errors import InputError, format_value
from topologies.graph import check_size
from topologies.infiniband.inventory import Cable, CableEnd, Device, DeviceKind, Inventory
from topologies.infiniband.machines import Site
from topologies.infiniband.speeds import RATES_BPS

_CANONICAL_SPEEDS = {speed.lower(): speed for speed in RATES_BPS}


class InventoryBuilder:
    """Accumulates devices and cables. A port's key is its GUID and number."""

    def __init__(self) -> None:
        self.devices: dict[int, Device] = {}
        """Those that the dump describes."""
        self.malformed_line_numbers: list[int] = []
        self._referenced_devices: dict[int, Device] = {}
        """Devices that first appeared as the far end of a cable."""
        self._cables_by_port: dict[tuple[int, int], Cable] = {}
        """Each cable as listed at that port."""

    def add_device(self, device: Device) -> None:
        """Add `device`, unless it is known. Raise InputError if another device has its GUID."""
        existing = self.devices.setdefault(device.guid, device)
        if (existing.kind, existing.description) != (device.kind, device.description):
            raise InputError(
                f"{format_value(existing.description)} and {format_value(device.description)} have"
                f" the same GUID, {device.guid:#018x}"
            )
        check_size(len(self.devices), len(self._cables_by_port) // 2)

    def add_cable(
        self, near: CableEnd, far: CableEnd, far_kind: DeviceKind, far_description: str
    ) -> None:
        """Add the cable that is listed at `near`. `far` may be of a device that is never added."""
        if not near.port or not far.port or (near.guid, near.port) == (far.guid, far.port):
            raise InputError(
                f"a cable joins port {near.port} of {near.guid:#018x} to port {far.port} of"
                f" {far.guid:#018x}; expected two different ports, numbered from 1"
            )
        _, existing_far = self._cables_by_port.setdefault((near.guid, near.port), (near, far))
        if (existing_far.guid, existing_far.port) != (far.guid, far.port):
            raise _create_port_conflict_error(near)
        if far.guid not in self.devices and far.guid not in self._referenced_devices:
            lid = far.lid if far_kind == "switch" else 0
            self._referenced_devices[far.guid] = Device(
                far_kind, far.guid, far_description, 0, lid=lid, described=False
            )

    def build(self, other_gaps: list[str]) -> Inventory:
        """Return the inventory. Its `gaps` include `other_gaps`, which the parser has found."""
        cables, unmatched_ends = self._match_cable_ends()
        undescribed = [
            device for guid, device in self._referenced_devices.items() if guid not in self.devices
        ]
        check_size(len(self.devices) + len(undescribed), len(cables))
        inventory = Inventory((*self.devices.values(), *undescribed), tuple(cables))
        gaps = self._describe_gaps(undescribed, unmatched_ends) + other_gaps
        if len(inventory.find_components()) > 1:
            partition_count = len(Site(inventory).partitions)
            if partition_count > 1:
                gaps.append(f"the fabric has {partition_count:,} disconnected parts")
        return replace(inventory, gaps=tuple(gaps)) if gaps else inventory

    def _match_cable_ends(self) -> tuple[list[Cable], list[CableEnd]]:
        """Return each cable once, and the ends whose cable is not listed at its other end."""
        cables, unmatched_ends = [], []
        matched_ports: set[tuple[int, int]] = set()
        for near_key, (near, far) in self._cables_by_port.items():
            if near_key in matched_ports:
                continue
            far_key = far.guid, far.port
            reverse = self._cables_by_port.get(far_key)
            leads_elsewhere = reverse and (reverse[1].guid, reverse[1].port) != near_key
            if far_key in matched_ports or leads_elsewhere:
                raise _create_port_conflict_error(far)
            matched_ports.add(far_key)
            if reverse:
                cables.append((near, reverse[0]))
            else:
                cables.append((near, far))
                unmatched_ends.append(near)
        return cables, unmatched_ends

    def _describe_gaps(
        self, undescribed: list[Device], unmatched_ends: list[CableEnd]
    ) -> list[str]:
        gaps = []
        if line_numbers := self.malformed_line_numbers:
            gaps.append(f"line {line_numbers[0]} is malformed{_format_others(len(line_numbers))}")
        if undescribed:
            name = format_value(undescribed[0].description or f"{undescribed[0].guid:#018x}")
            gaps.append(f"{name} is cabled but not described{_format_others(len(undescribed))}")
        if unmatched_ends:
            end = unmatched_ends[0]
            name = format_value(self.devices[end.guid].description)
            gaps.append(
                f"the cable at port {end.port} of {name} is listed at one end only"
                + _format_others(len(unmatched_ends))
            )
        return gaps


def normalize_speed(text: str) -> str:
    """Return the key of `RATES_BPS` for `text`, or an empty string if the speed is unknown."""
    return _CANONICAL_SPEEDS.get("".join(text.lower().split()), "")


def _create_port_conflict_error(end: CableEnd) -> InputError:
    return InputError(
        f"port {end.port} of {end.guid:#018x} has two different cables: the file mixes dumps,"
        " or two devices have the same GUID"
    )


def _format_others(total_count: int) -> str:
    return f" (and {total_count - 1:,} similar)" if total_count > 1 else ""
