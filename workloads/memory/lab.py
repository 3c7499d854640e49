"""The workloads' `Lab` on the flow simulator."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from topologies.errors import InputError
from topologies.model import Port, Topology
from topologies.routing.adapters import AdapterPair
from topologies.routing.ecmp import FlowHasher
from workloads.clock import Clock
from workloads.lab import (
    BACKGROUND,
    CANCELLED,
    CommandResult,
    Lab,
    SharingModel,
    Transfer,
    TrialError,
    check_transfer,
)
from workloads.memory.limits import NeedsEmulationError, check_lossless
from workloads.memory.loads import LoadInterval, SteadyLoads
from workloads.memory.paths import get_path_table
from workloads.memory.simulator import FlowSimulator
from workloads.unrouted import UnroutedTransfers


class CounterHistory(NamedTuple):
    time_s: NDArray[np.float64]
    sent_bytes: NDArray[np.float64]
    """By sample and port, headers included."""
    rates_bps: NDArray[np.float64]
    """By sample and port: the port's rate since the previous sample."""


class _TransferFuture(asyncio.Future[Transfer]):
    """A transfer in progress. Cancelling stops it at once."""

    __slots__ = (
        "dst",
        "flow_hash",
        "index",
        "lab",
        "locality",
        "purpose",
        "size",
        "src",
        "start_s",
    )
    lab: MemoryLab
    src: str
    dst: str
    size: float
    """For a steady load, the bytes of its ended intervals."""
    start_s: float
    locality: str
    purpose: str
    flow_hash: int
    index: int
    """In the simulator, while it has a route."""

    def cancel(self, msg: Any = None) -> bool:
        is_cancelled = super().cancel(msg)
        if is_cancelled:
            self.lab._abort(self, CANCELLED)
        return is_cancelled


@dataclass
class _Load:
    bytes_per_s: float
    interval: LoadInterval | None = None
    """None while it has no route."""


