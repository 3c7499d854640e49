"""Open Fabric connections to resolved endpoints, verifying the host key of every hop."""

import logging
import random
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import fabric
import paramiko

from testbed.remote.ssh_config import Endpoint, KnownKeys

CONNECT_TIMEOUT_S = 10
INITIAL_BACKOFF_S = 0.1
MAX_BACKOFF_S = 1.0
CONNECTION_ERRORS = (paramiko.SSHException, OSError, EOFError, ValueError)

# Paramiko logs a traceback for each failure that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


@contextmanager
def connect(
    endpoint: Endpoint, timeout_s: float = CONNECT_TIMEOUT_S
) -> Iterator[fabric.Connection]:
    """Yield a connection to `endpoint`. On exit, close it and those to its jump hosts.

    A handshake that the server drops, as sshd does above MaxStartups, is retried for `timeout_s`
    with randomized exponential backoff. No other failure is retried.
    """
    with ExitStack() as stack:
        gateway = None
        if endpoint.jump_host:
            gateway = stack.enter_context(connect(endpoint.jump_host, timeout_s))
        deadline, backoff_s = time.monotonic() + timeout_s, INITIAL_BACKOFF_S
        while True:
            try:
                connection = stack.enter_context(_open_connection(endpoint, gateway, timeout_s))
                break
            except CONNECTION_ERRORS as error:
                if not _is_dropped_connection(error):
                    raise
            if time.monotonic() > deadline:
                raise paramiko.SSHException(
                    f"{endpoint.hostname} port {endpoint.port} closed every connection during the"
                    f" SSH handshake for {timeout_s:g} s: check MaxStartups in its sshd_config"
                )
            time.sleep(random.uniform(0, backoff_s))
            backoff_s = min(2 * backoff_s, MAX_BACKOFF_S)
        yield connection


def _is_dropped_connection(error: BaseException) -> bool:
    # Paramiko wraps an error in reading the server's banner in a plain SSHException.
    cause = error.__context__ if "protocol banner" in str(error) else error
    return isinstance(cause, EOFError | ConnectionResetError | BrokenPipeError)


@contextmanager
def _open_connection(
    endpoint: Endpoint, gateway: fabric.Connection | None, timeout_s: float
) -> Iterator[fabric.Connection]:
    with ExitStack() as stack:
        arguments: dict[str, Any] = {
            "key_filename": endpoint.identity_files,
            "look_for_keys": False,
            "transport_factory": partial(_create_transport, endpoint.known_keys),
            **dict.fromkeys(("timeout", "banner_timeout", "auth_timeout"), timeout_s),
            "channel_timeout": timeout_s,
        }
        if endpoint.proxy_command:
            arguments["sock"] = stack.enter_context(_start_proxy(endpoint.proxy_command))
        connection = fabric.Connection(
            endpoint.hostname,
            user=endpoint.user,
            port=endpoint.port,
            config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),
            gateway=gateway,
            forward_agent=endpoint.forward_agent,
            connect_kwargs=arguments,
        )
        connection.client.set_missing_host_key_policy(_KnownKeysPolicy(endpoint.known_keys))
        # Fabric closes only authenticated connections, and the others count towards MaxStartups.
        stack.callback(connection.client.close)
        stack.enter_context(connection).open()
        yield connection


@contextmanager
def _start_proxy(command: str) -> Iterator[socket.socket]:
    """Run a ProxyCommand as ssh does. Paramiko's own proxy does not detect the command's exit."""
    local_socket, proxy_socket = socket.socketpair()
    with local_socket, tempfile.TemporaryFile("w+", errors="replace") as stderr:
        with proxy_socket:
            descriptor = proxy_socket.fileno()
            process = subprocess.Popen(
                ["sh", "-c", f"exec {command}"], stdin=descriptor, stdout=descriptor, stderr=stderr
            )
        try:
            yield local_socket
        except CONNECTION_ERRORS as error:
            stderr.seek(0)
            output = " ".join(stderr.read().split())
            # `ssh -W` prints this function name if its own server drops the handshake.
            is_permanent = output and "kex_exchange_identification" not in output
            if is_permanent and _is_dropped_connection(error):
                raise paramiko.ProxyCommandFailure(command, output) from None
            raise
        finally:
            process.kill()
            process.wait()


def _create_transport(known_keys: KnownKeys, sock: Any, **arguments: Any) -> paramiko.Transport:
    """Prefer the host key algorithms for which known_hosts has a key that is not revoked."""
    transport = paramiko.Transport(sock, **arguments)
    key_types = {known_keys.trusted[key] for key in known_keys.trusted.keys() - known_keys.revoked}
    if "ssh-rsa" in key_types:
        key_types |= {"rsa-sha2-256", "rsa-sha2-512"}
    options = transport.get_security_options()
    options.key_types = sorted(options.key_types, key=lambda name: name not in key_types)
    return transport


@dataclass
class _KnownKeysPolicy(paramiko.MissingHostKeyPolicy):
    """Verifies every key: the client's own table, which holds one key per type, stays empty."""

    known_keys: KnownKeys

    def missing_host_key(
        self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey
    ) -> None:
        """Raise SSHException unless `key` is trusted and not revoked."""
        name = self.known_keys.name
        if key.get_base64() in self.known_keys.revoked:
            raise paramiko.SSHException(f"the host key of {name!r} is revoked")
        if not self.known_keys.trusted:
            raise paramiko.SSHException(f"Server {name!r} not found in known_hosts")
        if key.get_base64() not in self.known_keys.trusted:
            raise paramiko.SSHException(f"the host key of {name!r} is not the one in known_hosts")
