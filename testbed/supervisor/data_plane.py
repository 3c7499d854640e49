"""Data planes: how switches forward, and where their counters come from."""

from collections.abc import Callable
from typing import NoReturn, Protocol

from testbed.control.counters import MISSING
from testbed.control.messages import Setup
from testbed.kernel import links, shaping
from testbed.kernel.namespaces import NodeNamespaces
from testbed.kernel.shaping import PortCounts
from testbed.supervisor.forwarding import KernelRoutes
from testbed.supervisor.wiring import Wiring
from topologies.errors import InputError

MISSING_COUNTS = PortCounts(MISSING, MISSING, MISSING, MISSING)


class DataPlane(Protocol):
    wiring: Wiring

    def __init__(self, namespaces: NodeNamespaces, setup: Setup) -> None:
        """Create the devices and switches of `setup` in `namespaces`."""

    def install_routes(self, rewrite: bool = False) -> None:
        """Make the switches forward by the wiring's current topology, and return once they do.

        With `rewrite`, assume nothing about the routes that are in the kernel.
        """

    def prune_routes(self) -> None:
        """Remove the routes that the last `install_routes` made stale."""

    def check_health(self) -> None:
        """Raise `TestbedError` if a daemon of the plane has exited."""

    def read_cpu_time_s(self) -> float:
        """Return the CPU time of the thread that forwards all traffic, or 0 if there is none."""

    def read_counts(self, thorough: bool) -> list[PortCounts]:
        """Return the counts of each port. Unless `thorough`, drops at a device may be out of date."""

    def read_controller_log(self) -> str:
        """Return the OpenFlow controller's output."""

    def restart_controller(self) -> None:
        """Restart the OpenFlow controller, and return when all switches have its rules."""


type PlaneFactory = Callable[[NodeNamespaces, Setup], DataPlane]


class LinuxPlane(DataPlane):
    """Each switch is a network namespace that routes."""

    def __init__(self, namespaces: NodeNamespaces, setup: Setup) -> None:
        self.wiring = Wiring(namespaces, setup.topology, setup.scale)
        self._routes = KernelRoutes(self.wiring, setup.topology.by_name)
        self._counters = KernelCounters(self.wiring)

    def install_routes(self, rewrite: bool = False) -> None:
        """Update the kernel's routes; with `rewrite`, all of them."""
        self._routes.install(rewrite)

    def prune_routes(self) -> None:
        """Remove the kernel's stale routes."""
        self._routes.prune()

    def check_health(self) -> None:
        """Do nothing, since this plane has no daemon."""

    def read_cpu_time_s(self) -> float:
        """Return 0, since the kernel forwards on every CPU."""
        return 0.0

    def read_counts(self, thorough: bool) -> list[PortCounts]:
        """Return the shapers' counts; with `thorough`, refresh the devices' drops first."""
        return self._counters.read_counts(thorough)

    def read_controller_log(self) -> NoReturn:
        """Raise `InputError`, since this plane has no controller."""
        _reject_controller_request()

    def restart_controller(self) -> NoReturn:
        """Raise `InputError`, since this plane has no controller."""
        _reject_controller_request()


def _reject_controller_request() -> NoReturn:
    raise InputError("this testbed has no controller: it was started without --switch ovs")


class KernelCounters:
    """The counters that the kernel keeps for the ports of a wiring."""

    def __init__(self, wiring: Wiring) -> None:
        topology = wiring.topology
        self._netlinks = {wiring.namespaces[name].netlink for name in topology.ports_of}
        self._ifindexes = [wiring.get_ifindex(port) for port in topology.ports]
        self._device_drops: dict[int, int] = {}

    def read_counts(self, thorough: bool) -> list[PortCounts]:
        """Return each port's shaper counts plus its device's drops, which `thorough` refreshes."""
        counts: dict[int, PortCounts] = {}
        for netlink in self._netlinks:
            counts |= shaping.read_counts(netlink)
            if thorough:
                drop_counts = links.read_drop_counts(netlink).items()
                self._device_drops |= {ifindex: drops for ifindex, drops in drop_counts if drops}
        for ifindex in self._device_drops.keys() & counts.keys():
            drops = counts[ifindex].drops + self._device_drops[ifindex]
            counts[ifindex] = counts[ifindex]._replace(drops=drops)
        # A user may have replaced a shaper with another qdisc.
        return [counts.get(ifindex, MISSING_COUNTS) for ifindex in self._ifindexes]
