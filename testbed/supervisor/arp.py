"""Address resolution on the endpoints' adapters, where a user's controller does the forwarding.

A host answers for its VMs with its adapter's MAC address (proxy ARP). A migration therefore moves
no MAC address, and leaves a learning switch's flows valid.
"""

import errno
from collections import defaultdict

from testbed.kernel import routes as route_requests
from testbed.supervisor.wiring import Wiring
from topologies.model import Topology
from topologies.routing.adapters import AdapterGraph, list_receivers

RESERVED_ENTRY_COUNTS = range(256, 2**20)
"""Linux limits the dynamic neighbor entries of all namespaces together, to 1,024 by default. If the
number of adapters times addresses is in this range, every entry is reserved, which exempts it."""

type Adapter = tuple[str, int]
"""An endpoint and a port number."""


class ArpTables:
    """The neighbor and proxy entries of the endpoints of `wiring`."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._responders: dict[str, set[Adapter]] = {}
        self._active_adapters: set[Adapter] = set()
        self._proxies: set[tuple[Adapter, str]] = set()
        """The proxy entries that may be in the kernel, stale ones included."""
        topology = wiring.topology
        for host in topology.list_names("host"):
            devices = [port.interface for port in topology.adapters_of[host]]
            sysctls = {f"ipv4/neigh/{device}/proxy_delay": 0 for device in devices}
            wiring.namespaces.set_sysctls(host, sysctls)

    def update(self, graph: AdapterGraph, rewrite: bool) -> None:
        """Apply the wiring's topology, whose uplinks `graph` has. `rewrite` resets every entry."""
        topology = self._wiring.topology
        planes = {uplink.plane for uplinks in graph.uplinks_of.values() for uplink in uplinks}
        for name in topology.multi_adapter_endpoints:
            # On one plane every adapter receives a request. Only the one with the route replies.
            self._wiring.namespaces.set_sysctls(
                name, {"ipv4/conf/all/arp_filter": int(len(planes) == 1)}
            )
        responders = _map_responders(topology, graph)
        self._update_proxies(responders)
        self._reset_neighbors(responders, rewrite)

    def _update_proxies(self, responders: dict[str, set[Adapter]]) -> None:
        wiring = self._wiring
        vm_ips = [node.ip for node in wiring.topology.nodes if node.host and node.ip]
        proxies = {(adapter, ip) for ip in vm_ips for adapter in responders[ip]}
        self._proxies |= proxies
        batches: dict[str, list[bytes]] = defaultdict(list)
        for adapter, ip in self._proxies:
            is_current = (adapter, ip) in proxies
            request = route_requests.set_proxy(wiring.ifindexes[adapter], ip, is_current)
            batches[adapter[0]].append(request)
        wiring.namespaces.apply_batches("set up proxy ARP", batches, ignored_errno=errno.ENOENT)
        self._proxies = proxies

    def _reset_neighbors(self, responders: dict[str, set[Adapter]], rewrite: bool) -> None:
        """Invalidate the addresses that have moved, and all on an adapter that has come up."""
        wiring = self._wiring
        adapters = set[Adapter]().union(*responders.values())
        reserve = len(adapters) * len(responders) in RESERVED_ENTRY_COUNTS
        moved_ips = [ip for ip in self._responders if self._responders[ip] != responders[ip]]
        batches: dict[str, list[bytes]] = defaultdict(list)
        for adapter in adapters:
            is_new = reserve and adapter not in self._active_adapters
            batches[adapter[0]] += [
                route_requests.reset_neighbor(wiring.ifindexes[adapter], ip, reserve)
                for ip in (responders if rewrite or is_new else moved_ips)
            ]
        wiring.namespaces.apply_batches("reset neighbors", batches, ignored_errno=errno.ENOENT)
        self._responders, self._active_adapters = responders, adapters


def _map_responders(topology: Topology, graph: AdapterGraph) -> dict[str, set[Adapter]]:
    """Return, for each address of `topology`, the adapters that may reply to a request for it."""
    responders = {}
    for node in topology.nodes:
        if node.ip:
            endpoint = topology.host_of(node.name)
            uplinks = list_receivers(
                graph.uplinks_of[endpoint], node.adapter if node.host else None
            )
            for ip in (node.ip, *topology.adapter_ips.get(node.name, ())):
                responders[ip] = {(endpoint, uplink.port_number) for uplink in uplinks}
    return responders
