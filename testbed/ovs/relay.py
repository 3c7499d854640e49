"""A TCP relay from listening sockets in any network namespace to one loopback address.

The relay is a process in the network namespace of its creator. Its target is fixed when it starts,
and nothing that it receives later can change it. It exits when its creator does.
"""

import asyncio
import ipaddress
import os
import socket
import subprocess
import time
from contextlib import closing, suppress
from typing import NoReturn

from testbed.control.address import build_command_line
from testbed.control.channel import Channel, Message, SuccessReply
from testbed.errors import TestbedError
from topologies.errors import InputError

REPLY_TIMEOUT_S = 60
MAX_READ_BYTES = 2**16


class AddRelayListener(Message):
    """Carries the descriptor of a listening socket."""


class GetRelayStatus(Message):
    """The reply is a `RelayStatus`."""


class RelayStatus(Message):
    connection_count: int
    """The open connections on which the target has sent data."""
    idle_s: float
    """The time since the relay last forwarded data."""
    connect_error: str
    """Why the latest attempt to connect to the target failed. Empty if it succeeded."""


class LoopbackRelay:
    """Relays to `ip` and `port` in the caller's current network namespace. `ip` must be loopback."""

    def __init__(self, ip: str, port: int) -> None:
        if not ipaddress.IPv4Address(ip).is_loopback:
            raise InputError(f"cannot relay to {ip}: expected a loopback address")
        self.target = f"{ip}:{port}"
        parent_socket, child_socket = socket.socketpair()
        parent_socket.settimeout(REPLY_TIMEOUT_S)
        self._channel = Channel(parent_socket)
        with child_socket:
            self._process = subprocess.Popen(
                build_command_line("_relay", ip, str(port)),
                stdin=child_socket.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )

    def add_listener(self, listener: socket.socket) -> None:
        """Relay each connection to `listener`, a listening socket that the caller may then close."""
        self._send_request(AddRelayListener(), SuccessReply, listener.fileno())

    def get_status(self) -> RelayStatus:
        """Return the state of the relay's connections."""
        return self._send_request(GetRelayStatus(), RelayStatus)

    def close(self) -> None:
        """Stop the relay, and wait for its exit."""
        self._channel.close()
        self._process.kill()
        self._process.wait()

    def _send_request[R: Message](self, request: Message, reply_type: type[R], *fds: int) -> R:
        try:
            self._channel.send_messages(request, fds=fds)
            return self._channel.receive_message(reply_type)[0]
        except EOFError, OSError:
            raise TestbedError(f"the relay to {self.target} has exited or does not reply") from None


def listen_on_loopback(port: int) -> socket.socket:
    """Return a listener on `port` that only the current network namespace's processes can reach."""
    listener = socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN)
    # With `route_localnet`, which namespaces inherit, other devices accept packets for 127.0.0.1.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    return listener


def main(ip: str, port: str) -> NoReturn:
    """Relay to `ip` and `port`, until the channel on standard input is closed."""
    asyncio.run(_RelayServer(ip, int(port)).serve(Channel(socket.socket(fileno=0))))


class _RelayServer:
    def __init__(self, ip: str, port: int) -> None:
        self._target = ip, port
        self._active_sources: set[asyncio.StreamReader] = set()
        self._target_readers: set[asyncio.StreamReader] = set()
        self._last_forward_s = time.monotonic()
        self._connect_error = ""

    async def serve(self, channel: Channel) -> NoReturn:
        """Answer the requests on `channel`, and exit when it is closed."""
        with suppress(EOFError, ConnectionError):
            while True:
                request, fds = await asyncio.to_thread(channel.receive_message, Message)
                if isinstance(request, AddRelayListener):
                    listener = socket.socket(fileno=fds[0])
                    await asyncio.start_server(self._relay, sock=listener, backlog=socket.SOMAXCONN)
                    channel.send_messages(SuccessReply())
                else:
                    channel.send_messages(self._get_status())
        os._exit(0)

    def _get_status(self) -> RelayStatus:
        return RelayStatus(
            connection_count=len(self._active_sources & self._target_readers),
            idle_s=time.monotonic() - self._last_forward_s,
            connect_error=self._connect_error,
        )

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            target_reader, target_writer = await asyncio.open_connection(*self._target)
        except OSError as error:
            self._connect_error = os.strerror(error.errno) if error.errno else str(error)
            writer.close()
            return
        self._connect_error = ""
        self._target_readers.add(target_reader)
        await asyncio.gather(self._copy(reader, target_writer), self._copy(target_reader, writer))
        self._target_readers.remove(target_reader)

    async def _copy(self, source: asyncio.StreamReader, destination: asyncio.StreamWriter) -> None:
        """Forward until `source` ends. Closing `destination` then ends the other direction too."""
        with closing(destination), suppress(OSError):
            while data := await source.read(MAX_READ_BYTES):
                self._active_sources.add(source)
                self._last_forward_s = time.monotonic()
                destination.write(data)
                await destination.drain()
        self._active_sources.discard(source)
