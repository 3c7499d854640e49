"""Both ends of one TCP connection.

It sends zeros, which `MSG_TRUNC` discards at the receiver. (`sendfile` would save a copy, but its
segments hold only 17 pages, and segments cost more than bytes.)
"""

import os
import socket
import struct
import time

from testbed.control.engine_protocol import StartTransfer

BUFFER_BYTES = 4 * 2**20

_TCP_INFO = struct.Struct("68xI128xQQ")  # tcpi_rtt in us, tcpi_bytes_sent, tcpi_bytes_retrans
_SEND_BUFFER = memoryview(bytes(BUFFER_BYTES))
_RECEIVE_BUFFER = bytearray(BUFFER_BYTES)


class TcpConnection:
    """Carries one transfer at a time, from the socket `sender`. Its methods may raise `OSError`."""

    __slots__ = (
        "earlier_bytes", "has_buffer_space", "is_idle", "last_progress_s", "low_water_bytes",
        "received_bytes", "receiver", "request", "sender", "sender_address", "size_bytes",
        "start_s", "unsent_bytes",
    )  # fmt: skip

    def __init__(self, request: StartTransfer, sender: socket.socket) -> None:
        self.sender = sender
        self.sender_address: tuple[str, int] = sender.getsockname()
        self.receiver: socket.socket | None = None
        self.low_water_bytes = 1
        self.earlier_bytes = self.size_bytes = 0
        self.assign_transfer(request)

    def assign_transfer(self, request: StartTransfer) -> None:
        """Reset the progress for the transfer of `request`."""
        self.request, self.is_idle = request, False
        self.earlier_bytes += self.size_bytes
        self.size_bytes = self.unsent_bytes = request.size_bytes
        self.received_bytes = 0
        self.has_buffer_space = True
        """Until a send has blocked, the sender gets no event that asks for more bytes."""
        self.start_s = self.last_progress_s = time.monotonic()

    def send(self, max_bytes: int) -> None:
        """Send up to `max_bytes`, as far as the socket takes them.

        The first and the last byte go in packets of their own. A queue that has been idle for a
        minute may send one packet ahead of the others, which must not be a whole segment. And a
        shaper releases a segment at once and charges its tokens afterwards: the last byte waits for
        those tokens, so that the transfer does not end one segment early.
        """
        sender = self.sender
        if not self.unsent_bytes:
            if error_number := sender.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(error_number, os.strerror(error_number))
            self.has_buffer_space = False
            return
        try:
            if self.unsent_bytes == self.size_bytes > 1:
                self.unsent_bytes -= sender.send(_SEND_BUFFER[:1], socket.MSG_EOR)
            load = self.request.load
            while self.unsent_bytes and max_bytes > 0:
                chunk_bytes = min(max(self.unsent_bytes - 1, 1), load[0] if load else BUFFER_BYTES)
                is_whole_chunk = bool(load) or chunk_bytes <= max_bytes
                flags = socket.MSG_EOR if is_whole_chunk and chunk_bytes < BUFFER_BYTES else 0
                sent_bytes = sender.send(
                    _SEND_BUFFER[: chunk_bytes if is_whole_chunk else max_bytes], flags
                )
                self.unsent_bytes -= sent_bytes
                max_bytes -= sent_bytes
        except BlockingIOError:
            self.has_buffer_space = False

    def receive(self) -> bool:
        """Discard the bytes that have arrived. Return False if the peer has closed."""
        assert self.receiver
        try:
            byte_count = self.receiver.recv_into(_RECEIVE_BUFFER, 0, socket.MSG_TRUNC)
        except BlockingIOError:
            return True
        self.received_bytes += byte_count
        self.last_progress_s = time.monotonic()
        return byte_count > 0

    def update_low_water_mark(self, step_bytes: int) -> None:
        """Make the receiver readable after `step_bytes`, or at the transfer's end."""
        assert self.receiver
        low_water_bytes = min(self.size_bytes - self.received_bytes, step_bytes)
        if low_water_bytes != self.low_water_bytes:
            self.low_water_bytes = low_water_bytes
            self.receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, low_water_bytes)

    def read_round_trip_s(self) -> float:
        """Return the receiver's round-trip time, which is that of the handshake."""
        assert self.receiver
        return _read_tcp_info(self.receiver)[0] / 1e6

    def read_transmitted_bytes(self) -> int:
        """Return the bytes of the current transfer that TCP has passed to the network."""
        _, sent_bytes, retransmitted_bytes = _read_tcp_info(self.sender)
        return sent_bytes - retransmitted_bytes - self.earlier_bytes


def _read_tcp_info(tcp_socket: socket.socket) -> tuple[int, ...]:
    return _TCP_INFO.unpack(
        tcp_socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    )
