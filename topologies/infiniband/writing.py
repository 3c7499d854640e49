"""Format an inventory as the output of `ibnetdiscover` and related tools."""

import time

from topologies.infiniband.inventory import CableEnd, Device, DeviceKind, Inventory

MAX_SWITCH_PORTS = 254
"""The limit of a real switch. Higher ports are listed only if they are cabled."""

_RECORD_TYPES = {"switch": "Switch", "adapter": "Ca", "router": "Rt"}
_NODE_ID_PREFIXES = {"switch": "S", "adapter": "H", "router": "R"}
_ROW_TYPES = {"switch": "SW", "adapter": "CA", "router": "RT"}
_UNKNOWN_SPEED = "4x???"


def format_dump(inventory: Inventory, start: CableEnd | None = None) -> str:
    """Format `inventory` in the default form. `start` is the port that a live sweep ran from."""
    if start:
        lines = ["#", f"# Topology file: generated on {time.ctime()}", "#"]
        lines.append(f"# Initiated from node {start.guid:016x} port {start.port_guid:016x}")
    else:
        lines = ["#", "# Topology file", "#"]
    for kind in _RECORD_TYPES:
        for device in _list_described_devices(inventory):
            if device.kind == kind:
                lines += ["", *_format_record(inventory, device)]
    return "\n".join(lines) + "\n"


def format_port_rows(inventory: Inventory) -> str:
    """Format `inventory` in the `-p` form: a row for each switch port and each other cabled port."""
    lines = []
    for device in _list_described_devices(inventory):
        rows, description = {}, _format_description(device)
        if device.kind == "switch":
            for port in range(1, min(device.ports, MAX_SWITCH_PORTS) + 1):
                end = CableEnd(device.guid, port, device.guid, device.lid, 0, "")
                rows[port] = f"{_format_row_end(device, end)} 4x SDR{'':36}'{description}'"
        for near, far in inventory.cables_of[device.guid]:
            peer = inventory.by_guid[far.guid]
            speed = (near.speed or _UNKNOWN_SPEED).replace("x", "x ")
            rows[near.port] = (
                f"{_format_row_end(device, near)} {speed} - {_format_row_end(peer, far)}"
                f" ( '{description}' - '{_format_description(peer)}' )"
            )
        lines += [rows[port] for port in sorted(rows, reverse=True)]
    return "".join(f"{line}\n" for line in lines)


def format_nodes(inventory: Inventory, kind: DeviceKind) -> str:
    """Format the devices of `kind` in `inventory` as `ibhosts`, `ibswitches` or `ibrouters` does."""
    return "".join(
        f"{_RECORD_TYPES[kind]}\t: {device.guid:#018x} ports {device.ports}"
        f" {_format_node_comment(device)}\n"
        for device in _list_described_devices(inventory)
        if device.kind == kind
    )


def format_node_list(inventory: Inventory, kind: DeviceKind) -> str:
    """Format the devices of `kind` in `inventory` as `ibnetdiscover -l`, `-H`, `-S` or `-R` does."""
    record_type = "Router" if kind == "router" else _RECORD_TYPES[kind]
    return "".join(
        f"{record_type}\t : {device.guid:#018x} ports {device.ports} devid {device.model:#x}"
        f' vendid {device.vendor:#x} "{_format_description(device)}"\n'
        for device in _list_described_devices(inventory)
        if device.kind == kind
    )


def replace_unprintable(text: str) -> str:
    """Replace each unprintable character of `text` with a space, as the real tools do."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def _list_described_devices(inventory: Inventory) -> list[Device]:
    """Omit undescribed devices, so that the output of an incomplete dump is incomplete too."""
    return [device for device in inventory.devices if device.described]


def _format_record(inventory: Inventory, device: Device) -> list[str]:
    record_type, guid, is_switch = _RECORD_TYPES[device.kind], device.guid, device.kind == "switch"
    lines = [f"vendid={device.vendor:#x}", f"devid={device.model:#x}"]
    if device.system_guid:
        lines.append(f"sysimgguid={device.system_guid:#x}")
    lines.append(f"{record_type.lower()}guid={guid:#x}" + (f"({guid:x})" if is_switch else ""))
    node_id, comment = _format_node_id(device), _format_node_comment(device)
    lines.append(f"{record_type}\t{device.ports} {node_id}\t\t# {comment}")
    for near, far in inventory.cables_of[guid]:
        peer = inventory.by_guid[far.guid]
        local_lid = "" if is_switch else f"lid {near.lid} lmc {near.lmc} "
        lines.append(
            f"{_format_port(device, near)}\t{_format_node_id(peer)}{_format_port(peer, far)}\t\t# "
            f'{local_lid}"{_format_description(peer)}" lid {far.lid} {near.speed or _UNKNOWN_SPEED}'
        )
    return lines


def _format_description(device: Device) -> str:
    return replace_unprintable(device.description)


def _format_node_comment(device: Device) -> str:
    if device.kind != "switch":
        return f'"{_format_description(device)}"'
    port_type = "enhanced" if device.enhanced else "base"
    return f'"{_format_description(device)}" {port_type} port 0 lid {device.lid} lmc 0'


def _format_node_id(device: Device) -> str:
    return f'"{_NODE_ID_PREFIXES[device.kind]}-{device.guid:016x}"'


def _format_port(device: Device, end: CableEnd) -> str:
    return f"[{end.port}]" if device.kind == "switch" else f"[{end.port}]({end.port_guid:x}) "


def _format_row_end(device: Device, end: CableEnd) -> str:
    return f"{_ROW_TYPES[device.kind]} {end.lid:5} {end.port:2} {end.port_guid:#018x}"
