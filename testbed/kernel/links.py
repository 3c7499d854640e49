"""Netlink requests for devices. Constants are from linux/if_link.h and linux/rtnetlink.h."""

import struct
from typing import NamedTuple

from testbed.kernel.netlink import (
    CREATE,
    DUMP,
    EXCLUSIVE,
    Netlink,
    encode_attribute,
    encode_message,
    encode_string,
    encode_u32,
    find_attribute,
)

MAC = bytes.fromhex("020000000001")
"""Under the built-in routing, one address serves all devices and nothing needs ARP."""
LOOPBACK_IFINDEX = 1
MAX_SEGMENT_BYTES = 512 * 1024 - 4096
QUEUE_PACKETS = 32_767
"""The maximum that kernels allow. It holds thousands of TCP windows, so links drop nothing."""

_NEW, _GET, _SET, _GET_STATS = 16, 18, 19, 94
_ADDRESS, _NAME, _MTU, _QUEUE_LENGTH, _STATE, _INFO, _NAMESPACE_FD = 1, 3, 4, 13, 16, 18, 28
_PARENT = 5
_TX_QUEUES, _RX_QUEUES, _GSO_MAX_SIZE, _GSO_IPV4_MAX_SIZE = 31, 32, 41, 63
_FLAG_UP, _FLAG_NO_ARP, _STATE_UP = 0x1, 0x80, 6
_LINK = struct.Struct("xxxxiII")
_STATS = struct.Struct("xxxxiI")
_SKIP_STATS = encode_u32(29, 1 << 3)
_DUMP_LINKS = encode_message(_GET, DUMP, _LINK.pack(0, 0, 0), _SKIP_STATS)
_VETH = encode_string(1, "veth")
_VETH_SETTINGS = (
    encode_u32(_QUEUE_LENGTH, QUEUE_PACKETS)
    + encode_u32(_TX_QUEUES, 1)  # or the kernel allocates queues per CPU
    + encode_u32(_RX_QUEUES, 1)
    + encode_u32(_GSO_IPV4_MAX_SIZE, MAX_SEGMENT_BYTES)  # or a switch would split segments
)


class VethEnd(NamedTuple):
    """One device of a veth pair."""

    name: str
    ifindex: int
    namespace_fd: int
    mac: bytes = MAC
    uses_arp: bool = False


def create_veth(first: VethEnd, second: VethEnd, mtu: int) -> bytes:
    """Return a request that creates the devices `first` and `second` as a pair, with `mtu`."""

    def encode_end(end: VethEnd) -> bytes:
        header = _LINK.pack(end.ifindex, 0 if end.uses_arp else _FLAG_NO_ARP, _FLAG_NO_ARP)
        name = encode_string(_NAME, end.name)
        namespace = encode_u32(_NAMESPACE_FD, end.namespace_fd)
        mac = encode_attribute(_ADDRESS, end.mac)
        return b"".join([header, name, namespace, mac, encode_u32(_MTU, mtu), _VETH_SETTINGS])

    peer = encode_attribute(2, encode_attribute(1, encode_end(second)))
    link_info = encode_attribute(_INFO, _VETH, peer)
    return encode_message(_NEW, CREATE | EXCLUSIVE, encode_end(first), link_info)


def create_macvlan(name: str, ifindex: int, parent_ifindex: int) -> bytes:
    """Return a request for a device `name` at `ifindex`, by which `parent_ifindex` accepts `MAC`."""
    return encode_message(
        _NEW,
        CREATE | EXCLUSIVE,
        _LINK.pack(ifindex, _FLAG_UP | _FLAG_NO_ARP, _FLAG_UP | _FLAG_NO_ARP),
        encode_string(_NAME, name),
        encode_attribute(_ADDRESS, MAC),
        encode_u32(_PARENT, parent_ifindex),
        encode_attribute(_INFO, encode_string(1, "macvlan")),
    )


def set_link_state(ifindex: int, up: bool) -> bytes:
    """Return a request that sets device `ifindex` up or down, as `up` says."""
    return encode_message(_SET, 0, _LINK.pack(ifindex, _FLAG_UP if up else 0, _FLAG_UP))


def set_queue_length(ifindex: int, packets: int) -> bytes:
    """Return a request that sets the transmit queue of device `ifindex` to `packets`."""
    return encode_message(_SET, 0, _LINK.pack(ifindex, 0, 0), encode_u32(_QUEUE_LENGTH, packets))


def move_to_namespace(end: VethEnd) -> bytes:
    """Return a request that moves the device `end` into its namespace, where it is down."""
    return encode_message(
        _SET, 0, _LINK.pack(end.ifindex, 0, 0), encode_u32(_NAMESPACE_FD, end.namespace_fd)
    )


def set_segment_size(ifindex: int, size: int) -> bytes:
    """Return a request that limits the GSO segments of device `ifindex` to `size` bytes.

    Before Linux 6.3, the maximum is 64 KiB.
    """
    sizes = encode_u32(_GSO_MAX_SIZE, min(size, 65536)) + encode_u32(_GSO_IPV4_MAX_SIZE, size)
    return encode_message(_SET, 0, _LINK.pack(ifindex, 0, 0), sizes)


def list_running_devices(netlink: Netlink) -> set[int]:
    """Return the interface indexes in the namespace of `netlink` that are ready to send."""
    return {
        _LINK.unpack_from(link)[0]
        for link in netlink.dump(_DUMP_LINKS)
        if link[find_attribute(link, _LINK.size, _STATE) or 0] == _STATE_UP
    }


def read_drop_counts(netlink: Netlink) -> dict[int, int]:
    """Return the transmit drops of each device in the namespace of `netlink`, by interface index."""
    tx_dropped_offset = _STATS.size + 4 + 7 * 8
    return {
        _STATS.unpack_from(stats)[0]: struct.unpack_from("Q", stats, tx_dropped_offset)[0]
        for stats in netlink.dump(encode_message(_GET_STATS, DUMP, _STATS.pack(0, 1)))
    }
