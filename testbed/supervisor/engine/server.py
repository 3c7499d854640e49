"""The engine's event loop. Connections stay open between transfers, as InfiniBand queue pairs do."""

import math
import os
import select
import socket
import struct
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from testbed.control import engine_protocol as protocol
from testbed.control.channel import Channel, Message
from testbed.control.load_meter import LoadMeter
from testbed.control.machine import compute_connection_limit
from testbed.errors import TestbedError
from testbed.kernel.flow_queues import FIRST_SOURCE_PORT
from testbed.supervisor.engine.connection import TcpConnection
from testbed.supervisor.engine.queues import QueueInstaller
from testbed.supervisor.wiring import Wiring

MAX_IDLE_CONNECTIONS = 2048
MAX_REPLIES_PER_BATCH = 1000
POLL_INTERVAL_S = 0.002
STALL_CHECK_INTERVAL_S = 0.5
NICENESS = -10

_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class TransferEngine:
    """Serves the requests of `testbed.control.engine_protocol` on one channel."""

    _settings: protocol.ConfigureEngine

    def __init__(self, channel: Channel, wiring: Wiring) -> None:
        self._channel, self._namespaces = channel, wiring.namespaces
        self._queues = QueueInstaller(wiring)
        self._epoll = select.epoll()
        self._handlers: dict[int, Callable[[], None]] = {}
        self._channel_poll = select.poll()
        self._channel_poll.register(channel, select.POLLOUT)
        self._listeners: dict[str, socket.socket] = {}
        self._unaccepted: dict[tuple[str, tuple[str, int]], TcpConnection] = {}
        """By the destination's IP address and the sender's socket address."""
        self._active: dict[int, TcpConnection] = {}
        self._idle: dict[protocol.ConnectionKey, list[TcpConnection]] = defaultdict(list)
        self._idle_count, self._connection_limit = 0, compute_connection_limit(wiring.topology)
        self._is_closing = self._is_holding = self._owes_connected_reply = False
        self._pending_sends: deque[tuple[TcpConnection, int]] = deque()
        self._replies: list[Message] = []
        self._statistics = protocol.EngineStatistics(lag_s=0.0, round_trips_s=[])
        self._slowdown = 1.0
        self._load_meter: LoadMeter | None = None

    def run(self) -> None:
        """Serve requests until the channel is closed, and then raise `EOFError`."""
        with suppress(OSError):
            os.nice(NICENESS)
            # With autogroup scheduling, a process's niceness only counts within its session.
            os.setsid()
            Path("/proc/self/autogroup").write_text(str(NICENESS))
        self._register(self._channel, select.EPOLLIN, self._serve_requests)
        last_stall_check_s = time.monotonic()
        while True:
            timeout_s = POLL_INTERVAL_S if self._active or self._replies else math.inf
            if self._pending_sends:
                timeout_s = 0
            deadline_s = time.monotonic() + timeout_s
            events = self._epoll.poll(None if timeout_s == math.inf else timeout_s)
            due_s = min(time.monotonic(), deadline_s)
            was_active, self._is_closing = bool(self._active), False
            for fd, _ in events:
                if fd in self._handlers:
                    self._handlers[fd]()
            if self._pending_sends:
                self._run_pending_sends()
            now_s = time.monotonic()
            if (was_active or self._active) and not (self._is_holding or self._is_closing):
                lag_s = (now_s - due_s) / self._slowdown - self._settings.lag_tolerance_s
                self._statistics.lag_s += max(0, lag_s)
            if (
                self._load_meter
                and self._active
                and (report := self._load_meter.poll_report(now_s))
            ):
                self._replies.append(report)
            if self._active and now_s > last_stall_check_s + STALL_CHECK_INTERVAL_S:
                last_stall_check_s = now_s
                self._abort_stalled_transfers(now_s)
            if self._owes_connected_reply and not self._unaccepted:
                self._owes_connected_reply = False
                self._replies.append(protocol.TransfersConnected())
            # Never block on the channel: the client may itself be blocked in a send.
            if self._replies and self._channel_poll.poll(0):
                self._channel.send_messages(*self._replies[:MAX_REPLIES_PER_BATCH])
                del self._replies[:MAX_REPLIES_PER_BATCH]

    def _serve_requests(self) -> None:
        """Execute one batch. Its transfers start together: all connect before any sends."""
        started: list[TcpConnection] = []
        requests, _ = self._channel.receive_messages()
        for request in requests:
            match request:
                case protocol.StartTransfer():
                    if connection := self._start_transfer(request):
                        started.append(connection)
                case protocol.CancelTransfer(transfer_id=transfer_id):
                    if connection := self._active.get(transfer_id):
                        self._abort([connection], protocol.CANCELLED)
                case protocol.HoldTransfers():
                    self._is_holding = self._owes_connected_reply = True
                case protocol.ReleaseTransfers():
                    self._is_holding, started = False, list(self._active.values())
                    self._pending_sends.clear()
                    for connection in started:
                        connection.start_s = time.monotonic()
                case protocol.CloseConnections():
                    self._is_closing = True
                    self._abort(list(self._active.values()), protocol.CANCELLED)
                    self._close_idle_connections()
                case protocol.ConfigureEngine():
                    self._settings = request
                    self._queues.configure(request)
                case protocol.SetSlowdown():
                    self._slowdown, self._load_meter = request.slowdown, LoadMeter()
                case protocol.SetShapers():
                    self._replies.append(self._queues.set_shapers(request))
                case protocol.ResetEngine():
                    self._reset()
                case _:
                    raise TypeError(f"unexpected request {request!r}")
        if not started:  # an engine that only sets the shapers has no settings
            return
        # In the order of their queues, each port gets its first flow early.
        started.sort(key=lambda connection: connection.request.queue_number or 0)
        for max_bytes in (self._settings.step_bytes, sys.maxsize):
            self._pending_sends.extend((connection, max_bytes) for connection in started)

    def _run_pending_sends(self) -> None:
        """Start transfers, and then fill their buffers, for as long as running ones can wait."""
        deadline_s = time.monotonic() + self._settings.lag_tolerance_s * self._slowdown / 4
        while self._pending_sends and time.monotonic() < deadline_s:
            self._send(*self._pending_sends.popleft())

    def _reset(self) -> None:
        self._close_idle_connections()
        for listener in self._listeners.values():  # each keeps the buffer sizes it was created with
            self._close_socket(listener)
        self._listeners.clear()
        self._slowdown, self._load_meter = 1.0, None
        self._replies.append(self._statistics)
        self._statistics = protocol.EngineStatistics(lag_s=0.0, round_trips_s=[])

    def _close_idle_connections(self) -> None:
        for connections in self._idle.values():
            for connection in connections:
                self._close_connection(connection)
        self._idle.clear()
        self._idle_count = 0

    def _start_transfer(self, request: protocol.StartTransfer) -> TcpConnection | None:
        """Assign `request` to a connection. If connecting fails, queue the reply and return None."""
        try:
            self._queues.install(request)
            if idle_connections := self._idle.get(request.connection_key):
                connection = idle_connections.pop()
                self._idle_count -= 1
                connection.assign_transfer(request)
                connection.update_low_water_mark(self._settings.step_bytes)
            else:
                connection = self._connect(request)
        except (OSError, TestbedError) as error:
            now_s = time.monotonic()
            reply = protocol.TransferEnded(
                transfer_id=request.transfer_id,
                start_wall_s=now_s,
                end_wall_s=now_s,
                received_bytes=0,
                transmitted_bytes=0,
                error=str(error.strerror if isinstance(error, OSError) else error),
            )
            self._replies.append(reply)
            return None
        self._active[request.transfer_id] = connection
        return connection

    def _connect(self, request: protocol.StartTransfer) -> TcpConnection:
        if len(self._active) + self._idle_count >= self._connection_limit:
            self._close_idle_connections()
        dst, queue_number = request.dst, request.queue_number
        if dst not in self._listeners:
            listener = self._listeners[dst] = self._namespaces[dst].create_socket()
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)  # inherited
            listener.listen(socket.SOMAXCONN)
            self._register(listener, select.EPOLLIN, partial(self._accept, dst))
        sender = self._namespaces[request.src].create_socket()
        sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        if queue_number is None:
            sender.bind((request.src_ip, 0))
        else:
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            sender.bind((request.src_ip, FIRST_SOURCE_PORT + queue_number))
        with suppress(BlockingIOError):
            sender.connect((request.dst_ip, self._listeners[dst].getsockname()[1]))
        connection = TcpConnection(request, sender)
        self._unaccepted[request.dst_ip, connection.sender_address] = connection
        self._register(sender, select.EPOLLOUT | select.EPOLLET, partial(self._send, connection))
        return connection

    def _accept(self, dst: str) -> None:
        try:
            receiver, sender_address = self._listeners[dst].accept()
        except OSError as error:  # out of descriptors
            unaccepted = [other for other in self._unaccepted.values() if other.request.dst == dst]
            self._abort(unaccepted, str(error.strerror))
            return
        connection = self._unaccepted.pop((receiver.getsockname()[0], sender_address), None)
        if not connection:
            receiver.close()
            return
        receiver.setblocking(False)
        connection.receiver = receiver
        self._statistics.round_trips_s.append(connection.read_round_trip_s() / self._slowdown)
        self._register(receiver, select.EPOLLIN, partial(self._receive, connection))
        self._receive(connection)

    def _send(self, connection: TcpConnection, max_bytes: int = sys.maxsize) -> None:
        if connection.is_idle:
            return
        try:
            connection.send(0 if self._is_holding else max_bytes)
        except OSError as error:
            self._abort([connection], str(error.strerror))

    def _receive(self, connection: TcpConnection) -> None:
        try:
            if not connection.receive():
                self._abort([connection], "the connection was closed")
                return
        except OSError as error:
            self._abort([connection], str(error.strerror))
            return
        if connection.received_bytes < connection.size_bytes:
            connection.update_low_water_mark(self._settings.step_bytes)
            if connection.has_buffer_space:  # its turn in `_pending_sends` has not come yet
                self._send(connection, 2 * self._settings.step_bytes)
        elif not connection.is_idle:
            self._finish_transfer(connection, time.monotonic(), connection.size_bytes, error="")
            if self._idle_count < MAX_IDLE_CONNECTIONS:
                self._idle[connection.request.connection_key].append(connection)
                self._idle_count += 1
            else:
                self._close_connection(connection)

    def _abort_stalled_transfers(self, now_s: float) -> None:
        queueing_s = self._settings.stall_timeout_per_transfer_s * len(self._active)
        timeout_s = self._settings.stall_timeout_s + queueing_s
        stalled = [
            connection
            for connection in self._active.values()
            if now_s - connection.last_progress_s > timeout_s and not connection.request.load
        ]
        self._abort(stalled, "no data received within the stall timeout")

    def _abort(self, connections: list[TcpConnection], error: str) -> None:
        """Close `connections`, and end their transfers with `error`. All end before any closes."""
        for connection in connections:
            if connection.receiver:
                with suppress(OSError):
                    connection.receive()
        end_s = time.monotonic()
        for connection in connections:
            if connection.is_idle:
                self._idle[connection.request.connection_key].remove(connection)
                self._idle_count -= 1
            else:
                is_complete = connection.received_bytes == connection.size_bytes
                transmitted_bytes = connection.read_transmitted_bytes()
                self._finish_transfer(
                    connection, end_s, transmitted_bytes, "" if is_complete else error
                )
            self._close_connection(connection)
            if connection.request.load:
                self._queues.remove_rate_limit(connection.request)

    def _finish_transfer(
        self, connection: TcpConnection, end_s: float, transmitted_bytes: int, error: str
    ) -> None:
        reply = protocol.TransferEnded(
            transfer_id=connection.request.transfer_id,
            start_wall_s=connection.start_s,
            end_wall_s=end_s,
            received_bytes=connection.received_bytes,
            transmitted_bytes=transmitted_bytes,
            error=error,
        )
        self._replies.append(reply)
        del self._active[connection.request.transfer_id]
        connection.is_idle = True

    def _register(
        self, source: socket.socket | Channel, events: int, handler: Callable[[], None]
    ) -> None:
        self._epoll.register(source, events)
        self._handlers[source.fileno()] = handler

    def _close_connection(self, connection: TcpConnection) -> None:
        self._close_socket(connection.sender)
        if connection.receiver:
            self._close_socket(connection.receiver)
        else:
            del self._unaccepted[connection.request.dst_ip, connection.sender_address]

    def _close_socket(self, registered_socket: socket.socket) -> None:
        del self._handlers[registered_socket.fileno()]
        registered_socket.close()
