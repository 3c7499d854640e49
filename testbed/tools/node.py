"""The node in which an InfiniBand tool runs."""

import socket

from testbed.client import Client
from testbed.control import address
from testbed.errors import TestbedError
from topologies.infiniband.emulated import Subnet
from topologies.infiniband.inventory import CableEnd, Inventory


class LocalNode:
    def __init__(self) -> None:
        self.client = Client(path=address.INNER_SOCKET)
        self.setup = self.client.get_setup()
        topology, name = self.setup.topology, socket.gethostname()
        self.subnet = Subnet(topology)
        self.adapters = self.subnet.list_adapters(name)
        self._own_link = topology.get_host_link(name) if self.adapters else None
        self._can_sweep = topology.vm_discovery or topology.node(name).kind != "vm"

    def select_port(self, adapter_name: str | None, port_number: int | None) -> CableEnd:
        """Return the first active port that matches `adapter_name` and `port_number`, if given."""
        for adapter in self.adapters:
            if adapter_name not in (None, adapter.name):
                continue
            for port in adapter.ports:
                if port.up and port_number in (None, 0, port.end.port):
                    return port.end
        raise TestbedError(
            f"iberror: failed: can't open UMAD port ({adapter_name or '(null)'}:{port_number or 0}):"
            " no such port is active"
        )

    def select_own_port(self) -> CableEnd:
        """Return the port of a VM's adapter if it is active, and otherwise the first active port."""
        for adapter in self.adapters:
            for port in adapter.ports:
                link = self.subnet.ports.get((port.end.guid, port.end.port))
                if port.up and link == self._own_link:
                    return port.end
        return self.select_port(None, None)

    def sweep_subnet(self, start: CableEnd) -> Inventory:
        """Return the devices and cables that are reachable from the port `start`."""
        if not self._can_sweep:
            raise TestbedError("iberror: failed: discover failed: a VM may not sweep the subnet")
        return self.subnet.discover_from(start)


def find_port(inventory: Inventory, address: int, is_guid: bool) -> CableEnd | None:
    """Return a port of `inventory` whose LID, or with `is_guid` whose port GUID, is `address`."""
    ends = (end for cables in inventory.cables_of.values() for end, _ in cables)
    return next((end for end in ends if address == (end.port_guid if is_guid else end.lid)), None)
