"""A running testbed with its transfer engines, on which trials run sequentially."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from testbed.backends.emulation.connections import RouteTable
from testbed.backends.emulation.scale import count_engines
from testbed.client import Client, start_testbed
from testbed.control.channel import Channel
from testbed.control.counters import FIELDS, QUEUED_BYTES
from testbed.control.engine_protocol import (
    ConfigureEngine,
    EngineStatistics,
    ResetEngine,
    SetShapers,
    SetSlowdown,
    ShapersSet,
)
from testbed.control.messages import CounterSample, Setup
from testbed.control.scale import Scale
from testbed.control.tcp import TcpSettings
from testbed.errors import TestbedError
from testbed.polling import wait_until
from topologies.model import Topology

STALL_TIMEOUT_S = 5
"""A transfer has stalled if it receives nothing for this long, plus the possible queueing delay."""
DRAIN_TIMEOUT_S = 30
STEPS_PER_LOAD_BURST = 2
STEPS_PER_LOAD_SEGMENT = 4
"""A steady load sends this often, or more often if its segments would exceed the usual size."""


class EmulatorDelays(NamedTuple):
    """The delays that the emulator itself adds."""

    lag_s: float
    """The total scheduling lag."""
    latency_s: float
    """The one-way latency of a packet that is not queued."""


class EmulatorSession:
    """The testbed of `client`, with a transfer engine for each core."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.setup = client.get_setup()
        self.routes = RouteTable(self.setup)
        self.engines = client.open_engines(count_engines())
        self._shaper_engine: Channel | None = None
        """It carries no transfers, so that no backlog delays a change of the rates."""
        self._impaired_ports: set[int] = set()
        self._configure_engines()

    @property
    def tcp(self) -> TcpSettings:
        """The TCP settings of the current setup."""
        return TcpSettings.from_topology(self.setup.topology, self.setup.scale)

    @property
    def lag_tolerance_s(self) -> float:
        """The longest pause that costs no throughput, because the queued windows cover it."""
        return self.setup.scale.steps_per_window / 2 * self.setup.scale.step_s

    def can_change_to(self, setup: Setup) -> bool:
        """Return whether the testbed can be reconfigured to `setup`.

        It cannot with a user's app, whose state must not pass from one group to the next.
        """
        current = self.setup
        if setup.app or setup.controller or current.app or current.controller:
            return False
        has_same_hardware = setup.topology.hardware == current.topology.hardware
        return has_same_hardware and setup.switch == current.switch

    def change(self, topology: Topology, scale: Scale) -> None:
        """Reconfigure the testbed to `topology` at `scale`, if they differ from the current ones."""
        if (topology, scale) != (self.setup.topology, self.setup.scale):
            self.client.change(topology, scale)
            previous_topology = self.setup.topology
            self.setup = self.setup.with_changes(topology, scale)
            if topology != previous_topology:
                self.routes = RouteTable(self.setup)
            self._configure_engines()

    def set_slowdown(self, slowdown: float) -> float:
        """Divide the rates of the setup by `slowdown`, and return the wall-clock time of that."""
        scale = self.setup.scale.with_slowdown(slowdown)
        rates_bps = [scale.to_emulated_bps(port.rate_bps) for port in self.setup.topology.ports]
        if not self._shaper_engine:
            (self._shaper_engine,) = self.client.open_engines(1)
        with _report_engine_exit():
            self._shaper_engine.send_messages(SetShapers(rates_bps=rates_bps, burst_s=scale.step_s))
            for engine in self.engines:
                engine.send_messages(SetSlowdown(slowdown=slowdown))
            return self._shaper_engine.receive_message(ShapersSet)[0].wall_s

    def get_load_shape(self, rate_bps: float) -> tuple[int, float, float]:
        """Return `StartTransfer.load` for a steady load of the real payload rate `rate_bps`."""
        topology, scale = self.setup.topology, self.setup.scale
        payload_bps = scale.to_emulated_bps(rate_bps)
        segment_bytes = payload_bps / 8 * STEPS_PER_LOAD_SEGMENT * scale.step_s
        packet_count = max(1, int(min(segment_bytes, self.tcp.segment_bytes) // topology.mtu))
        wire_bps = payload_bps / topology.efficiency
        return packet_count * topology.payload_bytes, wire_bps, STEPS_PER_LOAD_BURST * scale.step_s

    def reset_engines(self) -> EmulatorDelays:
        """Close the engines' connections, and return their delays since the previous reset."""
        with _report_engine_exit():
            for engine in self.engines:
                engine.send_messages(ResetEngine())
            replies = [engine.receive_message(EngineStatistics)[0] for engine in self.engines]
        round_trips_s = [rtt_s for reply in replies for rtt_s in reply.round_trips_s]
        return EmulatorDelays(
            max(reply.lag_s for reply in replies), median(round_trips_s or [0]) / 2
        )

    def read_drained_counters(self) -> CounterSample:
        """Return the counters once all queues are empty, or after `DRAIN_TIMEOUT_S`."""
        sample: CounterSample | None = None

        def is_drained() -> bool:
            nonlocal sample
            sample = self.client.read_counters()
            return bool(to_count_matrix(sample)[:, QUEUED_BYTES].max() <= 0)

        wait_until(is_drained, DRAIN_TIMEOUT_S, interval_s=0.002)
        assert sample
        return sample

    def close(self) -> None:
        """Stop the engines."""
        for engine in filter(None, (*self.engines, self._shaper_engine)):
            engine.close()

    def _configure_engines(self) -> None:
        tcp, scale, topology = self.tcp, self.setup.scale, self.setup.topology
        ports = topology.ports
        self._impaired_ports.update(i for i, port in enumerate(ports) if port.delay_s or port.loss)
        min_rate_bps = scale.to_emulated_bps(min(port.rate_bps for port in ports))
        request = ConfigureEngine(
            step_bytes=tcp.window_bytes // scale.steps_per_window,
            # With less than a segment, HTB would share by packets and not by bytes.
            quantum_bytes=math.ceil(tcp.segment_bytes / topology.efficiency),
            impairments={
                index: (ports[index].delay_s * scale.time_dilation, ports[index].loss)
                for index in self._impaired_ports
            },
            lag_tolerance_s=self.lag_tolerance_s,
            stall_timeout_s=STALL_TIMEOUT_S + 2 * tcp.min_rto_s,
            stall_timeout_per_transfer_s=16 * tcp.window_bytes / min_rate_bps,
        )
        for engine in self.engines:
            with suppress(ConnectionError):  # the next reply reports the engine's exit
                engine.send_messages(request)


@contextmanager
def _report_engine_exit() -> Iterator[None]:
    try:
        yield
    except EOFError, ConnectionError:
        raise TestbedError("the testbed or a transfer engine has ended") from None


def to_count_matrix(sample: CounterSample) -> NDArray[np.int64]:
    """Return the counts of `sample`, with a row for each port and a column for each of `FIELDS`."""
    return np.frombuffer(sample.counts, np.int64).reshape(-1, len(FIELDS))


@contextmanager
def open_session(setup: Setup) -> Iterator[EmulatorSession]:
    """Run a testbed of `setup` and its engines until the block exits."""
    with start_testbed(setup) as client, closing(EmulatorSession(client)) as session:
        yield session


class SessionCache(ExitStack):
    """Keeps one session open, and replaces it only if it cannot be reconfigured."""

    _session: EmulatorSession | None = None

    def get_session(self, setup: Setup) -> EmulatorSession:
        """Return a session with `setup`: the cached one if possible, or else a new one."""
        if self._session and self._session.can_change_to(setup):
            self._session.change(setup.topology, setup.scale)
        else:
            self.close()
            self._session = self.enter_context(open_session(setup))
        return self._session

    def close(self) -> None:
        """Close the cached session."""
        self._session = None
        super().close()
