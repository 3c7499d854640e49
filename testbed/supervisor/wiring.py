"""The devices of a testbed: a namespace for each node, and a shaped veth pair for each link.

An unshaped pair connects a VM to its host, as a virtual function (VF) does. A host's loopback is a
hairpin: a shaped pair with both ends in the host.
"""

from collections import defaultdict
from collections.abc import Callable
from itertools import count

from testbed.control.scale import Scale
from testbed.control.tcp import FIXED_SYSCTLS, TcpSettings
from testbed.errors import TestbedError
from testbed.kernel import links, routes, shaping
from testbed.kernel.links import VethEnd
from testbed.kernel.namespaces import NetworkNamespace, NodeNamespaces
from testbed.kernel.threads import run_in_thread
from testbed.polling import wait_until
from topologies.model import LOOPBACK_PORT, Node, Port, Topology
from topologies.routing import routes as compute_routes

VM_DEVICE = "ib0"
LOOPBACK_RETURN_DEVICE = "loopback-in"
FIRST_IFINDEX = 100_000  # above those that the kernel assigns to other devices
READY_TIMEOUT_S = 20

_DEVICE_DEFAULT_SYSCTLS = {"ipv6/conf/default/disable_ipv6": 1, "ipv4/conf/default/rp_filter": 0}
"""A device copies these when it is created. A new namespace inherits `rp_filter` from the machine."""
_FORWARDING_SYSCTLS = {
    "ipv4/conf/all/send_redirects": 0,
    "ipv4/conf/all/accept_local": 1,  # a host's packets return to it through its hairpin
    "ipv4/icmp_ratelimit": 0,  # so that connections to an unreachable node fail sooner
}


def assign_vf_names(topology: Topology) -> dict[str, str]:
    """Return, for each VM of `topology`, the device name of its virtual function on its host."""
    return {vm: f"vf{number}" for number, vm in enumerate(topology.list_names("vm"), 1)}


def assign_macs(topology: Topology, distinct: bool) -> dict[tuple[str, int], bytes]:
    """Return the MAC addresses other than `links.MAC`, by node and port number (1 for a VM).

    They are the configured ones. With `distinct`, every other device gets an unused one. The first
    devices of the nodes with an IP address count from 00:00:00:00:00:01, as with `mn --mac`.
    """
    macs = {
        (port.node, port.number): bytes.fromhex(port.config.mac.replace(":", ""))
        for port in topology.ports
        if port.config and port.config.mac
    }
    if distinct:
        devices = [
            (node.name, 1 if node.host else topology.get_host_link(node.name).number)
            for node in topology.nodes
            if node.ip
        ]
        devices += [(port.node, port.number) for port in topology.ports if port.tier != "loopback"]
        configured_macs = set(macs.values())
        spare_macs = (number.to_bytes(6) for number in count(len(devices) + 1))
        for number, device in enumerate(devices, 1):
            mac = number.to_bytes(6)
            while mac in configured_macs:
                mac = next(spare_macs)
            macs.setdefault(device, mac)
    return macs


def _assign_ifindexes(topology: Topology) -> dict[tuple[str, int], int]:
    """Return an interface index for each node and port number, so that none needs a lookup.

    They are even. A hairpin's return device, a VM's virtual function and an adapter's macvlan
    device take the next odd one.
    """
    devices = [(port.node, port.number) for port in topology.ports]
    devices += [(vm, 1) for vm in topology.list_names("vm")]
    return {device: FIRST_IFINDEX + 2 * index for index, device in enumerate(devices)}


