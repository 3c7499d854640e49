"""Requests to a sandbox's process 1, whose replies the owner can receive later."""

import os
import signal
import socket
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from testbed.control.channel import Channel, Message
from testbed.errors import TestbedError

REPLY_TIMEOUT_S = 300
MAX_PENDING_REPLIES = 96
"""They must fit the socket's buffer, or both ends could block in `send`."""


class PendingReply:
    """The reply to one request of `pipeline`."""

    def __init__(self, pipeline: RequestPipeline) -> None:
        self._pipeline = pipeline
        self.result: tuple[Message, Sequence[int]] | TestbedError | None = None

    def receive[R: Message](self, reply_type: type[R]) -> tuple[R, Sequence[int]]:
        """Wait for the reply, a `reply_type`, and return it with its descriptors."""
        if self.result is None:
            self._pipeline.receive_replies(self)
        assert self.result
        if isinstance(self.result, TestbedError):
            raise self.result
        reply, fds = self.result
        assert isinstance(reply, reply_type)
        return reply, fds


class RequestPipeline:
    """The owner's end of `connection`. Replies arrive in the order of their requests."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(REPLY_TIMEOUT_S)
        self._channel = Channel(connection)
        self._lock = threading.Lock()
        self._pending: deque[PendingReply] = deque()

    def send_request(self, request: Message | None) -> PendingReply:
        """Send `request` without waiting. With None, only expect one more message."""
        reply = PendingReply(self)
        with self._guard_channel():
            if len(self._pending) == MAX_PENDING_REPLIES:
                self._receive_next_reply()
            if request is not None:
                self._channel.send_messages(request)
            self._pending.append(reply)
        return reply

    def receive_replies(self, last_reply: PendingReply) -> None:
        """Receive the replies up to `last_reply`."""
        with self._guard_channel():
            while last_reply.result is None:
                self._receive_next_reply()

    def close(self) -> None:
        """Close the connection."""
        self._channel.close()

    def _receive_next_reply(self) -> None:
        try:
            message, fds = self._channel.receive_message(Message)
        except TestbedError as error:
            self._pending.popleft().result = error
            return
        for fd in fds:
            os.set_inheritable(fd, False)
        self._pending.popleft().result = message, fds

    @contextmanager
    def _guard_channel(self) -> Iterator[None]:
        with self._lock:
            # Ctrl-C within a frame would leave the rest of it to the next reply.
            signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            try:
                yield
            except EOFError, OSError:
                raise TestbedError("the sandbox has exited or does not reply") from None
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
