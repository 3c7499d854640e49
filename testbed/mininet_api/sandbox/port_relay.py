"""Relay a sandbox's loopback port to the same port of the machine, for a `RemoteController`.

The port is bound only once a server listens on the machine's. Until then, the script may start its
own controller on it.
"""

import os
import socket
import threading
from contextlib import suppress
from typing import NoReturn

from testbed.control.channel import Channel
from testbed.mininet_api.sandbox.protocol import PortStatus, RelayPort
from testbed.polling import wait_until
lazy from testbed.ovs.relay import LoopbackRelay

PROBE_TIMEOUT_S = 1
PROBE_INTERVAL_S = 0.5

_relays: list[LoopbackRelay] = []


def is_listening(ip: str, port: int) -> bool:
    """Return whether `ip` accepts a TCP connection to `port`, in the current namespace."""
    with socket.socket() as probe:
        probe.settimeout(PROBE_TIMEOUT_S)
        return probe.connect_ex((ip, port)) == 0


def start_relay_launcher() -> Channel:
    """Fork a process that stays in this namespace, and serves the returned channel until it closes."""
    parent_socket, child_socket = socket.socketpair()
    if not os.fork():
        parent_socket.close()
        os.dup2(1, 0)  # release the owner's channel
        _serve_requests(Channel(child_socket))
    child_socket.close()
    return Channel(parent_socket)


def _serve_requests(channel: Channel) -> NoReturn:
    try:
        while True:
            request, (fd,) = channel.receive_message(RelayPort)
            arguments = socket.socket(fileno=fd), request.ip, request.port
            status = PortStatus(is_listening=is_listening(request.ip, request.port))
            if status.is_listening:
                _start_relay(*arguments)
            elif request.keeps_trying:
                threading.Thread(target=_wait_and_start_relay, args=arguments).start()
            channel.send_messages(status)
    finally:
        os._exit(0)


def _wait_and_start_relay(listener: socket.socket, ip: str, port: int) -> None:
    wait_until(lambda: is_listening(ip, port), float("inf"), PROBE_INTERVAL_S)
    _start_relay(listener, ip, port)


def _start_relay(listener: socket.socket, ip: str, port: int) -> None:
    with listener, suppress(OSError):  # the sandbox has a server on `port` already
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        listener.bind((ip, port))
        listener.listen(socket.SOMAXCONN)
        _relays.append(relay := LoopbackRelay(ip, port))
        relay.add_listener(listener)