class MemoryLab:
    """Runs one trial. `seed` selects the paths under ECMP.

    A transfer without a route waits for one. `last_event_s` is the time of the last scheduled
    change, as `UnroutedTransfers` needs it.
    """

    def __init__(
        self,
        topology: Topology,
        seed: int = 0,
        sharing: SharingModel = "max-min",
        last_event_s: float = 0.0,
    ) -> None:
        check_lossless(topology)
        self.topology = topology
        self.transfers: list[Transfer] = []
        """Those that have ended, in that order."""
        self.active_s = 0.0
        """The time during which at least one transfer or load was running."""
        self._paths, self._hasher = get_path_table(topology), FlowHasher(topology, seed)
        self._simulator = FlowSimulator(self._paths.capacities, sharing)
        self._clock = Clock(advance=self._advance)
        self._routed: dict[int, _TransferFuture] = {}
        self._unrouted = UnroutedTransfers(self._abort, self._find_fault, last_event_s)
        self._loads: dict[_TransferFuture, _Load] = {}
        self._steady_loads = SteadyLoads(len(topology.ports))
        self._initial_rates_bps = self._paths.rates_bps
        self._rate_changes: list[tuple[float, NDArray[np.float64], NDArray[np.float64]]] = []
        """The time, the ports' sent bytes, and their rates from then on."""

    def run[T](self, trial: Callable[[Lab], Awaitable[T]]) -> T:
        """Run `trial` and return its result. Transfers that it leaves running are cancelled."""

        async def run_trial() -> T:
            try:
                return await trial(self)
            finally:
                for future in [*self._routed.values(), *self._unrouted, *self._loads]:
                    future.cancel()

        return self._clock.run(run_trial())

    @property
    def now(self) -> float:
        return self._clock.now()

    @property
    def solve_count(self) -> int:
        return self._simulator.solve_count

    def transfer(
        self,
        src: str,
        dst: str,
        size: float,
        purpose: str,
        spread: bool = True,
        adapters: AdapterPair | None = None,
    ) -> asyncio.Future[Transfer]:
        """Start sending `size` bytes from worker `src` to `dst`, labelled with `purpose`."""
        check_transfer(src, dst, size)
        future = self._create_future(src, dst, round(size), purpose, spread, adapters)
        self._route(future, float(future.size))
        return future

    def start_load(self, src: str, dst: str, rate_bps: float) -> asyncio.Future[Transfer]:
        """Send payload from `src` to `dst` at a steady `rate_bps`, until the future is cancelled."""
        check_transfer(src, dst, rate_bps)
        future = self._create_future(src, dst, 0, BACKGROUND, True)
        self._loads[future] = _Load(rate_bps / 8)
        self._route_load(future)
        self._reroute_transfers()
        return future

    async def command(
        self, node: str, argv: Sequence[str], stdin: str = "", timeout_s: float = 60
    ) -> CommandResult:
        """Raise `NeedsEmulationError`: the simulator cannot run `argv` in `node`."""
        raise NeedsEmulationError(f"outside programs, such as {argv[0]!r} in {node}")

    def sent_bytes(self) -> dict[Port, float]:
        """Return the bytes that each port has sent in this trial, headers included."""
        (load_bytes,) = self._steady_loads.compute_sent_bytes(np.array([self.now]))
        sent_bytes = (self._simulator.get_sent_bytes() + load_bytes) / self.topology.efficiency
        return dict(zip(self.topology.ports, sent_bytes.tolist(), strict=True))

    def change(self, topology: Topology) -> None:
        """Continue all transfers on the links, rates and routes of `topology`."""
        if topology.hardware != self.topology.hardware:
            raise InputError("a trial cannot change its nodes, cables, MTU or kind of routing")
        check_lossless(topology)
        paths = get_path_table(topology)
        if not np.array_equal(paths.rates_bps, self._paths.rates_bps):
            self._rate_changes.append((self.now, self._simulator.get_sent_bytes(), paths.rates_bps))
        self.topology, self._paths = topology, paths
        self._hasher.set_topology(topology)
        for future in self._loads:
            self._stop_load(future)
            self._route_load(future)
        self._reroute_transfers()

    def get_counter_history(self) -> CounterHistory:
        """Return samples of the ports' counters, from the trial's start to the present."""
        samples = [
            *zip(*self._simulator.get_samples(), strict=True),
            *((time_s, sent_bytes) for time_s, sent_bytes, _ in self._rate_changes),
            (self.now, self._simulator.get_sent_bytes()),
        ]
        samples.sort(key=lambda sample: sample[0])
        time_s, sent_bytes = map(np.array, zip(*samples, strict=True))
        sent_bytes += self._steady_loads.compute_sent_bytes(time_s)
        rates_bps = np.tile(self._initial_rates_bps, (len(time_s), 1))
        for change_s, _, new_rates_bps in self._rate_changes:
            rates_bps[time_s > change_s] = new_rates_bps
        return CounterHistory(time_s, sent_bytes / self.topology.efficiency, rates_bps)

    def _create_future(
        self,
        src: str,
        dst: str,
        size: int,
        purpose: str,
        spread: bool,
        adapters: AdapterPair | None = None,
    ) -> _TransferFuture:
        future = _TransferFuture()
        future.lab, future.src, future.dst, future.size = self, src, dst, size
        future.start_s, future.purpose = self.now, purpose
        future.locality = self.topology.locality(src, dst)
        future.flow_hash = self._hasher.get_next_hash(src, dst, spread, adapters)
        if purpose == BACKGROUND:
            self._unrouted.enable_timeouts()
        return future

    def _route(self, future: _TransferFuture, remaining_bytes: float) -> None:
        if path := self._paths.find_path(future.src, future.dst, future.flow_hash):
            future.index = self._simulator.add_flow(path.ports, remaining_bytes, path.latency_s)
            self._routed[future.index] = future
        else:
            self._unrouted.add(future, remaining_bytes)

    def _reroute_transfers(self) -> None:
        """Continue all transfers on the current paths, at the capacities that the loads leave."""
        capacities = self._paths.capacities - self._steady_loads.port_rates
        if capacities.min() <= 0:
            port = self.topology.ports[capacities.argmin()]
            raise TrialError(f"the steady loads on {port} leave nothing of its rate")
        remaining_bytes = self._unrouted.pop_all()
        for index in [index for index in self._routed if self._simulator.is_sending(index)]:
            remaining_bytes[self._routed.pop(index)] = self._simulator.remove_flow(index)
        self._simulator.set_capacities(capacities)
        for future, size in remaining_bytes.items():
            self._route(future, size)

    def _route_load(self, future: _TransferFuture) -> None:
        load = self._loads[future]
        if path := self._paths.find_path(future.src, future.dst, future.flow_hash):
            load.interval = self._steady_loads.start(path.ports, load.bytes_per_s, self.now)

    def _stop_load(self, future: _TransferFuture) -> None:
        load = self._loads[future]
        if load.interval:
            future.size += self._steady_loads.stop(load.interval, self.now)
            load.interval = None

    def _advance(self, deadline_s: float) -> float | None:
        """Simulate until a transfer ends or until `deadline_s`. Return None if nothing is left."""
        # Before the first transfer, numba is not needed.
        if not (self._routed or self._unrouted or self._loads or self.transfers):
            self._simulator.skip_to(deadline_s)
            return deadline_s
        now_s, finished = self._simulator.advance(deadline_s)
        if self._routed or self._loads:
            self.active_s += now_s - self.now
        for index in finished:
            self._finish(self._routed.pop(index), now_s, 0.0, "")
        if finished or deadline_s < math.inf:
            return now_s
        if not self._unrouted:
            return None
        self._unrouted.fail_all()
        return now_s

    def _find_fault(self, future: _TransferFuture) -> str:
        return self._paths.find_table_fault(future.src, future.dst, future.flow_hash)

    def _abort(self, future: _TransferFuture, error: str) -> None:
        if future in self._unrouted:
            remaining_bytes = self._unrouted.pop(future)
        elif future in self._loads:
            self._stop_load(future)
            del self._loads[future]
            remaining_bytes = 0
            with suppress(TrialError):  # the overload has been raised before
                self._reroute_transfers()
        else:
            del self._routed[future.index]
            remaining_bytes = self._simulator.remove_flow(future.index)
        self._finish(future, self.now, remaining_bytes, error)

    def _finish(
        self, future: _TransferFuture, end_s: float, remaining_bytes: float, error: str
    ) -> None:
        received_bytes = round(future.size) - round(remaining_bytes)
        transfer = Transfer(
            future.src, future.dst, received_bytes, future.start_s, end_s, future.locality,
            future.purpose, error,
        )  # fmt: skip
        self.transfers.append(transfer)
        transfer.resolve_future(future)
