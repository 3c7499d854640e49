"""The client of a session's transfer engines, for one trial."""

import asyncio
import math
import select
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from testbed.backends.emulation.connections import ConnectionRoute, QueueAllocator
from testbed.backends.emulation.pacing import Pacer
from testbed.backends.emulation.session import EmulatorSession
from testbed.control import engine_protocol as protocol
from testbed.control.channel import Channel, Message
from workloads.clock import Clock


class ConnectionRecord(NamedTuple):
    """A transfer, or its part between two changes of the topology."""

    route: ConnectionRoute
    request: protocol.StartTransfer
    reply: protocol.TransferEnded


class _RunningTransfer(NamedTuple):
    route: ConnectionRoute
    request: protocol.StartTransfer
    engine: Channel
    on_end: Callable[[protocol.TransferEnded], None]


class EnginePool:
    """Runs transfers on the engines of `session`, and holds `clock` while one of them sends.

    Requests go out in one batch for each iteration of the event loop. If the clock is stopped, it
    starts only once all transfers of the batch are connected.
    """

    def __init__(self, session: EmulatorSession, clock: Clock) -> None:
        self.records: list[ConnectionRecord] = []
        self.running: dict[int, _RunningTransfer] = {}
        self.has_engine_exited = False
        self._engines, self._clock = session.engines, clock
        self.pacer = Pacer(session, clock, self.running)
        self._queues = QueueAllocator(len(session.setup.topology.ports))
        self._transfer_ids = count()
        self._engines_by_connection: dict[protocol.ConnectionKey, Channel] = {}
        self._batches: dict[Channel, list[Message]] = {}
        self._is_holding_clock = False
        self._latency_s = session.setup.topology.latency_s
        self._last_end_wall_s = 0.0
        """Of all transfers so far, with the topology's latency."""

    def attach(self, main_task: asyncio.Task[object]) -> None:
        """Receive replies on the loop of `main_task`, and cancel it if an engine exits."""
        self._main_task = main_task
        for engine in self._engines:
            main_task.get_loop().add_reader(engine, self._poll_replies, engine)

    def start(
        self,
        route: ConnectionRoute,
        size_bytes: int,
        load: tuple[int, float, float] | None,
        has_own_queue: bool,
        on_end: Callable[[protocol.TransferEnded], None],
    ) -> int:
        """Send `size_bytes` on `route`, as a steady `load` if given. Return the transfer's ID.

        `on_end` gets the engine's reply. Without `has_own_queue`, it shares the programs' queues.
        """
        port_indices = route.data_ports.possible
        request = protocol.StartTransfer(
            transfer_id=next(self._transfer_ids),
            src=route.src,
            dst=route.dst,
            src_ip=route.src_ip,
            dst_ip=route.dst_ip,
            size_bytes=size_bytes,
            queue_number=self._queues.allocate(port_indices) if has_own_queue else None,
            port_indices=port_indices,
            load=load,
        )
        # The same key always goes to the same engine, which holds its idle connections.
        next_engine = self._engines[len(self._engines_by_connection) % len(self._engines)]
        engine = self._engines_by_connection.setdefault(request.connection_key, next_engine)
        self.running[request.transfer_id] = _RunningTransfer(route, request, engine, on_end)
        self._queue_request(engine, request)
        self.pacer.record_transfer_start()
        return request.transfer_id

    def cancel(self, transfer_id: int) -> None:
        """End the transfer `transfer_id` early, unless it has ended."""
        if transfer := self.running.get(transfer_id):
            self._queue_request(transfer.engine, protocol.CancelTransfer(transfer_id=transfer_id))

    def close_connections(self) -> None:
        """Release the clock, cancel all transfers, and return once their `on_end` was called."""
        self._hold_clock(False)
        batches, self._batches = self._batches, {}
        for engine in self._engines:
            self._send(engine, *batches.get(engine, ()), protocol.CloseConnections())
        while self.running and not self.has_engine_exited:
            self._receive_replies(next(iter(self.running.values())).engine)

    def wait_until_served(self) -> None:
        """Return once the engines have executed all earlier requests. No transfer may be running."""
        for engine in self._engines:
            self._send(engine, protocol.HoldTransfers(), protocol.ReleaseTransfers())
            self._wait_until_connected(engine)

    def _wait_until_connected(self, engine: Channel) -> None:
        while not (self.has_engine_exited or self._receive_replies(engine)):
            pass

    def _queue_request(self, engine: Channel, request: Message) -> None:
        if not self._batches:
            asyncio.get_running_loop().call_soon(self._send_batches)
        self._batches.setdefault(engine, []).append(request)

    def _send_batches(self) -> None:
        batches, self._batches = self._batches, {}
        if not self._clock.is_running:
            for engine, requests in batches.items():
                self._send(engine, protocol.HoldTransfers(), *requests)
            for engine in batches:
                self._wait_until_connected(engine)
            batches = {engine: [protocol.ReleaseTransfers()] for engine in batches}
        self._hold_clock(bool(self.running))
        for engine, requests in batches.items():
            self._send(engine, *requests)

    def _send(self, engine: Channel, *requests: Message) -> None:
        with suppress(ConnectionError):  # `_receive_replies` reports the engine's exit
            engine.send_messages(*requests)

    def _hold_clock(self, is_holding: bool, due_wall_s: float = math.inf) -> None:
        if is_holding and not self._is_holding_clock:
            self._clock.hold()
        elif self._is_holding_clock and not is_holding:
            self._clock.release(due_wall_s)
        self._is_holding_clock = is_holding

    def _poll_replies(self, engine: Channel) -> None:
        """Handle a batch from `engine`, unless an earlier callback has read it already."""
        poll = select.poll()
        poll.register(engine, select.POLLIN)
        if poll.poll(0):
            self._receive_replies(engine)

    def _receive_replies(self, engine: Channel) -> bool:
        """Handle a batch from `engine`. Return whether it says that held transfers are connected."""
        try:
            replies, _ = engine.receive_messages()
        except EOFError:
            asyncio.get_running_loop().remove_reader(engine)
            if not self.has_engine_exited:
                self.has_engine_exited = True
                self._main_task.cancel()
            return False
        is_connected = False
        for reply in replies:
            match reply:
                case protocol.TransferEnded():
                    self._end_transfer(reply)
                case protocol.LoadReport():
                    self.pacer.record_load(engine, reply.utilization)
                case protocol.TransfersConnected():
                    is_connected = True
        if not self.running:
            self._hold_clock(False, self._last_end_wall_s)
        return is_connected

    def _end_transfer(self, reply: protocol.TransferEnded) -> None:
        route, request, _, on_end = self.running.pop(reply.transfer_id)
        if request.queue_number is not None:
            self._queues.toggle(request.port_indices, request.queue_number)
        if self._is_holding_clock:
            self._clock.record_lag(reply.end_wall_s, time.monotonic())
        latency_wall_s = self._latency_s * self._clock.time_dilation
        self._last_end_wall_s = max(self._last_end_wall_s, reply.end_wall_s + latency_wall_s)
        self.records.append(ConnectionRecord(route, request, reply))
        on_end(reply)