class Wiring:
    """The namespaces, devices and shapers of `topology` at `scale`.

    With `get_switch_device_name`, which must give unique names, all switches share one namespace.
    With `uses_arp`, devices have distinct MAC addresses, and the endpoints' adapters use ARP.
    """

    def __init__(
        self,
        namespaces: NodeNamespaces,
        topology: Topology,
        scale: Scale,
        get_switch_device_name: Callable[[Port], str] | None = None,
        uses_arp: bool = False,
    ) -> None:
        self.namespaces, self.topology, self.scale = namespaces, topology, scale
        self.ifindexes = _assign_ifindexes(topology)
        self.uses_arp = uses_arp
        self.arp_ifindexes: set[int] = set()
        if uses_arp:
            adapters = topology.adapters_of.values()
            self.arp_ifindexes = {self.get_ifindex(port) for ports in adapters for port in ports}
        self._macs = assign_macs(topology, distinct=uses_arp)
        self.tcp = TcpSettings.from_topology(topology, scale)
        self._vf_names = assign_vf_names(topology)
        self._get_switch_device_name = get_switch_device_name
        self._vf_hosts = {vm: topology.host_of(vm) for vm in topology.list_names("vm")}
        """Where each VM's virtual function is. After a failed change this differs from `topology`."""
        nodes = self._create_namespaces()
        pairs = self._list_veth_pairs()
        self._peer_macs = {a.ifindex: b.mac for pair in pairs for a, b in (pair, pair[::-1])}
        requests = [links.create_veth(*ends, topology.mtu) for ends in pairs]
        netlink = namespaces.supervisor_namespace.netlink
        with run_in_thread(lambda: netlink.apply("create the links", requests)):
            for node in nodes:
                namespaces.set_sysctls(node.name, self._build_sysctls(node))
            has_static_mac = get_switch_device_name and not uses_arp
            macvlans = self._use_static_mac() if has_static_mac else {}
            shapers, settings = self._build_shaper_requests(), self._build_device_requests()
            compute_routes(topology)  # cached for the data plane
        namespaces.apply_batches("create a macvlan device", macvlans)
        # For each shaper and class, the kernel searches a list of all earlier ones. That is faster
        # if no other allocations lie between them, so the filters come later.
        namespaces.apply_batches("shape the links", shapers)
        namespaces.apply_batches("set the links up", settings)

    def change(self, topology: Topology, scale: Scale) -> None:
        """Apply `topology` and `scale`, except that links stay up until `disable_down_links`."""
        previous_ports, previous_scale, previous_tcp = self.topology.ports, self.scale, self.tcp
        previous_nodes = self.topology.by_name
        self.tcp = TcpSettings.from_topology(topology, scale)
        self.topology, self.scale = topology, scale
        batches: dict[str, list[bytes]] = defaultdict(list)
        for previous, port in zip(previous_ports, topology.ports, strict=True):
            ifindex = self.get_ifindex(port)
            if previous.rate_bps != port.rate_bps or previous_scale != scale:
                rate_bps = scale.to_emulated_bps(port.rate_bps)
                batches[port.node] += shaping.set_rate(ifindex, rate_bps, scale.step_s)
            impairment_changed = (previous.delay_s, previous.loss) != (port.delay_s, port.loss)
            if impairment_changed or (port.delay_s and scale != previous_scale):
                batches[port.node] += self._build_netem_requests(port)
            if port.up and not previous.up:
                batches[port.node] += self._build_enable_requests(ifindex)
        for node in topology.nodes:
            needs_enabling = node.connected and not previous_nodes[node.name].connected
            if node.host and node.host != self._vf_hosts[node.name]:
                vf = self._get_vf_end(node.name)
                source = self.namespaces[self._vf_hosts[node.name]]
                source.netlink.apply(f"migrate {node.name}", [links.move_to_namespace(vf)])
                self._vf_hosts[node.name] = node.host
                needs_enabling = node.connected
            if node.host and needs_enabling:
                batches[node.host] += self._build_enable_requests(self.get_vf_ifindex(node.name))
                batches[node.name] += self._build_enable_requests(self.ifindexes[node.name, 1])
            if node.ip and self.tcp != previous_tcp:
                self.namespaces.set_sysctls(node.name, self.tcp.build_sysctls())
                batches[node.name] += self._build_segment_size_requests(node.name)
        self.namespaces.apply_batches("change the links", batches)

    def disable_down_links(self) -> None:
        """Set the device of each port down that is down in the topology."""
        for port in self.topology.ports:
            if not port.up:
                request = links.set_link_state(self.get_ifindex(port), up=False)
                self.namespaces[port.node].netlink.apply("set a link down", [request])
        for vm, host in self._vf_hosts.items():
            if not self.topology.by_name[vm].connected:
                for name, ifindex in (vm, self.ifindexes[vm, 1]), (host, self.get_vf_ifindex(vm)):
                    request = links.set_link_state(ifindex, up=False)
                    self.namespaces[name].netlink.apply(f"disconnect {vm}", [request])

    def wait_until_running(self, names: list[str]) -> None:
        """Wait until the enabled devices of the nodes `names` can send.

        The kernel activates a device's queue shortly after its link is up, and drops until then.
        """
        pending: dict[NetworkNamespace, set[int]] = defaultdict(set)
        for name in names:
            pending[self.namespaces[name]].update(self._list_enabled_ifindexes(name))

        def poll_namespaces() -> bool:
            for namespace, ifindexes in list(pending.items()):
                if not ifindexes <= links.list_running_devices(namespace.netlink):
                    return False
                del pending[namespace]
            return True

        if not wait_until(poll_namespaces, READY_TIMEOUT_S, interval_s=0.002):
            label = next(iter(pending)).netlink.label
            raise TestbedError(f"the links of {label} did not come up within {READY_TIMEOUT_S} s")

    def get_ifindex(self, port: Port) -> int:
        """Return the interface index of the device of `port`."""
        return self.ifindexes[port.node, port.number]

    def get_vf_ifindex(self, vm: str) -> int:
        """Return the interface index of the virtual function of `vm`, on its host."""
        return self.ifindexes[vm, 1] + 1

    def _create_namespaces(self) -> list[Node]:
        """Create the namespaces, ready for their devices, and return one node of each."""
        topology = self.topology
        bridges = topology.list_names("switch") if self._get_switch_device_name else []
        shared_names = set(bridges[1:])
        nodes = [node for node in topology.nodes if node.name not in shared_names]
        self.namespaces.create_all([node.name for node in nodes])
        for name in shared_names:
            self.namespaces[name] = self.namespaces[bridges[0]]
        for node in nodes:
            # Writing `ip_forward` would have to wait for the lock that the creation of links holds.
            forwarding = {"ipv4/ip_forward": 1} if self._is_router(node) else {}
            self.namespaces.set_sysctls(node.name, _DEVICE_DEFAULT_SYSCTLS | forwarding)
        return nodes

    def _is_router(self, node: Node) -> bool:
        return node.kind == "host" or (node.kind == "switch" and not self._get_switch_device_name)

    def _build_sysctls(self, node: Node) -> dict[str, object]:
        """Return the sysctls of `node` that can be written while its devices are created."""
        sysctls: dict[str, object] = {"ipv4/conf/all/rp_filter": 0}
        if self._is_router(node):
            sysctls |= _FORWARDING_SYSCTLS
        if node.ip:
            sysctls |= FIXED_SYSCTLS | self.tcp.build_sysctls()
        if self.topology.routing == "ecmp" and node.kind != "vm":
            sysctls["ipv4/fib_multipath_hash_policy"] = 1  # hash the TCP and UDP ports too
        return sysctls

    def _use_static_mac(self) -> dict[str, list[bytes]]:
        """Make all adapters send to `links.MAC`, since bridges do not rewrite frames.

        Return, by node, the requests after which they also accept it.
        """
        batches: dict[str, list[bytes]] = defaultdict(list)
        for name, adapters in self.topology.adapters_of.items():
            for port in adapters:
                ifindex = self.get_ifindex(port)
                self._peer_macs[ifindex] = links.MAC
                if self._macs.get((name, port.number), links.MAC) != links.MAC:
                    request = links.create_macvlan(f"rx+{port.number}", ifindex + 1, ifindex)
                    batches[name].append(request)
        return batches

    def _build_shaper_requests(self) -> dict[str, list[bytes]]:
        batches: dict[str, list[bytes]] = defaultdict(list)
        for port in self.topology.ports:
            ifindex, rate_bps = self.get_ifindex(port), self.scale.to_emulated_bps(port.rate_bps)
            batches[port.node] += shaping.add_shaper(ifindex, rate_bps, self.scale.step_s)
            if port.delay_s or port.loss:
                batches[port.node] += self._build_netem_requests(port)
        return batches

    def _build_device_requests(self) -> dict[str, list[bytes]]:
        """Return, by node, the requests that complete the shapers and enable the devices."""
        batches: dict[str, list[bytes]] = defaultdict(list)
        for port in self.topology.ports:
            batches[port.node] += shaping.add_ack_filters(self.get_ifindex(port))
        for node in self.topology.nodes:
            requests = batches[node.name]
            requests.append(links.set_link_state(links.LOOPBACK_IFINDEX, up=True))
            for ifindex in self._list_enabled_ifindexes(node.name):
                requests += self._build_enable_requests(ifindex)
            if node.ip:
                first_ifindex = self._list_egress_ifindexes(node.name)[0]
                requests.append(
                    routes.add_address(first_ifindex, node.ip, node.prefix_length or 32)
                )
                for adapter, ip in enumerate(self.topology.adapter_ips.get(node.name, ())):
                    port = self.topology.adapters_of[node.name][adapter]
                    length = (
                        int(port.config.ip.split("/")[1]) if port.config and port.config.ip else 32
                    )
                    requests.append(routes.add_address(self.get_ifindex(port), ip, length))
                requests += self._build_segment_size_requests(node.name)
        return batches

    def _list_enabled_ifindexes(self, name: str) -> list[int]:
        """Return the devices of node `name` that should be up."""
        topology = self.topology
        if topology.by_name[name].kind == "vm":
            return [self.ifindexes[name, 1]] if topology.by_name[name].connected else []
        ifindexes = [self.get_ifindex(port) for port in topology.ports_of[name].values() if port.up]
        if topology.by_name[name].kind == "host":
            ifindexes.append(self.ifindexes[name, LOOPBACK_PORT] + 1)
            vms = [vm for vm in topology.workers_on[name] if topology.by_name[vm].connected]
            ifindexes += map(self.get_vf_ifindex, vms)
        return ifindexes

    def _list_egress_ifindexes(self, name: str) -> list[int]:
        """Return the devices on which node `name` sends its local traffic, the hairpin last."""
        if self.topology.by_name[name].kind == "vm":
            return [self.ifindexes[name, 1]]
        ports = self.topology.ports_of[name].values()
        sorted_ports = sorted(ports, key=lambda port: port.number == LOOPBACK_PORT)
        return [self.get_ifindex(port) for port in sorted_ports]

    def _build_segment_size_requests(self, name: str) -> list[bytes]:
        return [
            links.set_segment_size(ifindex, self.tcp.segment_bytes)
            for ifindex in self._list_egress_ifindexes(name)
        ]

    def _build_netem_requests(self, port: Port) -> list[bytes]:
        delay_s = port.delay_s * self.scale.time_dilation
        return shaping.set_impairment(self.get_ifindex(port), delay_s, port.loss)

    def _get_port_end(self, node: str, number: int) -> VethEnd:
        port = self.topology.ports_of[node][number]
        device_name = port.interface
        if self._get_switch_device_name and self.topology.by_name[node].kind == "switch":
            device_name = self._get_switch_device_name(port)
        return self._get_end(node, number, device_name)

    def _get_end(self, node: str, number: int, device_name: str) -> VethEnd:
        ifindex, mac = self.ifindexes[node, number], self._macs.get((node, number), links.MAC)
        uses_arp = ifindex in self.arp_ifindexes
        return VethEnd(device_name, ifindex, self.namespaces[node].fd, mac, uses_arp)

    def _get_vf_end(self, vm: str) -> VethEnd:
        host_namespace = self.namespaces[self.topology.host_of(vm)]
        return VethEnd(self._vf_names[vm], self.get_vf_ifindex(vm), host_namespace.fd)

    def _list_veth_pairs(self) -> list[tuple[VethEnd, VethEnd]]:
        pairs = [
            (self._get_port_end(link.a, link.a_port), self._get_port_end(link.b, link.b_port))
            for link in self.topology.links
        ]
        for host in self.topology.list_names("host"):
            egress = self._get_port_end(host, LOOPBACK_PORT)
            ingress = VethEnd(LOOPBACK_RETURN_DEVICE, egress.ifindex + 1, egress.namespace_fd)
            pairs.append((egress, ingress))
        for vm in self.topology.list_names("vm"):
            pairs.append((self._get_end(vm, 1, VM_DEVICE), self._get_vf_end(vm)))
        return pairs

    def _build_enable_requests(self, ifindex: int) -> list[bytes]:
        requests = [links.set_link_state(ifindex, up=True)]
        if ifindex not in self.arp_ifindexes:
            requests.append(routes.add_neighbor(ifindex, self._peer_macs[ifindex]))
        return requests
