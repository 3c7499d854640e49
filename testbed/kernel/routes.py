"""Netlink requests for addresses, neighbors, routes and rules."""

import socket
import struct
from functools import cache

from testbed.kernel.netlink import (
    CREATE,
    EXCLUSIVE,
    HEADER_BYTES,
    REPLACE,
    encode_attribute,
    encode_message,
    encode_string,
    encode_u32,
)

MAIN_TABLE = 254

_NEW_ADDRESS, _NEW_ROUTE, _DELETE_ROUTE, _NEW_NEIGHBOR = 20, 24, 25, 28
_DELETE_NEIGHBOR, _NEW_RULE, _DELETE_RULE = 29, 32, 33
_DESTINATION, _DEVICE, _GATEWAY, _PREFERRED_SOURCE, _METRICS, _MULTIPATH = 1, 4, 5, 7, 8, 9
_SOURCE, _INPUT_DEVICE, _PRIORITY, _TABLE = 2, 3, 6, 15
_DEVICE_RULE_PRIORITY, _SOURCE_RULE_PRIORITY = 100, 200
_LOCKED, _INITCWND, _RTO_MIN, _INITRWND, _QUICK_ACK = 1, 11, 13, 14, 15
_STATIC, _ON_LINK, _PERMANENT, _ANY_SCOPE = 4, 4, 0x80, 255
_ANY_KIND, _UNICAST, _UNREACHABLE = 0, 1, 7
_PROXY, _EXTERNALLY_LEARNED = 0x08, 0x10
_NO_PREFIX_ROUTE = encode_u32(8, 0x200)
_NEIGHBOR = struct.Struct("BxxxiHBB")
_ROUTE = struct.Struct("BBBBBBBBI")
_NEXT_HOP = socket.inet_aton("169.254.0.1")
"""The gateway address of every link. Permanent entries are exempt from the neighbor table limit."""


def add_address(ifindex: int, ip: str, prefix_length: int = 32) -> bytes:
    """Return a request that adds `ip` with `prefix_length` to device `ifindex`, without a route."""
    header = struct.pack("BBBBi", socket.AF_INET, prefix_length, 0, 0, ifindex)
    address = encode_attribute(2, socket.inet_aton(ip))
    return encode_message(_NEW_ADDRESS, CREATE, header, address, _NO_PREFIX_ROUTE)


def add_neighbor(ifindex: int, mac: bytes) -> bytes:
    """Return a request that permanently resolves the gateway of device `ifindex` to `mac`."""
    header = _NEIGHBOR.pack(socket.AF_INET, ifindex, _PERMANENT, 0, 0)
    return encode_message(
        _NEW_NEIGHBOR,
        CREATE | REPLACE,
        header,
        encode_attribute(1, _NEXT_HOP),
        encode_attribute(2, mac),
    )


def reset_neighbor(ifindex: int, ip: str, reserve: bool) -> bytes:
    """Return a request after which device `ifindex` must resolve `ip` by ARP.

    With `reserve`, the entry is created, and is exempt from the neighbor table limit.
    """
    header = _NEIGHBOR.pack(socket.AF_INET, ifindex, 0, _EXTERNALLY_LEARNED if reserve else 0, 0)
    flags = CREATE | REPLACE if reserve else REPLACE
    return encode_message(_NEW_NEIGHBOR, flags, header, encode_attribute(1, socket.inet_aton(ip)))


def set_proxy(ifindex: int, ip: str, enabled: bool) -> bytes:
    """Return a request that sets whether device `ifindex` replies to ARP requests for `ip`."""
    header = _NEIGHBOR.pack(socket.AF_INET, ifindex, _PERMANENT, _PROXY, 0)
    kind, flags = (_NEW_NEIGHBOR, CREATE | REPLACE) if enabled else (_DELETE_NEIGHBOR, 0)
    return encode_message(kind, flags, header, encode_attribute(1, socket.inet_aton(ip)))


def add_device_rule(input_device: str, table: int) -> bytes:
    """Return a request that routes the packets from `input_device` by `table`."""
    header = _encode_rule(0, table, _DEVICE_RULE_PRIORITY)
    return encode_message(_NEW_RULE, CREATE, header, encode_string(_INPUT_DEVICE, input_device))


