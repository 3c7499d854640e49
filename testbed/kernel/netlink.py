"""A minimal rtnetlink socket that sends requests in batches.

A k=8 fat-tree takes about 12,000 requests. Running `ip -batch` and `tc -batch` in each node, or
encoding with pyroute2, would cost several times what the kernel spends on them.
"""

import os
import socket
import struct
from collections.abc import Iterator, Sequence

from testbed.errors import TestbedError

REQUEST, REPLACE, EXCLUSIVE, CREATE, DUMP = 0x1, 0x100, 0x200, 0x400, 0x300
HEADER_BYTES = 16

_ERROR, _DONE = 2, 3
_SOL_NETLINK, _NETLINK_CAP_ACK, _NETLINK_EXT_ACK = 270, 10, 11
_MAX_BATCH_SIZE = 256  # requests; they must fit the send buffer
_HEADER = struct.Struct("IHHII")
_ATTRIBUTE = struct.Struct("HH")


def encode_attribute(kind: int, *payload: bytes) -> bytes:
    """Encode an attribute of type `kind`, with the concatenated `payload`."""
    data = b"".join(payload)
    return _ATTRIBUTE.pack(len(data) + 4, kind) + data + bytes(-len(data) % 4)


def encode_u32(kind: int, value: int) -> bytes:
    """Encode an attribute of type `kind`, with the 32-bit `value`."""
    return struct.pack("HHI", 8, kind, value)


def encode_string(kind: int, value: str) -> bytes:
    """Encode an attribute of type `kind`, with the null-terminated `value`."""
    return encode_attribute(kind, value.encode(), b"\0")


def encode_message(kind: int, flags: int, *body: bytes) -> bytes:
    """Encode a request of type `kind`, with `flags` and the concatenated `body`."""
    data = b"".join(body)
    return _HEADER.pack(len(data) + HEADER_BYTES, kind, REQUEST | flags, 0, 0) + data


def find_attribute(data: bytes, start: int, kind: int) -> int | None:
    """Return the payload offset of attribute `kind` in `data`, searching from offset `start`."""
    while start < len(data):
        length, attribute_kind = _ATTRIBUTE.unpack_from(data, start)
        if attribute_kind == kind:
            return start + 4
        start += (length + 3) & ~3
    return None


class Netlink:
    """A socket in the network namespace in which it was created. Errors name it by `label`.

    With `fd`, it takes over that existing socket.
    """

    def __init__(
        self, label: str, protocol: int = socket.NETLINK_ROUTE, fd: int | None = None
    ) -> None:
        self.label = label
        self.socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol, fd)
        self.socket.setsockopt(_SOL_NETLINK, _NETLINK_CAP_ACK, 1)
        self.socket.setsockopt(_SOL_NETLINK, _NETLINK_EXT_ACK, 1)

    def apply(self, purpose: str, requests: Sequence[bytes], ignored_errno: int = 0) -> None:
        """Send `requests`, and raise if one fails with an error other than `ignored_errno`.

        `purpose` goes into the error message. The kernel executes requests within `send`, so all
        errors are queued when that returns.
        """
        for start in range(0, len(requests), _MAX_BATCH_SIZE):
            self.socket.send(b"".join(requests[start : start + _MAX_BATCH_SIZE]))
            errors = [error for error in self._read_errors() if _get_errno(error) != ignored_errno]
            if errors:
                reason = _get_error_text(errors[0])
                raise TestbedError(f"the kernel failed to {purpose} in {self.label}: {reason}")

    def dump(self, request: bytes) -> Iterator[bytes]:
        """Send the dump `request`, and yield its replies without their headers."""
        self.socket.send(request)
        while True:
            data, start = self.socket.recv(32768), 0
            while start < len(data):
                length, kind, _, _, _ = _HEADER.unpack_from(data, start)
                if kind == _DONE:
                    return
                if kind == _ERROR:
                    reason = _get_error_text(data[start:])
                    raise TestbedError(f"a netlink dump failed in {self.label}: {reason}")
                yield data[start + HEADER_BYTES : start + length]
                start += (length + 3) & ~3

    def _read_errors(self) -> Iterator[bytes]:
        while True:
            try:
                reply = self.socket.recv(32768, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return
            except OSError:  # more errors than the buffer holds; the first ones are still there
                continue
            if _HEADER.unpack_from(reply)[1] == _ERROR:
                yield reply


def _get_errno(error: bytes) -> int:
    return -int(struct.unpack_from("i", error, HEADER_BYTES)[0])


def _get_error_text(error: bytes) -> str:
    start = find_attribute(error, 2 * HEADER_BYTES + 4, 1)
    if start is None:
        return os.strerror(_get_errno(error))
    return error[start : error.index(0, start)].decode()
