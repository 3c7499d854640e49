"""Keep Mininet's objects consistent with migrations, which any client of a testbed can make.

A migration moves the host's end of a VM's link to another node. The attributes that record this end
check the testbed's revision whenever they are read.
"""

import threading
from contextlib import suppress
from typing import Any, cast

import mininet.link
import mininet.net
import mininet.node

from testbed.client import Client, NotRunningError
from topologies.model import Topology

_TRACKER_ATTRIBUTE = "_migration_tracker"


class TrackedAttribute[T = Any]:
    """An attribute that a migration changes. It is an ordinary one until its owner is tracked."""

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, _: type | None = None) -> T:
        if instance is None:
            return cast(T, self)
        apply_migrations(instance)
        attributes = vars(instance)
        if self._name not in attributes:
            raise AttributeError(self._name)
        return cast(T, attributes[self._name])

    def __set__(self, instance: object, value: T) -> None:
        vars(instance)[self._name] = value


def apply_migrations(owner: object) -> None:
    """Update the network that `owner` belongs to, if `owner` is tracked."""
    if tracker := vars(owner).get(_TRACKER_ATTRIBUTE):
        tracker.apply_migrations()


def track_migrations(network: mininet.net.Mininet, client: Client, topology: Topology) -> None:
    """Update `network`, which was built from `topology`, after each migration in `client`."""
    links = {
        link.intf1.node.name: link
        for link in network.links
        if topology.node(link.intf1.node.name).kind == "vm"
    }
    tracker = _MigrationTracker(network, client, links)
    hosts = [network[name] for name in topology.list_names("host")]
    for owner in (network, *hosts, *(link.intf2 for link in links.values())):
        setattr(owner, _TRACKER_ATTRIBUTE, tracker)


class _MigrationTracker:
    """Moves the second interface of each of `links`, which are by VM, to that VM's current host."""

    def __init__(
        self, network: mininet.net.Mininet, client: Client, links: dict[str, mininet.link.Link]
    ) -> None:
        self._network, self._client, self._links = network, client, links
        self._revision = 0
        self._lock, self._is_applying = threading.RLock(), False

    def apply_migrations(self) -> None:
        """Apply those since the last call. A testbed that has stopped keeps its last known state."""
        with self._lock, suppress(NotRunningError):
            if self._is_applying or not self._links:  # the update reads tracked attributes itself
                return
            self._is_applying = True
            try:
                if (revision := self._client.get_revision()) != self._revision:
                    topology = self._client.get_setup().topology
                    for vm in self._links:
                        self._move_link(vm, self._network[topology.host_of(vm)])
                    self._revision = revision
            finally:
                self._is_applying = False

    def _move_link(self, vm: str, host: mininet.node.Node) -> None:
        interface, topo = self._links[vm].intf2, self._network.topo
        previous_host = interface.node
        if previous_host is host:
            return
        port = previous_host.ports[interface]
        mininet.node.Node.delIntf(previous_host, interface)
        interface.node, interface.ip = host, host.ip
        host.addIntf(interface, port, moveIntfFn=lambda *_: None)
        parameters = topo.linkInfo(vm, previous_host.name) | {"node2": host.name}
        del topo.g[vm][previous_host.name], topo.g[previous_host.name][vm]
        del topo.ports[previous_host.name][port]
        topo.addLink(**parameters)
