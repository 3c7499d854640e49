"""Netlink requests that shape a port, and the counters of its shaper.

Each port has an HTB shaper with two classes under one rate, and `flow_queues` adds more. Bare ACKs
and SYNs go first, so that a flow does not slow down behind the data of flows in the other direction.
The shaper also keeps the port's counters: it counts headers for every packet on the wire, where a
veth counts them once for each large segment. Constants are from linux/pkt_sched.h and
linux/pkt_cls.h.
"""

import socket
import struct
from functools import cache
from typing import NamedTuple

from testbed.errors import TestbedError
from testbed.kernel.links import LOOPBACK_IFINDEX
from testbed.kernel.netlink import (
    CREATE,
    DUMP,
    EXCLUSIVE,
    REPLACE,
    Netlink,
    encode_attribute,
    encode_message,
    encode_string,
    encode_u32,
    find_attribute,
)

_NEW_QDISC, _GET_QDISC, _NEW_CLASS, _NEW_FILTER = 36, 38, 40, 44
_KIND, _OPTIONS, _STATS = 1, 2, 3
_ROOT, SHAPER, _LINK, _ACKS, _DATA = 0xFFFFFFFF, 0x10000, 0x10001, 0x10002, 0x10003
ACK_PRIORITY, LOAD_PRIORITY, DATA_PRIORITY = range(3)
_CLSACT, _INGRESS = 0xFFFFFFF1, 0xFFFFFFF2
_PRIORITY_AND_IPV4 = 1 << 16 | socket.htons(0x0800)
_TICK_S = 64e-9
_TC = struct.Struct("xxxxiIII")
_COUNTS = struct.Struct("QII16xI")
_DUMP_QDISCS = encode_message(_GET_QDISC, DUMP, _TC.pack(0, 0, 0, 0))


class PortCounts(NamedTuple):
    """A port's counters, in the order of `testbed.control.counters.FIELDS`."""

    tx_bytes: int
    tx_packets: int
    drops: int
    queued_bytes: int


def encode_filter(
    action: bytes, *keys: tuple[int, int, int], hash_key: tuple[int, int] | None = None
) -> bytes:
    """Encode a u32 filter with `action`. A key is an offset in the IP packet, a mask and a value.

    With `hash_key`, an offset and a mask, `action` links to a hash table.
    """
    hash_offset, hash_mask = hash_key or (0, 0)
    is_terminal = hash_key is None
    selector = struct.pack("BxB7xh", is_terminal, len(keys), hash_offset) + hash_mask.to_bytes(4)
    for offset, mask, value in keys:
        selector += struct.pack("!II", mask, value) + struct.pack("ii", offset, 0)
    options = encode_attribute(_OPTIONS, action, encode_attribute(5, selector) if keys else b"")
    return encode_string(_KIND, "u32") + options


IS_TCP = (8, 0x00FF0000, 0x00060000)
_BARE_ACK = (0, 0x0000FFFF, 52), IS_TCP, (32, 0x00FF0000, 0x00100000)
_SYN = (32, 0x00020000, 0x00020000), IS_TCP
_FILTERS = [encode_filter(encode_u32(1, _ACKS), *keys) for keys in (_BARE_ACK, _SYN)]
_HTB = encode_string(_KIND, "htb")
_NEW_SHAPER = _HTB + encode_attribute(
    _OPTIONS, encode_attribute(2, struct.pack("5I", 3, 10, _DATA & 0xFFFF, 0, 0))
)


def add_shaper(ifindex: int, rate_bps: float, burst_s: float) -> list[bytes]:
    """Return requests that shape device `ifindex` to `rate_bps`, with a burst of `burst_s`.

    `add_ack_filters` completes the shaper.
    """
    return [
        encode_message(
            _NEW_QDISC, CREATE | REPLACE, _TC.pack(ifindex, SHAPER, _ROOT, 0), _NEW_SHAPER
        ),
        *set_rate(ifindex, rate_bps, burst_s),
    ]


def add_ack_filters(ifindex: int) -> list[bytes]:
    """Return requests that make the shaper of device `ifindex` send bare ACKs and SYNs first."""
    return [add_filter(ifindex, match) for match in _FILTERS]


def add_filter(ifindex: int, match: bytes, handle: int = 0) -> bytes:
    """Return a request that adds the encoded filter `match` to the shaper of `ifindex`."""
    header = _TC.pack(ifindex, handle, SHAPER, _PRIORITY_AND_IPV4)
    return encode_message(_NEW_FILTER, CREATE | EXCLUSIVE, header, match)


