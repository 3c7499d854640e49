"""A testbed's socket address, and the check of its owner.

A testbed listens on an abstract Unix socket, which leaves no file behind however the testbed exits.
Any user can connect to such a socket or bind its name, so each end checks its peer's user ID.
"""

import os
import socket
import struct
import sys

from testbed.errors import TestbedError

DEFAULT_NAME = "default"
INNER_SOCKET = "/run/testbed/control"
"""The supervisor's address for programs inside a node."""

_CREDENTIALS = struct.Struct("iII")  # struct ucred


def get_socket_address(name: str) -> str:
    """Return the address of this user's testbed `name`. Raise if the name is invalid."""
    if not (0 < len(name) <= 64 and name.isascii() and name.isprintable() and " " not in name):
        raise TestbedError(
            f"invalid testbed name {name[:80]!r}: expected 1 to 64 ASCII characters, without spaces"
        )
    return f"\0testbed/{os.geteuid()}/{name}"


def get_peer_credentials(connection: socket.socket) -> tuple[int, bool]:
    """Return the process ID of the peer of `connection`, and whether it runs as this user."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    pid, uid, _ = _CREDENTIALS.unpack(credentials)
    return pid, uid == os.geteuid()


def list_running_testbeds() -> list[tuple[int, str]]:
    """Return the user ID and the name of every testbed on this machine."""
    with open("/proc/net/unix", errors="replace") as socket_table:  # noqa: PTH123
        suffixes = {line.partition(" @testbed/")[2].strip() for line in socket_table}
    partitions = (suffix.partition("/") for suffix in suffixes)
    return sorted((int(uid), name) for uid, _, name in partitions if uid.isdecimal())


def build_command_line(*arguments: str) -> list[str]:
    """Return an argv that runs this installation with `arguments`, in any working directory."""
    return [sys.executable, "-P", __file__.replace("control/address.py", "__main__.py"), *arguments]
