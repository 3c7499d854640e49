"""Create a connection's queue on its ports when it is first needed, and set the ports' rates."""

import copy
import errno
import time
from collections import defaultdict

from testbed.control.engine_protocol import ConfigureEngine, SetShapers, ShapersSet, StartTransfer
from testbed.kernel import flow_queues, shaping
from testbed.kernel.namespaces import NetworkNamespace
from testbed.kernel.netlink import Netlink
from testbed.supervisor.wiring import Wiring


class QueueInstaller:
    """Queues stay in the kernel for later transfers. Several engines may install the same one."""

    def __init__(self, wiring: Wiring) -> None:
        self._devices = [
            (wiring.namespaces[port.node], wiring.get_ifindex(port))
            for port in wiring.topology.ports
        ]
        self._netlinks: dict[NetworkNamespace, Netlink] = {}
        self._installed: dict[int, set[int]] = {}
        """Queue numbers by port index."""
        self._quantum_bytes = 0
        self._impairments: dict[int, tuple[float, float]] = {}

    def configure(self, settings: ConfigureEngine) -> None:
        """Use `settings` from now on. A queue is updated at its next use."""
        parameters = settings.quantum_bytes, settings.impairments
        if parameters != (self._quantum_bytes, self._impairments):
            self._quantum_bytes, self._impairments = parameters
            self._installed.clear()

    def install(self, request: StartTransfer) -> None:
        """Make sure that the queue of `request` exists on its ports."""
        number = request.queue_number
        if number is None:
            return
        for index in request.port_indices:
            if number in self._installed.get(index, ()) and not request.load:
                continue
            namespace, ifindex = self._devices[index]
            requests = [] if index in self._installed else flow_queues.add_lookup_table(ifindex)
            if request.load:
                _, rate_bps, burst_s = request.load
                requests += flow_queues.add_load_queue(ifindex, number, rate_bps, burst_s)
            else:
                requests += flow_queues.add_queue(ifindex, number, self._quantum_bytes)
            if impairment := self._impairments.get(index):
                requests.append(flow_queues.set_impairment(ifindex, number, *impairment))
            self._get_netlink(namespace).apply("add a flow's queue", requests, errno.EEXIST)
            self._installed.setdefault(index, set()).add(number)

    def remove_rate_limit(self, request: StartTransfer) -> None:
        """Turn the queue of the steady load `request` into an ordinary one, which drains at once."""
        for index in request.port_indices:
            self._installed.get(index, set()).discard(request.queue_number)
        self.install(copy.replace(request, load=None))

    def set_shapers(self, request: SetShapers) -> ShapersSet:
        """Apply `request` to all ports."""
        batches: dict[Netlink, list[bytes]] = defaultdict(list)
        for (namespace, ifindex), rate_bps in zip(self._devices, request.rates_bps, strict=True):
            requests = shaping.set_rate(ifindex, rate_bps, request.burst_s)
            batches[self._get_netlink(namespace)] += requests
        start_s = time.monotonic()
        for netlink, requests in batches.items():
            netlink.apply("change the rates", requests)
        return ShapersSet(wall_s=(start_s + time.monotonic()) / 2)

    def _get_netlink(self, namespace: NetworkNamespace) -> Netlink:
        """Return a socket of this process: the one in `namespace` is shared with the supervisor."""
        if namespace not in self._netlinks:
            namespace.enter()
            self._netlinks[namespace] = Netlink(namespace.netlink.label)
        return self._netlinks[namespace]