def set_rate(ifindex: int, rate_bps: float, burst_s: float) -> list[bytes]:
    """Return requests that set the shaper of device `ifindex` to `rate_bps` and `burst_s`."""
    rate = rate_bps / 8
    at_full_rate = encode_class(rate, rate, burst_s, ACK_PRIORITY)
    return [
        set_class(ifindex, _LINK, at_full_rate, SHAPER),
        set_class(ifindex, _ACKS, at_full_rate),
        # The data class has almost no guaranteed rate. It borrows what the ACK class leaves.
        set_class(ifindex, _DATA, encode_class(1, rate, burst_s, DATA_PRIORITY)),
    ]


def set_class(ifindex: int, class_id: int, parameters: bytes, parent: int = _LINK) -> bytes:
    """Return a request that adds or updates `class_id` of `ifindex`, with encoded `parameters`."""
    return encode_message(_NEW_CLASS, CREATE, _TC.pack(ifindex, class_id, parent, 0), parameters)


@cache
def encode_class(
    guaranteed_rate: float, ceiling: float, burst_s: float, priority: int, quantum: int = 65536
) -> bytes:
    """Encode the parameters of an HTB class. Its rates are in bytes per second."""
    rates = [max(1, round(rate)) for rate in (guaranteed_rate, ceiling)]
    rate_specs = b"".join(struct.pack("xB6xI", 1, min(rate, 2**32 - 1)) for rate in rates)
    burst = min(round(burst_s / _TICK_S), 2**32 - 1)
    parameters = encode_attribute(
        1, rate_specs, struct.pack("5I", burst, burst, quantum, 0, priority)
    )
    rate64 = encode_attribute(6, struct.pack("Q", rates[0]))
    ceiling64 = encode_attribute(7, struct.pack("Q", rates[1]))
    return _HTB + encode_attribute(_OPTIONS, parameters, rate64, ceiling64)


def set_impairment(ifindex: int, delay_s: float, loss: float) -> list[bytes]:
    """Return requests that add `delay_s` and `loss` under both shaper classes of `ifindex`."""
    return [add_netem(ifindex, class_id, delay_s, loss) for class_id in (_ACKS, _DATA)]


def add_netem(ifindex: int, class_id: int, delay_s: float, loss: float) -> bytes:
    """Return a request that adds `delay_s` and `loss` under `class_id` of `ifindex`."""
    return _build_netem_request(ifindex, (class_id & 0xFFFF) << 16, class_id, delay_s, loss)


def has_netem(netlink: Netlink) -> bool:
    """Return whether the kernel has netem, by adding it to `lo` in the namespace of `netlink`.

    That namespace must carry no traffic.
    """
    try:
        netlink.apply("try netem", [_build_netem_request(LOOPBACK_IFINDEX, SHAPER, _ROOT, 0, 0)])
    except TestbedError:
        return False
    return True


def _build_netem_request(
    ifindex: int, handle: int, parent: int, delay_s: float, loss: float
) -> bytes:
    max_packets, latency64_attribute = 2**24, 10
    options = struct.pack("6I", 0, max_packets, round(loss * (2**32 - 1)), 0, 0, 0)
    options += encode_attribute(latency64_attribute, struct.pack("q", round(delay_s * 1e9)))
    header = _TC.pack(ifindex, handle, parent, 0)
    return encode_message(
        _NEW_QDISC,
        CREATE | REPLACE,
        header,
        encode_string(_KIND, "netem"),
        encode_attribute(_OPTIONS, options),
    )


def redirect_ingress(ifindex: int, target_ifindex: int) -> list[bytes]:
    """Return requests that send all packets that arrive at `ifindex` out of `target_ifindex`."""
    stolen, egress_redirect, actions = 4, 1, 7
    mirred = encode_attribute(
        2, struct.pack("IIiiiiI", 0, 0, stolen, 0, 0, egress_redirect, target_ifindex)
    )
    action = encode_attribute(
        actions, encode_attribute(1, encode_string(1, "mirred"), encode_attribute(2, mirred))
    )
    filter_header = _TC.pack(ifindex, 0, _INGRESS, 1 << 16 | socket.htons(0x0003))
    return [
        # Not the older `ingress`, which Open vSwitch removes from its ports.
        encode_message(
            _NEW_QDISC,
            CREATE,
            _TC.pack(ifindex, 0xFFFF0000, _CLSACT, 0),
            encode_string(_KIND, "clsact"),
        ),
        encode_message(_NEW_FILTER, CREATE, filter_header, encode_filter(action, (0, 0, 0))),
    ]


def read_counts(netlink: Netlink) -> dict[int, PortCounts]:
    """Return the counts of each shaper in the namespace of `netlink`, by interface index.

    The shaper's drops include those of the qdiscs under it, such as netem.
    """
    counters: dict[int, PortCounts] = {}
    for qdisc in netlink.dump(_DUMP_QDISCS):
        ifindex, handle, _, _ = _TC.unpack_from(qdisc)
        if handle == SHAPER:
            offset = find_attribute(qdisc, _TC.size, _STATS) or 0
            counters[ifindex] = PortCounts._make(_COUNTS.unpack_from(qdisc, offset))
    return counters
