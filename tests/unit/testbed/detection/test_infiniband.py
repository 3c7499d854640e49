import pytest

from testbed.detection.infiniband import InfiniBand
from tests.support.dumps import SMALL_DUMP
from topologies.infiniband.reading import read_dump
from topologies.infiniband.writing import format_port_rows


def format_adapter(system, node, port=0):
    system, node, port = (guid.to_bytes(8).hex(":", 2) for guid in (system, node, port or node))
    return f"adapter {system} {node} fe80:0000:0000:0000:{port}\n"


@pytest.mark.parametrize(
    "dump", [SMALL_DUMP, format_port_rows(read_dump(SMALL_DUMP))], ids=["default", "-p"]
)
def test_nodes_are_located_by_guid(dump):
    answers = {
        "metal": "Welcome!\n" + format_adapter(0xB00100003, 0xB00100000, 0xB00100001),
        "beside-metal": format_adapter(0xB00100003, 0),
        "on-first-card": format_adapter(0xB00200000, 0x77),
        "on-second-card": format_adapter(0x99, 0x98) + format_adapter(0xB00300000, 0),
        "container1": format_adapter(0xB00600000, 0xB00600000),
        "container2": format_adapter(0xB00600000, 0xB00600000),
        "elsewhere": format_adapter(0xC00000000, 0),
        "ethernet": "",
    }
    assert InfiniBand().locate(dump, answers) == {
        "metal": ("leaf-a", "metal"),
        "beside-metal": ("leaf-a", "metal"),
        "on-first-card": ("leaf-b", "big"),
        "on-second-card": ("leaf-b", "big"),
        "container1": ("spine", "store"),
        "container2": ("spine", "store"),
        "elsewhere": "the system image GUID 0x0000000c00000000 is not in the dump",
        "ethernet": "no adapter in /sys/class/infiniband",
    }


def test_system_image_guid_shared_by_hosts_is_ambiguous():
    dump = SMALL_DUMP.replace("sysimgguid=0xb00600000", "sysimgguid=0xb00100003")
    assert (
        "several hosts" in InfiniBand().locate(dump, {"vm": format_adapter(0xB00100003, 0)})["vm"]
    )
