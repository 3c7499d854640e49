"""Typed messages and descriptors over a Unix stream socket.

`exec` imports this module, so it uses only what is quick to import: not msgspec, not dataclasses
and not `NamedTuple`.
"""

import marshal
import socket
import struct
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, dataclass_transform

from testbed.errors import TestbedError
lazy from topologies.errors import InputError

_LENGTH = struct.Struct("I")
_MAX_DESCRIPTORS = 8
_MAX_READ_BYTES = 2**20
_MESSAGE_TYPES: dict[str, type[Message]] = {}


@dataclass_transform(kw_only_default=True)
class Message(SimpleNamespace):
    """A request or a reply. A subclass annotates its fields, whose types `marshal` must support.

    The class name is the tag on the wire, so it must be unique.
    """

    def __init_subclass__(cls) -> None:
        _MESSAGE_TYPES[cls.__name__] = cls


class SuccessReply(Message):
    """The reply to a request that has no result."""


class ErrorReply(Message):
    text: str
    is_input_error: bool


class Channel:
    """One end of a connection. Both ends belong to one user, so `marshal` is a safe format."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection

    def fileno(self) -> int:
        """Return the socket's descriptor."""
        return self.socket.fileno()

    def send_messages(self, *messages: Message, fds: Sequence[int] = ()) -> None:
        """Send `messages` in one frame, with the descriptors `fds`."""
        self.send([(type(message).__name__, vars(message)) for message in messages], fds)

    def receive_messages(self) -> tuple[list[Message], list[int]]:
        """Return the messages and the descriptors of the next frame."""
        frame, fds = self.receive()
        return [_MESSAGE_TYPES[tag](**fields) for tag, fields in frame], fds

    def receive_message[M: Message](self, message_type: type[M]) -> tuple[M, list[int]]:
        """Return the next frame's only message, a `message_type`, and its descriptors.

        Raise the error that an `ErrorReply` describes.
        """
        messages, fds = self.receive_messages()
        match messages:
            case [ErrorReply(text=text, is_input_error=is_input_error)]:
                raise InputError(text) if is_input_error else TestbedError(text)
            case [message] if isinstance(message, message_type):
                return message, fds
        raise TypeError(f"received {messages!r}; expected one {message_type.__name__}")

    def send(self, frame: Any, fds: Sequence[int] = ()) -> None:
        """Send `frame`, a value of built-in types, with the descriptors `fds`."""
        body = marshal.dumps(frame)
        data = _LENGTH.pack(len(body)) + body
        sent_bytes = socket.send_fds(self.socket, [data], fds) if fds else 0
        if sent_bytes < len(data):
            self.socket.sendall(data[sent_bytes:], socket.MSG_NOSIGNAL)

    def receive(self) -> tuple[Any, list[int]]:
        """Return the next frame and its descriptors. Raise `EOFError` if the peer has closed."""
        try:
            header, fds, _, _ = socket.recv_fds(self.socket, _LENGTH.size, _MAX_DESCRIPTORS)
            header += self._read_exactly(_LENGTH.size - len(header))
            (length,) = _LENGTH.unpack(header)
            return marshal.loads(self._read_exactly(length)), fds
        except ConnectionError:
            raise EOFError from None

    def close(self) -> None:
        """Close the socket."""
        self.socket.close()

    def _read_exactly(self, byte_count: int) -> bytes:
        chunks = []
        while byte_count:
            chunk = self.socket.recv(min(byte_count, _MAX_READ_BYTES))
            if not chunk:
                raise EOFError
            chunks.append(chunk)
            byte_count -= len(chunk)
        return b"".join(chunks)
