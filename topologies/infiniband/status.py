"""Format an adapter's status as sysfs files and as `ibstat` output."""

from topologies.infiniband.emulated import Adapter, AdapterPort
from topologies.infiniband.speeds import get_nominal_gbps
from topologies.infiniband.writing import replace_unprintable

FIRMWARE_VERSION = "0.0.0"
SUBNET_MANAGER_LID = 1
CAPABILITY_MASK = "0x2651e848"


def build_sysfs_files(adapter: Adapter) -> dict[str, str]:
    """Return the content of each sysfs file of `adapter`, by path relative to its directory."""
    files = {
        "node_guid": _format_guid(adapter.guid),
        "sys_image_guid": _format_guid(adapter.system_guid),
        "node_desc": replace_unprintable(adapter.description),
        "node_type": "1: CA",
        "hca_type": f"MT{adapter.model}",
        "fw_ver": FIRMWARE_VERSION,
        "hw_rev": "0x0",
    }
    for port in adapter.ports:
        speed = port.end.speed
        port_files = {
            "state": "4: ACTIVE" if port.up else "1: DOWN",
            "phys_state": "5: LinkUp" if port.up else "2: Polling",
            "rate": f"{get_nominal_gbps(speed):g} Gb/sec ({speed.replace('x', 'X ')})",
            "lid": f"{port.end.lid:#x}",
            "lid_mask_count": str(port.end.lmc),
            "sm_lid": f"{SUBNET_MANAGER_LID:#x}",
            "cap_mask": CAPABILITY_MASK,
            "link_layer": "InfiniBand",
            "gids/0": f"fe80:0000:0000:0000:{_format_guid(port.guid)}",
        }
        files |= {f"ports/{port.end.port}/{name}": text for name, text in port_files.items()}
    return files


def format_adapter_status(adapter: Adapter) -> list[str]:
    """Return the `ibstat` lines of `adapter`, without its ports."""
    return [
        f"CA type: MT{adapter.model}",
        f"Number of ports: {len(adapter.ports)}",
        f"Firmware version: {FIRMWARE_VERSION}",
        "Hardware version: 0",
        f"Node GUID: {adapter.guid:#018x}",
        f"System image GUID: {adapter.system_guid:#018x}",
    ]


def format_port_status(port: AdapterPort) -> list[str]:
    """Return the `ibstat` lines of `port`."""
    return [
        f"State: {'Active' if port.up else 'Down'}",
        f"Physical state: {'LinkUp' if port.up else 'Polling'}",
        f"Rate: {get_nominal_gbps(port.end.speed):g}",
        f"Base lid: {port.end.lid}",
        f"LMC: {port.end.lmc}",
        f"SM lid: {SUBNET_MANAGER_LID}",
        f"Capability mask: {CAPABILITY_MASK}",
        f"Port GUID: {port.guid:#018x}",
        "Link layer: InfiniBand",
    ]


def _format_guid(guid: int) -> str:
    return guid.to_bytes(8).hex(":", 2)
