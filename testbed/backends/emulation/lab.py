"""The `Lab` protocol on a running testbed, for one trial."""

import asyncio
import math
import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from testbed.backends.emulation.engines import EnginePool
from testbed.backends.emulation.session import EmulatorSession
from testbed.capture import CapturedCommand
from testbed.control.counters import FIELDS, TX_BYTES, subtract_counts
from testbed.control.engine_protocol import TransferEnded
from testbed.control.messages import CounterSample
from testbed.errors import TestbedError
from topologies.model import Port, Topology
from topologies.routing.adapters import AdapterPair
from topologies.routing.ecmp import FlowHasher
from workloads.clock import Clock
from workloads.experiments.events import Event, get_last_event_time
from workloads.lab import BACKGROUND, CANCELLED, CommandResult, Lab, Transfer, check_transfer
from workloads.unrouted import UnroutedTransfers


class LabOptions(NamedTuple):
    seed: int = 0
    """Selects the adapters of bare-metal nodes, as in the simulation."""
    events: Sequence[Event] = ()
    """Those that the trial has scheduled."""
    runs_programs: bool = False
    is_paced: bool = False
    """The speed follows the CPUs' load, until a steady load, a command or a change needs a fixed one."""


@dataclass(eq=False, slots=True)
class TransferRequest:
    """What a workload has asked for, and its progress."""

    src: str
    dst: str
    size: float
    load_bps: float | None
    purpose: str
    spread: bool
    adapters: AdapterPair | None
    locality: str
    flow_hash: int
    due_s: float
    """When the workload meant to start it. `start_s` is later if the event loop was late."""
    follows_transfer: bool
    """The end of another transfer caused it, and not a timer."""
    start_s: float
    future: asyncio.Future[Transfer]
    received_bytes: int = 0
    """Emulated."""
    transfer_id: int = -1
    result: Transfer | None = None


class TopologyChangeRecord(NamedTuple):
    due_s: float
    topology: Topology
    sample: CounterSample
    """Taken after the transfers have stopped, and before the change."""