def add_source_rule(ip: str, table: int) -> bytes:
    """Return a request that routes the packets from `ip` by `table`, after the device rules."""
    return encode_message(_NEW_RULE, CREATE | EXCLUSIVE, _encode_source_rule(ip, table))


def delete_source_rule(ip: str, table: int) -> bytes:
    """Return a request that deletes the rule that routes the packets from `ip` by `table`."""
    return encode_message(_DELETE_RULE, 0, _encode_source_rule(ip, table))


def set_route(prefix: str, attributes: bytes, table: int = MAIN_TABLE) -> bytes:
    """Return a request that adds or replaces the route to `prefix` in `table`.

    `attributes` come from the `encode_` functions of this module. Empty means unreachable.
    """
    return _encode_route_start(prefix, table, len(attributes)) + attributes


def delete_route(prefix: str, table: int = MAIN_TABLE) -> bytes:
    """Return a request that deletes the route to `prefix` from `table`."""
    return encode_message(
        _DELETE_ROUTE, 0, _encode_destination(prefix, table, _ANY_SCOPE, _ANY_KIND)
    )


def encode_next_hops(ifindexes: list[int]) -> bytes:
    """Encode the route attributes for equal-cost next hops on the devices `ifindexes`."""
    if not ifindexes:
        return b""
    gateway = encode_attribute(_GATEWAY, _NEXT_HOP)
    if len(ifindexes) == 1:
        return encode_u32(_DEVICE, ifindexes[0]) + gateway
    hops = (struct.pack("HBBi", 16, _ON_LINK, 0, ifindex) + gateway for ifindex in ifindexes)
    return encode_attribute(_MULTIPATH, *hops)


def encode_direct_hops(ifindexes: list[int]) -> bytes:
    """Encode next hops without a gateway: the devices `ifindexes` resolve each destination."""
    hops = [struct.pack("HBBi", 8, 0, 0, ifindex) for ifindex in ifindexes]
    return encode_attribute(_MULTIPATH, *hops) if hops else b""


def encode_preferred_source(ip: str) -> bytes:
    """Encode the route attribute that gives unbound sockets the source address `ip`."""
    return encode_attribute(_PREFERRED_SOURCE, socket.inet_aton(ip))


def encode_tcp_metrics(min_rto_s: float, initial_window_packets: int) -> bytes:
    """Encode the route metrics for immediate ACKs, `min_rto_s` and `initial_window_packets`."""
    return encode_attribute(
        _METRICS,
        encode_u32(_LOCKED, 1 << _RTO_MIN),
        encode_u32(_RTO_MIN, round(min_rto_s * 1000)),
        encode_u32(_QUICK_ACK, 1),
        encode_u32(_INITCWND, initial_window_packets),
        encode_u32(_INITRWND, initial_window_packets),
    )


def _encode_rule(source_length: int, table: int, priority: int) -> bytes:
    header = _ROUTE.pack(socket.AF_INET, 0, source_length, 0, 0, 0, 0, _UNICAST, 0)
    return header + encode_u32(_TABLE, table) + encode_u32(_PRIORITY, priority)


def _encode_source_rule(ip: str, table: int) -> bytes:
    source = encode_attribute(_SOURCE, socket.inet_aton(ip))
    return _encode_rule(32, table, _SOURCE_RULE_PRIORITY) + source


@cache
def _encode_route_start(prefix: str, table: int, attribute_bytes: int) -> bytes:
    """Encode a request for a route to `prefix` in `table`, up to its last `attribute_bytes`."""
    header = _encode_destination(prefix, table, 0, _UNICAST if attribute_bytes else _UNREACHABLE)
    request = encode_message(_NEW_ROUTE, CREATE | REPLACE, header, bytes(attribute_bytes))
    return request[: HEADER_BYTES + len(header)]


def _encode_destination(prefix: str, table: int, scope: int, kind: int) -> bytes:
    address, length = prefix.split("/")
    flags = _ON_LINK if kind == _UNICAST else 0
    header = _ROUTE.pack(socket.AF_INET, int(length), 0, 0, 0, _STATIC, scope, kind, flags)
    destination = encode_attribute(_DESTINATION, socket.inet_aton(address))
    return header + encode_u32(_TABLE, table) + destination
