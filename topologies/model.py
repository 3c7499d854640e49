"""The network as data.

Switches and *endpoints* (hosts and bare-metal nodes) are joined by links. VMs run on hosts and have
no link of their own: each uses one of its host's links, and the host's one loopback. *Workers* are the
VMs and the bare-metal nodes. An *adapter* is an endpoint's end of a link. A topology is immutable; a
fault or a migration creates a new one.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from ipaddress import IPv4Address
from itertools import chain, count
from typing import Literal, NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import replace

from topologies.calibration.citations import Provenance
from topologies.errors import InputError, create_choice_error
from topologies.infiniband.inventory import Origin
from topologies.levels import compute_switch_levels
from topologies.routing.tables import DEFAULT_ROUTE_PREFIX, UNIVERSAL_PREFIX, SubnetTables
lazy from topologies.parsing.host_lists import expand_host_list

NodeKind = Literal["switch", "host", "vm", "metal"]
LocalityLevel = Literal["node", "host", "rack", "off-rack"]
Tier = Literal["loopback", "host", "rack", "core"]
RoutingMode = Literal[
    "static", "ecmp", "opensm-minhop", "opensm-ftree", "opensm-updn", "opensm-dfsssp"
]

LOCALITIES: tuple[LocalityLevel, ...] = get_args(LocalityLevel)
TIERS: tuple[Tier, ...] = get_args(Tier)
TIER_NAMES: dict[Tier, str] = {
    "loopback": "loopback",
    "host": "host links",
    "rack": "rack uplinks",
    "core": "core links",
}
LOOPBACK_PORT = 0
FIRST_SPARE_ADDRESS = IPv4Address("10.255.0.1")
ETHERNET_HEADER_BYTES = 14
TCP_IP_HEADER_BYTES = 52  # with the timestamp option


def compute_efficiency(mtu: int) -> float:
    """Return the fraction of a link's rate that carries TCP payload at `mtu`."""
    return (mtu - TCP_IP_HEADER_BYTES) / (mtu + ETHERNET_HEADER_BYTES)


class Node(Struct, frozen=True, omit_defaults=True):
    """A switch, host, VM or bare-metal node."""

    name: str
    kind: NodeKind
    ip: str | None = None
    """Switches have none. Without `prefix_length`, an endpoint owns the /24 of its address, and its
    VMs start with addresses in it."""
    host: str | None = None
    """The host on which a VM runs."""
    loopback_bps: float | None = None
    """The rate that a host's VMs share among themselves."""
    description: str = ""
    external: bool = False
    """An endpoint that a workload has added. It has no effect on the levels of switches."""
    adapter: int = 0
    """The index of the host's adapter on which a VM sends and receives."""
    connected: bool = True
    """False for a VM whose link to its host is down. It then has no route to any other node."""
    prefix_length: int | None = None
    """Set if the user has chosen `ip`. Nodes may then share a subnet, so each is routed as a /32."""
    datapath_id: int | None = None
    """A switch's OpenFlow ID, if the user has chosen it."""
    is_down: bool = False
    """The whole switch or endpoint has been set down, so its links stay down if a peer comes up."""


class InterfaceConfig(Struct, frozen=True, omit_defaults=True):
    """What the user has chosen for the device at one end of a link."""

    name: str
    mac: str | None = None
    ip: str | None = None
    """An adapter's own address, with its prefix length."""


class Link(Struct, frozen=True, omit_defaults=True):
    """A full-duplex cable. Ports count from 1 on each node."""

    a: str
    a_port: int
    b: str
    b_port: int
    rate_bps: float
    up: bool = True
    delay_s: float = 0.0
    """The one-way delay."""
    loss: float = 0.0
    """The probability that a packet is lost, in each direction."""
    interfaces: tuple[InterfaceConfig, InterfaceConfig] | None = None
    """At `a` and at `b`."""

    @property
    def ends(self) -> set[str]:
        """The names of the two nodes."""
        return {self.a, self.b}