class LiveLab:
    """Runs one trial on `session`. Its byte counts start from `initial_sample`."""

    def __init__(
        self, session: EmulatorSession, initial_sample: CounterSample, options: LabOptions
    ) -> None:
        self.topology, self.options = session.setup.topology, options
        self._session, self._scale = session, session.setup.scale
        self.clock = Clock(self._scale.time_dilation, session.lag_tolerance_s, self._advance)
        self.engines = EnginePool(session, self.clock)
        self.actions: list[TransferRequest | TopologyChangeRecord] = []
        self.transfers: list[Transfer] = []
        """Those that have ended, in that order."""
        self.duration_s = 0.0
        self.ran_commands = False
        self._initial_counts = initial_sample.counts
        self._hasher = FlowHasher(self.topology, options.seed)
        self._unrouted = UnroutedTransfers(
            self._abort_unrouted, self._find_fault, get_last_event_time(options.events)
        )
        self._paused: list[TransferRequest] = []
        """Those that start again at the next change: stopped for it, or loads without a route."""

    def run[T](self, trial: Callable[[Lab], Awaitable[T]]) -> T:
        """Run `trial` on the lab's clock, and return its result."""
        return self.clock.run(self._run_trial(trial))

    @property
    def now(self) -> float:
        """The real cluster's time since the start of the trial, in seconds."""
        return self.clock.now()

    @property
    def requests(self) -> list[TransferRequest]:
        return [action for action in self.actions if isinstance(action, TransferRequest)]

    @property
    def changes(self) -> list[TopologyChangeRecord]:
        return [action for action in self.actions if isinstance(action, TopologyChangeRecord)]

    def transfer(
        self,
        src: str,
        dst: str,
        size: float,
        purpose: str,
        spread: bool = True,
        adapters: AdapterPair | None = None,
    ) -> asyncio.Future[Transfer]:
        """Start a transfer of `size` real bytes from `src` to `dst`, labelled with `purpose`."""
        check_transfer(src, dst, size)
        return self._add_request(src, dst, size, None, purpose, spread, adapters)

    def start_load(self, src: str, dst: str, rate_bps: float) -> asyncio.Future[Transfer]:
        """Send payload from `src` to `dst` at a steady `rate_bps`, until the future is cancelled."""
        check_transfer(src, dst, rate_bps)
        self.engines.pacer.stop()
        return self._add_request(src, dst, math.inf, rate_bps, BACKGROUND, True)

    async def command(
        self, node: str, argv: Sequence[str], stdin: str = "", timeout_s: float = 60
    ) -> CommandResult:
        """Run `argv` in `node` with the input `stdin`, and kill it after `timeout_s`."""
        loop, exited = asyncio.get_running_loop(), asyncio.Event()
        self.ran_commands = True
        self.engines.pacer.stop()
        with ExitStack() as stack:
            self.clock.hold()
            stack.callback(self.clock.release)
            command = stack.enter_context(
                closing(CapturedCommand(self._session.client, node, argv, stdin))
            )
            loop.add_reader(command.process.channel, exited.set)
            clock_timeout_s = timeout_s / self._scale.time_dilation
            timer = loop.call_later(clock_timeout_s, command.process.send_signal, signal.SIGKILL)
            try:
                await exited.wait()
            finally:
                timer.cancel()
                loop.remove_reader(command.process.channel)
            return command.wait_for_result()

    def sent_bytes(self) -> dict[Port, float]:
        """Return the real bytes that each port has sent in this trial, or 0 if it has no counter."""
        sample = self._session.client.read_counters(thorough=False)
        increases = np.frombuffer(subtract_counts(sample.counts, self._initial_counts), np.int64)
        (discarded_bytes,) = self.count_discarded_bytes(np.array([sample.wall_s]))
        sent_bytes = increases[TX_BYTES :: len(FIELDS)] - discarded_bytes
        real_bytes = sent_bytes.clip(min=0) * self._scale.bytes
        return dict(zip(self.topology.ports, real_bytes.tolist(), strict=True))

    def count_discarded_bytes(self, wall_s: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return, by time in `wall_s` and port, the bytes that stopped transfers left in the network.

        The ports count them, but no transfer does.
        """
        discarded_bytes = np.zeros((len(wall_s) + 1, len(self.topology.ports)))
        for route, _, reply in self.engines.records:
            if payload_bytes := reply.transmitted_bytes - reply.received_bytes:
                row = np.searchsorted(wall_s, reply.end_wall_s)
                discarded_bytes[row, route.data_ports.required] += payload_bytes
        return discarded_bytes[:-1].cumsum(axis=0) / self.topology.efficiency

    def change(self, topology: Topology) -> None:
        """Reconfigure the network to `topology`. Unless a command is running, that takes no time.

        Transfers stop and continue on new connections, so that none waits for a retransmission.
        """
        due_s = self.clock.due_s
        self.engines.close_connections()
        # The resets of idle connections need the old routes, or they cause ICMP errors.
        self.engines.wait_until_served()
        self.engines.pacer.stop()
        if self.clock.is_running:  # the queues of programs do not drain
            sample = self._session.client.read_counters(thorough=False)
        else:
            sample = self._session.read_drained_counters()
        self._session.change(topology, self._scale)
        self.actions.append(TopologyChangeRecord(due_s, topology, sample))
        self.topology = topology
        self._hasher.set_topology(topology)
        requests, self._paused = [*self._paused, *self._unrouted.pop_all()], []
        for request in requests:
            self._route(request)

    async def _run_trial[T](self, trial: Callable[[Lab], Awaitable[T]]) -> T:
        main_task = asyncio.current_task()
        assert main_task
        self.engines.attach(main_task)
        if self.options.is_paced:
            self.engines.pacer.start()
        try:
            return await trial(self)
        except asyncio.CancelledError:
            if self.engines.has_engine_exited:
                raise TestbedError(
                    "the testbed or a transfer engine ended during a trial"
                ) from None
            raise
        finally:
            for task in asyncio.all_tasks() - {main_task}:
                task.cancel()
            self.engines.close_connections()
            self.engines.pacer.stop()
            self.duration_s = self.now
            for request in self.requests:
                if not request.result:
                    request.future.cancel()
                    self._finish(request, self.duration_s, CANCELLED)

    def _advance(self, deadline_s: float) -> float | None:
        """Skip to `deadline_s`. If there is none, no route can come for the waiting transfers."""
        if deadline_s == math.inf and self._unrouted:
            self._unrouted.fail_all()
            return self.now
        return deadline_s

    def _add_request(
        self,
        src: str,
        dst: str,
        size: float,
        load_bps: float | None,
        purpose: str,
        spread: bool,
        adapters: AdapterPair | None = None,
    ) -> asyncio.Future[Transfer]:
        future: asyncio.Future[Transfer] = asyncio.get_running_loop().create_future()
        request = TransferRequest(
            src, dst, size, load_bps, purpose, spread, adapters, self.topology.locality(src, dst),
            self._hasher.get_next_hash(src, dst, spread, adapters), self.clock.due_s,
            not self.clock.is_timer_due, self.now, future,
        )  # fmt: skip
        self.actions.append(request)
        future.add_done_callback(partial(self._forward_cancellation, request))
        if purpose == BACKGROUND:
            self._unrouted.enable_timeouts()
        self._route(request)
        return future

    def _route(self, request: TransferRequest) -> None:
        remaining_bytes = self._scale.to_emulated_bytes(request.size) - request.received_bytes
        route = self._session.routes.find_route(request.src, request.dst, request.flow_hash)
        if route:
            load = self._session.get_load_shape(request.load_bps) if request.load_bps else None
            # A flow with a queue of its own would get as much as all flows of programs together.
            has_own_queue = bool(load) or not (self.options.runs_programs or self.ran_commands)
            on_end = partial(self._handle_reply, request)
            request.transfer_id = self.engines.start(
                route, remaining_bytes, load, has_own_queue, on_end
            )
        elif request.load_bps:
            self._paused.append(request)
        else:
            self._unrouted.add(request, remaining_bytes)

    def _forward_cancellation(
        self, request: TransferRequest, future: asyncio.Future[Transfer]
    ) -> None:
        if request.result or not future.cancelled():
            return
        if request.transfer_id in self.engines.running:
            self.engines.cancel(request.transfer_id)
        elif request in self._unrouted:
            self._abort_unrouted(request, CANCELLED)
        else:
            self._paused.remove(request)
            self._finish(request, self.now, CANCELLED)

    def _find_fault(self, request: TransferRequest) -> str:
        return self._session.routes.find_table_fault(request.src, request.dst, request.flow_hash)

    def _abort_unrouted(self, request: TransferRequest, error: str) -> None:
        del self._unrouted[request]
        self._finish(request, self.now, error)

    def _handle_reply(self, request: TransferRequest, reply: TransferEnded) -> None:
        request.received_bytes += reply.received_bytes
        if reply.error == CANCELLED and not request.future.cancelled():
            self._paused.append(request)
            return
        latency_s = 0 if reply.error else self.topology.latency_s
        self._finish(request, self.clock.to_trial_time(reply.end_wall_s) + latency_s, reply.error)

    def _finish(self, request: TransferRequest, end_s: float, error: str) -> None:
        real_bytes = request.received_bytes * self._scale.bytes if error else request.size
        transfer = request.result = Transfer(
            request.src, request.dst, round(min(real_bytes, request.size)), request.start_s, end_s,
            request.locality, request.purpose, error,
        )  # fmt: skip
        self.transfers.append(transfer)
        if end_s > self.now:  # the topology's latency is not over yet
            request.future.get_loop().call_at(end_s, transfer.resolve_future, request.future)
        else:
            transfer.resolve_future(request.future)
