"""The emulated network: a wiring and a data plane, kept consistent with a topology."""

import socket
import time
from array import array
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain

from testbed.control.messages import CounterSample, Setup
from testbed.control.scale import Scale
from testbed.errors import TestbedError
from testbed.kernel import shaping
from testbed.kernel.namespaces import NodeNamespaces
from testbed.supervisor.data_plane import PlaneFactory
from testbed.supervisor.wiring import READY_TIMEOUT_S
from topologies.model import Topology

MAX_DRAIN_S = 2
PROBE_RETRY_INTERVAL_S = 0.5


class EmulatedNetwork:
    """The network of `setup`, built in `namespaces` on a data plane of `plane_type`."""

    def __init__(self, namespaces: NodeNamespaces, setup: Setup, plane_type: PlaneFactory) -> None:
        self.namespaces = namespaces
        self._check_netem(setup.topology)
        with namespaces.restore_on_exit():
            self.plane = plane_type(namespaces, setup)
            self._wiring = self.plane.wiring
            self.plane.install_routes()
            self._wiring.wait_until_running(list(namespaces))
            if not (setup.app or setup.controller):  # a user's app may block traffic on purpose
                self._probe_connectivity()
        self.initial_sample = self.read_counters(thorough=False)
        """The counters after the probes. The counters that users see start from here."""

    @property
    def topology(self) -> Topology:
        """The current topology."""
        return self._wiring.topology

    def change(self, topology: Topology, scale: Scale) -> None:
        """Apply `topology` and `scale`. If that fails, restore the previous ones and raise."""
        self.plane.check_health()
        self._check_netem(topology)
        previous_topology, previous_scale = self.topology, self._wiring.scale
        with self.namespaces.restore_on_exit():
            try:
                for step in self._plan_change(topology, scale):
                    step()
            except Exception:
                for step in self._plan_change(previous_topology, previous_scale, rewrite=True):
                    with suppress(TestbedError, OSError):  # the broken part fails again
                        step()
                raise

    def read_counters(self, thorough: bool) -> CounterSample:
        """Sample all port counters. Unless `thorough`, drops at a device may be out of date."""
        start_s = time.monotonic()
        counts = array("q", chain(*self.plane.read_counts(thorough))).tobytes()
        return CounterSample((start_s + time.monotonic()) / 2, counts, self.plane.read_cpu_time_s())

    def _plan_change(
        self, topology: Topology, scale: Scale, rewrite: bool = False
    ) -> list[Callable[[], None]]:
        """Return steps that route around a link before it goes down, and onto one after it is up."""
        port_pairs = list(zip(topology.ports, self.topology.ports, strict=True))
        nodes_to_await = {port.node for port, previous in port_pairs if port.up and not previous.up}
        for node, previous_node in zip(topology.nodes, self.topology.nodes, strict=True):
            if (node.host, node.connected) != (previous_node.host, previous_node.connected):
                nodes_to_await |= {node.name, topology.host_of(node.name)}
        steps: list[Callable[[], None]] = [
            partial(self._wiring.change, topology, scale),
            partial(self._wiring.wait_until_running, sorted(nodes_to_await)),
            partial(self.plane.install_routes, rewrite),
        ]
        if any(port.up != previous.up for port, previous in port_pairs):
            steps.append(self._wait_for_queues)
        return [*steps, self.plane.prune_routes, self._wiring.disable_down_links]

    def _check_netem(self, topology: Topology) -> None:
        is_impaired = any(link.delay_s or link.loss for link in topology.links)
        if is_impaired and not shaping.has_netem(self.namespaces.supervisor_namespace.netlink):
            raise TestbedError(
                "link delay and loss need the kernel's netem (sch_netem), and this kernel has none"
            )

    def _wait_for_queues(self) -> None:
        """Wait for the packets that are in flight on the previous paths."""
        scale = self._wiring.scale
        port_counts = self.plane.read_counts(thorough=False)
        max_delay_s = max(
            8 * counts.queued_bytes / scale.to_emulated_bps(port.rate_bps)
            + port.delay_s * scale.time_dilation
            for port, counts in zip(self.topology.ports, port_counts, strict=True)
        )
        time.sleep(min(1.2 * max_delay_s + scale.step_s, MAX_DRAIN_S))

    def _probe_connectivity(self) -> None:
        """Send a datagram from each node that has an address to the next one, in a ring."""
        nodes = [node for node in self.topology.nodes if node.ip]
        attempt_count = round(READY_TIMEOUT_S / PROBE_RETRY_INTERVAL_S)  # a link may be lossy
        for source, target in zip(nodes, nodes[1:] + nodes[:1], strict=True):
            with (
                self.namespaces[source.name].create_socket(socket.SOCK_DGRAM) as sender,
                self.namespaces[target.name].create_socket(socket.SOCK_DGRAM) as receiver,
            ):
                receiver.settimeout(PROBE_RETRY_INTERVAL_S)
                receiver.bind(("", 0))
                for _ in range(attempt_count):
                    with suppress(OSError):
                        sender.sendto(b"?", (target.ip, receiver.getsockname()[1]))
                        receiver.recv(1)
                        break
                else:
                    raise TestbedError(
                        f"{source.name} cannot reach {target.name}: {attempt_count} probes failed"
                    )
