"""Create, serve and fill a testbed's Open vSwitch database."""

import errno
from contextlib import closing
from typing import Any

from ovs import jsonrpc
from ovs.stream import Stream
from ovs.util import ovs_retval_to_string

from testbed.errors import TestbedError
from testbed.kernel.namespaces import NetworkNamespace
from testbed.ovs.daemons import (
    DATABASE_SOCKET,
    START_TIMEOUT_S,
    OvsDaemon,
    start_ovsdb_server,
)
from testbed.polling import wait_until

POLL_INTERVAL_S = 0.002


def start_database(namespace: NetworkNamespace, transaction: list[dict[str, Any]]) -> OvsDaemon:
    """Start `ovsdb-server` in `namespace` on a new database, and execute `transaction`."""
    server = start_ovsdb_server(namespace)
    request = jsonrpc.Message.create_request("transact", ["Open_vSwitch", *transaction])
    with closing(_connect(server)) as connection:
        reply = _send_request(server, connection, request)
    error = reply.error or next((item for item in reply.result if item and "error" in item), None)
    if error:
        raise TestbedError(f"ovsdb-server rejected the configuration: {error}")
    return server


def _connect(server: OvsDaemon) -> Any:
    """Return a JSON-RPC connection to `server`, as soon as it listens."""
    stream = None

    def try_connect() -> bool:
        nonlocal stream
        server.check_running()
        _, stream = Stream.open(f"unix:{DATABASE_SOCKET}")
        return stream is not None

    if not wait_until(try_connect, START_TIMEOUT_S, POLL_INTERVAL_S):
        raise TestbedError(f"ovsdb-server did not listen within {START_TIMEOUT_S} s")
    return jsonrpc.Connection(stream)


def _send_request(server: OvsDaemon, connection: Any, request: Any) -> Any:
    """Return the reply to `request`. The library's `transact_block` would have no timeout."""
    reply = None

    def try_receive() -> bool:
        nonlocal reply
        connection.run()  # sends what did not fit into the socket's buffer
        status, reply = connection.recv()
        if status not in (0, errno.EAGAIN):
            server.check_running(timeout_s=1)
            raise TestbedError(f"ovsdb-server disconnected: {ovs_retval_to_string(status)}")
        return reply is not None and reply.id == request.id

    connection.send(request)
    if not wait_until(try_receive, START_TIMEOUT_S, POLL_INTERVAL_S):
        raise TestbedError(f"ovsdb-server did not reply within {START_TIMEOUT_S} s")
    return reply
