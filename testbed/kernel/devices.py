"""Configure the devices of a network namespace by name, as `ifconfig`, `arp` and `ethtool` do.

Constants are from linux/sockios.h, linux/ethtool.h and linux/if_link.h.
"""

import ctypes
import errno
import fcntl
import socket
import struct

from testbed.kernel.netlink import (
    CREATE,
    EXCLUSIVE,
    Netlink,
    encode_attribute,
    encode_message,
    encode_string,
    encode_u32,
)

MAX_NAME_BYTES = 15

_GET_FLAGS, _SET_FLAGS, _SET_ADDRESS, _SET_NETMASK = 0x8913, 0x8914, 0x8916, 0x891C
_SET_MAC, _GET_INDEX, _ETHTOOL, _SET_ARP = 0x8924, 0x8933, 0x8946, 0x8955
_OFFLOAD_COMMANDS = {"rx": 0x15, "tx": 0x17, "gro": 0x2C}
_NEW_LINK, _DELETE_LINK, _SET_LINK = 16, 17, 19
_ADDRESS, _NAME, _INFO, _GROUP, _NAMESPACE_FD, _TX_QUEUES, _RX_QUEUES = 1, 3, 18, 27, 28, 31, 32
_FLAG_UP, _ETHERNET, _COMPLETE_AND_PERMANENT = 1, 1, 6
_DELETION_GROUP = 0x7E57
_ANY_LINK = bytes(16)


class DeviceTable:
    """The devices of the namespace in which `netlink` and the IPv4 `ioctl_socket` were created.

    The caller may be in another namespace.
    """

    def __init__(self, netlink: Netlink, ioctl_socket: socket.socket) -> None:
        self.netlink, self._socket = netlink, ioctl_socket

    def __contains__(self, name: str) -> bool:
        try:
            self.get_ifindex(name)
        except OSError:
            return False
        return True

    def get_ifindex(self, name: str) -> int:
        """Return the interface index of device `name`."""
        return int(struct.unpack_from("i", self._call_ioctl(_GET_INDEX, name))[0])

    def set_state(self, name: str, up: bool) -> None:
        """Set device `name` up or down, as `up` says."""
        (flags,) = struct.unpack_from("H", self._call_ioctl(_GET_FLAGS, name))
        self._call_ioctl(_SET_FLAGS, name, struct.pack("H", flags & ~_FLAG_UP | up))

    def set_mac(self, name: str, mac: str) -> None:
        """Set the hardware address of device `name` to `mac`."""
        self._call_ioctl(_SET_MAC, name, _encode_mac(mac))

    def set_address(self, name: str, ip: str, prefix_length: int) -> None:
        """Replace the primary address of device `name` with `ip` and `prefix_length`."""
        netmask = socket.inet_ntoa((2**32 - 2 ** (32 - prefix_length)).to_bytes(4))
        self._call_ioctl(_SET_ADDRESS, name, _encode_ip(ip))
        self._call_ioctl(_SET_NETMASK, name, _encode_ip(netmask))

    def set_offload(self, name: str, feature: str, enabled: bool) -> None:
        """Set whether the offload `feature` (`rx`, `tx` or `gro`) of device `name` is `enabled`."""
        value = (ctypes.c_uint32 * 2)(_OFFLOAD_COMMANDS[feature], enabled)
        self._call_ioctl(_ETHTOOL, name, struct.pack("P", ctypes.addressof(value)))

    def add_neighbor(self, ip: str, mac: str) -> None:
        """Add a permanent ARP entry from `ip` to `mac`, on the device that routes to `ip`."""
        request = _encode_ip(ip) + _encode_mac(mac) + struct.pack("i32x", _COMPLETE_AND_PERMANENT)
        fcntl.ioctl(self._socket, _SET_ARP, request)

    def create_veth(
        self, name: str, mac: str | None, peer_name: str, peer_mac: str | None, peer_fd: int
    ) -> None:
        """Create device `name` here, and its peer `peer_name` in the namespace `peer_fd`.

        The kernel chooses an address if `mac` or `peer_mac` is None.
        """

        def encode_end(name: str, mac: str | None) -> bytes:
            address = encode_attribute(_ADDRESS, _parse_mac(mac)) if mac else b""
            queue_counts = encode_u32(_TX_QUEUES, 1) + encode_u32(_RX_QUEUES, 1)
            return _ANY_LINK + encode_string(_NAME, name) + address + queue_counts

        peer = encode_attribute(
            1, encode_end(peer_name, peer_mac), encode_u32(_NAMESPACE_FD, peer_fd)
        )
        link_info = encode_attribute(_INFO, encode_string(1, "veth"), encode_attribute(2, peer))
        request = encode_message(_NEW_LINK, CREATE | EXCLUSIVE, encode_end(name, mac), link_info)
        self.netlink.apply(f"create the link {name} to {peer_name}", [request])

    def delete(self, names: list[str]) -> None:
        """Delete those of the devices `names` that exist, in one RCU grace period and not one each."""
        group = encode_u32(_GROUP, _DELETION_GROUP)
        requests = [
            *(
                encode_message(_SET_LINK, 0, _ANY_LINK, encode_string(_NAME, n), group)
                for n in names
            ),
            encode_message(_DELETE_LINK, 0, _ANY_LINK, group),
        ]
        self.netlink.apply("delete devices", requests, errno.ENODEV)

    def close(self) -> None:
        """Close both sockets."""
        self.netlink.socket.close()
        self._socket.close()

    def _call_ioctl(self, request: int, name: str, data: bytes = b"") -> bytes:
        return fcntl.ioctl(self._socket, request, struct.pack("16s24s", name.encode(), data))[16:]


def _parse_mac(mac: str) -> bytes:
    return bytes(int(octet, 16) for octet in mac.split(":"))


def _encode_mac(mac: str) -> bytes:
    return struct.pack("H14s", _ETHERNET, _parse_mac(mac))


def _encode_ip(ip: str) -> bytes:
    return struct.pack("H2x12s", socket.AF_INET, socket.inet_pton(socket.AF_INET, ip))