class Port(NamedTuple):
    """The sending side of one direction of a link, or a host's loopback."""

    node: str
    number: int
    peer: str
    peer_number: int
    rate_bps: float
    tier: Tier
    interface: str
    up: bool = True
    delay_s: float = 0.0
    loss: float = 0.0
    config: InterfaceConfig | None = None

    @property
    def configured_ip(self) -> str | None:
        """The address in `config`, without its prefix length."""
        return self.config.ip.partition("/")[0] if self.config and self.config.ip else None

    def __str__(self) -> str:
        if self.tier == "loopback":
            return f"{self.node}:{self.interface}"
        return f"{self.node}:{self.interface} to {self.peer}"


class _Attachment(NamedTuple):
    """A link as seen from one of its ends."""

    port_number: int
    peer: str
    peer_port_number: int
    link: Link


class Topology(Struct, frozen=True, dict=True):
    """An immutable network, with cached indexes of its nodes and ports."""

    name: str
    nodes: tuple[Node, ...]
    links: tuple[Link, ...]
    mtu: int
    routing: RoutingMode = "static"
    master: str | None = None
    """A worker that coordinates the others, if the topology designates one."""
    vm_discovery: bool = True
    """Whether `ibnetdiscover` works inside VMs."""
    origin: Origin | None = None
    """The physical devices, if the topology was imported from a dump."""
    latency_s: float = 0.0
    """A fixed time that each transfer takes in addition. Results of 0.1.0 have none."""
    notes: tuple[str, ...] = ()
    """What the import omitted or assumed."""
    provenance: Provenance = Provenance()
    auto_scale: bool = True
    """Whether `up` may slow the links down to what the machine can carry."""
    tables: SubnetTables | None = None
    """The tables that the option `tables` has loaded, or that OpenSM has computed."""

    @cached_property
    def by_name(self) -> dict[str, Node]:
        """The nodes by name."""
        return {node.name: node for node in self.nodes}

    def node(self, name: str) -> Node:
        """Return the node called `name`, or raise `InputError`."""
        if name not in self.by_name:
            raise create_choice_error("node", name, self.by_name)
        return self.by_name[name]

    def get_worker(self, name: str) -> Node:
        """Return the VM or bare-metal node called `name`, or raise `InputError`."""
        node = self.node(name)
        if node.kind not in ("vm", "metal"):
            raise InputError(f"{name!r} is a {node.kind}, not a VM or a bare-metal node")
        return node

    def resolve_workers(self, host_lists: Iterable[str]) -> list[str]:
        """Return the distinct names in `host_lists`, or raise `InputError` if one is no worker."""
        return [self.get_worker(name).name for name in dict.fromkeys(expand_host_list(host_lists))]

    def list_names(self, *kinds: NodeKind) -> list[str]:
        """Return the names of the nodes whose kind is in `kinds`."""
        return [node.name for node in self.nodes if node.kind in kinds]

    @cached_property
    def workers(self) -> list[str]:
        """The names of the VMs and bare-metal nodes."""
        return self.list_names("vm", "metal")

    @cached_property
    def endpoints(self) -> list[str]:
        """The names of the hosts and bare-metal nodes."""
        return self.list_names("host", "metal")

    @cached_property
    def workers_on(self) -> dict[str, list[str]]:
        """The workers of each endpoint: a host's VMs, or the bare-metal node itself."""
        workers: dict[str, list[str]] = {name: [] for name in self.endpoints}
        for name in self.workers:
            workers[self.host_of(name)].append(name)
        return workers

    def host_of(self, name: str) -> str:
        """Return the host of the VM `name`, or `name` itself for any other node."""
        return self.by_name[name].host or name

    def rack_of(self, name: str) -> str:
        """Return the switch at the first port of the machine that runs node `name`.

        A machine is in one rack with all its VMs, whichever adapters they use.
        """
        return self._attachments[self.host_of(name)][0].peer

    @cached_property
    def racks(self) -> dict[str, list[str]]:
        """The endpoints in each rack."""
        racks: dict[str, list[str]] = {}
        for name in self.endpoints:
            racks.setdefault(self.rack_of(name), []).append(name)
        return racks

    def locality(self, a: str, b: str) -> LocalityLevel:
        """Return the smallest scope that contains the workers `a` and `b`."""
        if a == b:
            return "node"
        if self.host_of(a) == self.host_of(b):
            return "host"
        return "rack" if self.rack_of(a) == self.rack_of(b) else "off-rack"

    @cached_property
    def levels(self) -> dict[str, int]:
        """0 for endpoints, 1 for leaves, and so on upwards. A spine may have endpoints too."""
        neighbors: dict[str, set[str]] = {name: set() for name in self.list_names("switch")}
        host_counts: Counter[str] = Counter()
        for switch, peers in neighbors.items():
            for peer in {attachment.peer for attachment in self._attachments[switch]} - {switch}:
                if peer in neighbors:
                    peers.add(peer)
                elif not self.by_name[peer].external:
                    host_counts[switch] += 1
        return dict.fromkeys(self.endpoints, 0) | compute_switch_levels(neighbors, host_counts)

    @cached_property
    def ports_of(self) -> dict[str, dict[int, Port]]:
        """The ports of each switch and endpoint, by number."""
        return {name: self._build_ports(self.by_name[name]) for name in self._attachments}

    def _build_ports(self, node: Node) -> dict[int, Port]:
        name, ports = node.name, {}
        if node.loopback_bps:
            ports[LOOPBACK_PORT] = Port(
                name, LOOPBACK_PORT, name, LOOPBACK_PORT, node.loopback_bps, "loopback", "loopback"
            )
        for index, (number, peer, peer_number, link) in enumerate(self._attachments[name]):
            tier = TIERS[1 + min(self.levels[name], self.levels[peer], 2)]
            interface = f"port{number}" if node.kind == "switch" else f"ib{index}"
            config = None
            if link.interfaces:
                config = link.interfaces[0 if (link.a, link.a_port) == (name, number) else 1]
                interface = config.name
            ports[number] = Port(
                name,
                number,
                peer,
                peer_number,
                link.rate_bps,
                tier,
                interface,
                link.up,
                link.delay_s,
                link.loss,
                config,
            )
        return ports

    @cached_property
    def ports(self) -> list[Port]:
        """Every port, in the order in which counters are read."""
        return [port for ports in self.ports_of.values() for port in ports.values()]

    @cached_property
    def adapters_of(self) -> dict[str, list[Port]]:
        """The adapters of each endpoint, in the order of their port numbers."""
        return {
            name: [port for port in self.ports_of[name].values() if port.number != LOOPBACK_PORT]
            for name in self.endpoints
        }

    @cached_property
    def multi_adapter_endpoints(self) -> list[str]:
        """The names of the endpoints that have several adapters."""
        return [name for name in self.endpoints if len(self._attachments[name]) > 1]

    @cached_property
    def adapter_ips(self) -> dict[str, list[str]]:
        """By bare-metal node with several adapters, the address of each.

        They follow its `ip`. If the user has chosen that, they are the configured or spare ones.
        """
        ips = {}
        spare_ips = self._iterate_spare_ips()
        for node in map(self.node, self.multi_adapter_endpoints):
            if node.prefix_length:
                ips[node.name] = [
                    port.configured_ip or next(spare_ips) for port in self.adapters_of[node.name]
                ]
            elif node.kind == "metal" and node.ip:
                first_ip, adapter_count = (
                    IPv4Address(node.ip) + 1,
                    len(self._attachments[node.name]),
                )
                ips[node.name] = [str(first_ip + index) for index in range(adapter_count)]
        return ips

    def _iterate_spare_ips(self) -> Iterator[str]:
        used_ips = {node.ip for node in self.nodes} | {port.configured_ip for port in self.ports}
        for offset in count():
            ip = str(FIRST_SPARE_ADDRESS + offset)
            if ip not in used_ips and not ip.endswith((".0", ".255")):
                yield ip

    @cached_property
    def default_prefix(self) -> str:
        """The prefix of the endpoints' default routes, which covers every address."""
        ips = chain((node.ip for node in self.nodes if node.ip), *self.adapter_ips.values())
        return DEFAULT_ROUTE_PREFIX if all(ip.startswith("10.") for ip in ips) else UNIVERSAL_PREFIX

    @cached_property
    def datapath_ids(self) -> dict[str, int]:
        """Each switch's OpenFlow ID: the chosen one, or else the lowest unused one from 1."""
        chosen_ids = {node.datapath_id for node in self.nodes}
        unused_ids = (number for number in count(1) if number not in chosen_ids)
        switches = map(self.node, self.list_names("switch"))
        return {node.name: node.datapath_id or next(unused_ids) for node in switches}

    def get_host_link(self, name: str) -> Port:
        """Return the adapter of the VM `name`, or the first adapter of the endpoint `name`."""
        return self.adapters_of[self.host_of(name)][self.by_name[name].adapter]

    @property
    def payload_bytes(self) -> int:
        """TCP payload in a full packet."""
        return self.mtu - TCP_IP_HEADER_BYTES

    @property
    def efficiency(self) -> float:
        """The fraction of a link's rate that carries TCP payload."""
        return compute_efficiency(self.mtu)

    @property
    def hardware(self) -> object:
        """The properties that a running testbed cannot change, as a comparable value."""
        nodes = [
            (node.name, node.kind, node.ip, node.prefix_length, node.datapath_id)
            for node in self.nodes
        ]
        cables = [
            (link.a, link.a_port, link.b, link.b_port, link.interfaces) for link in self.links
        ]
        return nodes, cables, self.mtu, self.routing

    def with_links(self, transform: Callable[[Link], Link]) -> Topology:
        """Return a copy with `transform` applied to each link."""
        return replace(self, links=tuple(map(transform, self.links)))

    def with_nodes(self, transform: Callable[[Node], Node]) -> Topology:
        """Return a copy with `transform` applied to each node."""
        return replace(self, nodes=tuple(map(transform, self.nodes)))

    def with_nodes_down(self, *names: str) -> Topology:
        """Return a copy with every link of the switches or endpoints in `names` down."""
        down_nodes = {self.node(name).name for name in names}
        return self.with_links(
            lambda link: replace(link, up=False) if link.ends & down_nodes else link
        )

    def with_link(self, a: str, b: str, **changes: object) -> Topology:
        """Return a copy with the fields in `changes` set on every link between `a` and `b`.

        An end written as `NODE:PORT` selects one of several parallel links.
        """
        a_name, _, a_port = a.partition(":")
        b_name, _, b_port = b.partition(":")
        for name in (a_name, b_name):
            if host := self.node(name).host:
                raise InputError(
                    f"{name} is a VM and has no link of its own: name its host, {host}"
                )
        attachments = self._attachments[a_name]
        selected_links = {
            attachment.link
            for attachment in attachments
            if attachment.peer == b_name
            and a_port in ("", str(attachment.port_number))
            and b_port in ("", str(attachment.peer_port_number))
        }
        if not selected_links:
            peers = dict.fromkeys(attachment.peer for attachment in attachments)
            raise InputError(f"no link joins {a} and {b}; {a} is cabled to {', '.join(peers)}")
        return self.with_links(
            lambda link: replace(link, **changes) if link in selected_links else link
        )

    def with_vm_on(self, vm: str, host: str) -> Topology:
        """Return a copy with `vm` migrated to `host`. The VM keeps its address.

        It gets the first of the adapters with the fewest VMs. No other VM changes its adapter.
        """
        for name, kind in ((vm, "vm"), (host, "host")):
            if self.node(name).kind != kind:
                raise InputError(f"{name} is not a {kind} but a {self.node(name).kind} node")
        if self.host_of(vm) == host:
            return self
        vm_counts = Counter(self.by_name[name].adapter for name in self.workers_on[host])
        adapter = min(range(len(self._attachments[host])), key=vm_counts.__getitem__)
        return self.with_nodes(
            lambda node: replace(node, host=host, adapter=adapter) if node.name == vm else node
        )

    def with_loopback(self, ratio: float) -> Topology:
        """Return a copy with each host's loopback rate set to `ratio` times its link rate."""
        return replace(self, provenance=self.provenance.remove_key("loopback")).with_nodes(
            lambda node: (
                replace(node, loopback_bps=ratio * self.get_host_link(node.name).rate_bps)
                if node.kind == "host"
                else node
            )
        )

    @cached_property
    def _attachments(self) -> dict[str, list[_Attachment]]:
        """The links of each switch and endpoint, in the order of its port numbers."""
        attachments: dict[str, list[_Attachment]] = {
            node.name: [] for node in self.nodes if node.kind != "vm"
        }
        for link in self.links:
            attachments[link.a].append(_Attachment(link.a_port, link.b, link.b_port, link))
            attachments[link.b].append(_Attachment(link.b_port, link.a, link.a_port, link))
        for node_attachments in attachments.values():
            node_attachments.sort(key=lambda attachment: attachment.port_number)
        return attachments
