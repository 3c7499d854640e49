"""Netlink requests that give a TCP flow a queue of its own under a port's shaper.

A flow selects queue `n` by sending from the TCP port `FIRST_SOURCE_PORT + n`. The shaper serves the
queues by deficit round robin, which gives max-min fair rates across any number of bottlenecks.
Every request may be repeated: a filter that exists fails with EEXIST, and a class is updated.
"""

from testbed.kernel import shaping
from testbed.kernel.netlink import encode_u32

FIRST_SOURCE_PORT = QUEUE_COUNT = 0x4000
"""Below the ephemeral ports, which start at 0x8000."""
_UNLIMITED_BPS = 1e14
_TABLE = 1 << 20  # a u32 handle has 12 bits for the table, 8 for the bucket and 12 for the node
_LAST_ROOT_NODE = 0x800 << 20 | 0xFFF
_CLASS_ID, _HASH_TABLE, _LINK, _DIVISOR = 1, 2, 3, 4
_SOURCE_PORT_OFFSET = 20


def add_lookup_table(ifindex: int) -> list[bytes]:
    """Return requests that prepare the shaper of device `ifindex` for `add_queue`."""
    in_port_range = (_SOURCE_PORT_OFFSET, 0xC000 << 16, FIRST_SOURCE_PORT << 16)
    link = shaping.encode_filter(
        encode_u32(_LINK, _TABLE),
        shaping.IS_TCP,
        in_port_range,
        hash_key=(_SOURCE_PORT_OFFSET, 0xFF << 16),
    )
    return [
        shaping.add_filter(ifindex, shaping.encode_filter(encode_u32(_DIVISOR, 256)), _TABLE),
        shaping.add_filter(ifindex, link, _LAST_ROOT_NODE),  # after the filters for ACKs
    ]


def add_queue(ifindex: int, number: int, quantum_bytes: int) -> list[bytes]:
    """Return requests that add queue `number` to `ifindex`, served `quantum_bytes` a round."""
    parameters = shaping.encode_class(
        1, _UNLIMITED_BPS / 8, 1, shaping.DATA_PRIORITY, quantum_bytes
    )
    return _build_requests(ifindex, number, parameters)


def add_load_queue(ifindex: int, number: int, rate_bps: float, burst_s: float) -> list[bytes]:
    """Return requests that add queue `number` to `ifindex`, served first up to `rate_bps`."""
    parameters = shaping.encode_class(1, rate_bps / 8, burst_s, shaping.LOAD_PRIORITY)
    return _build_requests(ifindex, number, parameters)


def set_impairment(ifindex: int, number: int, delay_s: float, loss: float) -> bytes:
    """Return a request that adds `delay_s` and `loss` to queue `number` of `ifindex`."""
    return shaping.add_netem(ifindex, _get_class_id(number), delay_s, loss)


def _get_class_id(number: int) -> int:
    return shaping.SHAPER | FIRST_SOURCE_PORT + number


def _build_requests(ifindex: int, number: int, class_parameters: bytes) -> list[bytes]:
    class_id, (node, bucket) = _get_class_id(number), divmod(number, 256)
    match = shaping.encode_filter(
        encode_u32(_CLASS_ID, class_id) + encode_u32(_HASH_TABLE, _TABLE | bucket << 12),
        (_SOURCE_PORT_OFFSET, 0xFFFF << 16, FIRST_SOURCE_PORT + number << 16),
    )
    return [
        shaping.set_class(ifindex, class_id, class_parameters),
        shaping.add_filter(ifindex, match, _TABLE | bucket << 12 | node + 1),
    ]
