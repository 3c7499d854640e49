"""The explicit graph, to which every other description of a network is converted.

Only `Graph.build` validates names, references and connectivity, and assigns port numbers and
addresses.
"""

import re
from collections import Counter
from itertools import combinations
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from topologies.errors import InputError, add_error_context, create_choice_error, format_value
from topologies.model import InterfaceConfig, Link, Node, RoutingMode, Topology
from topologies.parsing.spec import Count, PositiveInt, Spec
from topologies.units import Duration, Rate
lazy from topologies.infiniband.forwarding import add_tables
lazy from topologies.parsing import interfaces
lazy from topologies.routing.search import compute_distances

MAX_NODES = 50_000
MAX_LINKS = 200_000
MAX_VMS_PER_HOST = 250  # a host's VMs share a /24
MAX_METAL_ADAPTERS = 250  # so do a bare-metal node's adapters
DEFAULT_LOOPBACK_RATIO = 1  # times the host link rate, as published: see docs/topologies.md
DEFAULT_LATENCY = Duration(1e-6)  # from osu_latency on InfiniBand: see docs/simulation.md
DEFAULT_RATE = Rate(54.5e9)  # the data rate of 4xFDR InfiniBand

MAX_LOSS = 0.5

LossProbability = Annotated[float, Meta(ge=0, le=MAX_LOSS)]

_HOST_NAME = re.compile(
    r"(?![\d.]+$)(?!localhost$)[a-z0-9][a-z0-9._-]{0,62}", re.IGNORECASE | re.ASCII
)


def is_host_name(name: str) -> bool:
    """Return whether `name` is valid as a host name, and thus as a node name."""
    return bool(_HOST_NAME.fullmatch(name))


def check_size(node_count: int, link_count: int, is_lower_bound: bool = False) -> None:
    """Raise `InputError` if `node_count` or `link_count` exceeds its limit.

    With `is_lower_bound`, the input has been counted only in part.
    """
    for noun, count, limit in (("nodes", node_count, MAX_NODES), ("links", link_count, MAX_LINKS)):
        if count > limit:
            prefix = "at least " if is_lower_bound else ""
            amount = f"{prefix}{count:,}" if count < 10**15 else "at least 10^15"
            raise InputError(f"the topology has {amount} {noun}; the limit is {limit:,}")


class Fabric(Spec, frozen=True, kw_only=True):
    """The keys that every kind of topology takes."""

    rate: Rate = DEFAULT_RATE
    loopback: Rate | None = None
    delay: Duration = Duration(0)
    """The one-way delay of each link."""
    latency: Duration = DEFAULT_LATENCY
    """A fixed time that each transfer takes in addition, whatever its path."""
    mtu: Annotated[int, Meta(ge=576, le=65520)] = 4092  # IP over InfiniBand, datagram mode
    routing: RoutingMode = "static"
    tables: Path | None = None
    """A file or directory with the switches' forwarding tables."""
    master: str | None = None
    vm_discovery: bool = True
    """Whether `ibnetdiscover` works inside VMs. On most real ones it does not."""

    def needs_subnet_tables(self) -> bool:
        """Return whether a subnet manager's tables give the routes. Raise if the keys conflict."""
        if self.tables and self.routing != "static":
            raise InputError(f"`tables` and `routing={self.routing}` both set the routes: omit one")
        return bool(self.tables) or self.routing.startswith("opensm-")

    def graph(self) -> Graph:
        """Return the explicit graph of this fabric."""
        raise NotImplementedError

    def get_common_keys(self) -> dict[str, object]:
        """Return the values of the fields that `Fabric` defines."""
        return {key: getattr(self, key) for key in Fabric.__struct_fields__}


class NodeSpec(Spec, frozen=True, omit_defaults=True):
    """The keys of every switch and machine."""

    name: str
    description: str = ""


class SwitchSpec(NodeSpec, frozen=True, omit_defaults=True):
    """An item of `switches`."""

    datapath_id: PositiveInt | None = None


class MachineSpec(NodeSpec, frozen=True, omit_defaults=True):
    """The keys of every machine."""

    switch: list[str] = []  # noqa: RUF012 (msgspec copies it)
    """An adapter is cabled to each of these. Further cables may be listed under `links`."""
    rate: Rate | None = None


class MetalSpec(MachineSpec, frozen=True, omit_defaults=True):
    """An item of `metal`: a bare-metal node."""

    ip: str | None = None
    """An address with its prefix length, such as `192.168.1.7/24`."""


class HostSpec(MachineSpec, frozen=True, omit_defaults=True):
    """An item of `hosts`: a machine that runs VMs."""

    vms: Count | list[str] = 2
    loopback: Rate | None = None

    def count_vms(self) -> int:
        """Return the number of VMs, without generating their names."""
        return self.vms if isinstance(self.vms, int) else len(self.vms)

    def list_vm_names(self) -> list[str]:
        """Return the names in `vms`, or generated names if it is a count."""
        if isinstance(self.vms, int):
            return [f"{self.name}-vm{number}" for number in range(1, self.vms + 1)]
        return self.vms


class CableSpec(Spec, frozen=True, omit_defaults=True):
    """An item of `links`."""

    ends: Annotated[list[str], Meta(min_length=2, max_length=2)]
    """Node names, each with an optional port: `leaf1` or `leaf1:7`."""
    rate: Rate | None = None
    delay: Duration | None = None
    loss: LossProbability | None = None
    interfaces: Annotated[list[InterfaceConfig], Meta(min_length=2, max_length=2)] | None = None


class Graph(Fabric, frozen=True, kw_only=True, omit_defaults=True):
    """A topology that lists all its switches, machines and links."""

    switches: tuple[str | SwitchSpec, ...] = ()
    hosts: tuple[HostSpec, ...] = ()
    metal: tuple[MetalSpec, ...] = ()
    links: tuple[list[str] | CableSpec, ...] = ()
    auto_scale: bool = True

    def graph(self) -> Graph:
        """Return this graph."""
        return self

    def build(self, name: str) -> Topology:
        """Validate the graph, and return it as a topology called `name`."""
        machines: tuple[HostSpec | MetalSpec, ...] = (*self.hosts, *self.metal)
        switches = [SwitchSpec(item) if isinstance(item, str) else item for item in self.switches]
        check_size(
            len(switches) + len(machines) + sum(host.count_vms() for host in self.hosts),
            len(self.links) + sum(len(machine.switch) for machine in machines),
        )
        for host in self.hosts:
            if host.count_vms() > MAX_VMS_PER_HOST:
                raise InputError(
                    f"host {host.name!r} has {host.count_vms():,} VMs, above the limit of"
                    f" {MAX_VMS_PER_HOST}"
                )
        vms = [vm for host in self.hosts for vm in host.list_vm_names()]
        _check_names([node.name for node in (*switches, *machines)] + vms)
        links = self._build_links(machines, {switch.name for switch in switches})
        first_port_rates = _get_first_port_rates(links)
        link_counts = Counter(end for link in links for end in (link.a, link.b))

        nodes = [
            Node(item.name, "switch", description=item.description, datapath_id=item.datapath_id)
            for item in switches
        ]
        for index, machine in enumerate(machines):
            if machine.name not in first_port_rates:
                raise InputError(f"{machine.name!r} has no link: set its `switch`")
            nodes += self._build_nodes(
                machine, index, first_port_rates[machine.name], link_counts[machine.name]
            )
        topology = Topology(
            name,
            tuple(nodes),
            tuple(links),
            self.mtu,
            self.routing,
            self.master,
            self.vm_discovery,
            latency_s=float(self.latency),
            auto_scale=self.auto_scale,
        )
        if not topology.workers:
            raise InputError("nothing to emulate: the topology has no VM and no bare-metal node")
        if self.master:
            with add_error_context("master"):
                topology.get_worker(self.master)
        _check_connected(topology)
        if any(node.prefix_length for node in nodes) or any(link.interfaces for link in links):
            interfaces.check_interfaces(topology)
        if any(switch.datapath_id for switch in switches):
            topology = replace(topology, notes=_check_datapath_ids(topology))
        if self.needs_subnet_tables():
            return add_tables(topology, self.routing, self.tables)
        return topology

    def _build_nodes(
        self, machine: MetalSpec | HostSpec, index: int, link_bps: float, adapter_count: int
    ) -> list[Node]:
        name, subnet = machine.name, f"10.{index // 256}.{index % 256}"
        if not isinstance(machine, HostSpec):
            if adapter_count > MAX_METAL_ADAPTERS:
                raise InputError(
                    f"bare-metal node {name!r} has {adapter_count:,} adapters, above the limit of"
                    f" {MAX_METAL_ADAPTERS}"
                )
            node = Node(name, "metal", f"{subnet}.1", description=machine.description)
            if machine.ip is None:
                return [node]
            with add_error_context(name):
                address = interfaces.parse_address(machine.ip)
            return [replace(node, ip=str(address.ip), prefix_length=address.network.prefixlen)]
        loopback_bps = float(machine.loopback or self.loopback or DEFAULT_LOOPBACK_RATIO * link_bps)
        return [
            Node(name, "host", f"{subnet}.1", None, loopback_bps, machine.description),
            *(
                Node(vm, "vm", f"{subnet}.{vm_index + 2}", name, adapter=vm_index % adapter_count)
                for vm_index, vm in enumerate(machine.list_vm_names())
            ),
        ]

    def _build_links(self, machines: tuple[MachineSpec, ...], switches: set[str]) -> list[Link]:
        cables = [
            CableSpec([machine.name, leaf], machine.rate)
            for machine in machines
            for leaf in machine.switch
        ]
        cables += [CableSpec(link) if isinstance(link, list) else link for link in self.links]
        machine_rates = {machine.name: machine.rate for machine in machines}
        used_ports: dict[str, set[int]] = {name: set() for name in (*switches, *machine_rates)}
        cable_ends = [_reserve_ports(cable, used_ports, switches) for cable in cables]
        next_ports = dict.fromkeys(used_ports, 1)

        def allocate_port(name: str) -> int:
            while next_ports[name] in used_ports[name]:
                next_ports[name] += 1
            used_ports[name].add(next_ports[name])
            return next_ports[name]

        links = []
        for cable, ((a, a_port), (b, b_port)) in zip(cables, cable_ends, strict=True):
            rate = cable.rate or machine_rates.get(a) or machine_rates.get(b) or self.rate
            delay_s = float(self.delay if cable.delay is None else cable.delay)
            a_port = a_port or allocate_port(a)
            b_port = b_port or allocate_port(b)
            loss = cable.loss or 0.0
            link = Link(a, a_port, b, b_port, float(rate), delay_s=delay_s, loss=loss)
            if cable.interfaces:
                with add_error_context(f"link {a} to {b}"):
                    first, second = map(interfaces.normalize_interface, cable.interfaces)
                link = replace(link, interfaces=(first, second))
            links.append(link)
        return links


def _reserve_ports(
    cable: CableSpec, used_ports: dict[str, set[int]], switches: set[str]
) -> list[tuple[str, int | None]]:
    """Validate the ends of `cable`, add its explicit ports to `used_ports`, and return the ends."""
    ends: list[tuple[str, int | None]] = []
    try:
        for end in cable.ends:
            name, has_port, number = end.partition(":")
            if name not in used_ports:
                raise create_choice_error("switch or host", name, used_ports)
            if has_port and not re.fullmatch(r"[1-9][0-9]{0,4}", number):
                raise InputError(
                    f"the port in {format_value(end)} must be a number from 1 to 99999"
                )
            if has_port:
                if int(number) in used_ports[name]:
                    raise InputError(f"port {end} is cabled twice")
                used_ports[name].add(int(number))
            ends.append((name, int(number) if has_port else None))
        if len(ends) != 2:
            raise InputError(f"expected exactly two ends, got {len(ends)}")
        if ends[0][0] not in switches and ends[1][0] not in switches:
            raise InputError("one end must be a switch")
    except InputError as error:
        raise InputError(f"link {format_value(cable.ends)}: {error}") from None
    return ends


def _get_first_port_rates(links: list[Link]) -> dict[str, float]:
    """Return the rate of each node's lowest-numbered port."""
    ends = [(link.a_port, link.a, link.rate_bps) for link in links]
    ends += [(link.b_port, link.b, link.rate_bps) for link in links]
    return {name: rate for _, name, rate in sorted(ends, reverse=True)}


def _check_names(names: list[str]) -> None:
    seen: set[str] = set()
    for name in names:
        if not is_host_name(name):
            raise InputError(
                f"{format_value(name)} cannot be a host name: use up to 63 letters, digits, '.', '_' and"
                " '-', start with a letter or digit, and avoid plain numbers and 'localhost'"
            )
        if name.lower() in seen:
            raise InputError(f"the name {name!r} is used twice (names are case-insensitive)")
        seen.add(name.lower())


def _check_datapath_ids(topology: Topology) -> tuple[str, ...]:
    """Raise if a chosen datapath ID is invalid. Return a note on the IDs that were not chosen."""
    owners: dict[int, str] = {}
    assigned = []
    for name, number in topology.datapath_ids.items():
        if number >= 2**64:
            raise InputError(f"the datapath ID {number:#x} of {name} has more than 64 bits")
        if owners.setdefault(number, name) != name:
            raise InputError(f"{owners[number]} and {name} have the same datapath ID, {number:#x}")
        if not topology.by_name[name].datapath_id:
            assigned.append(f"{name} {number:#x}")
    note = f"Switches without a unique datapath ID get unused ones: {', '.join(assigned)}."
    return (note,) if assigned else ()


def _check_connected(topology: Topology) -> None:
    """Raise unless every two endpoints share a component of switches: endpoints do not forward."""
    switches = topology.list_names("switch")
    for name in switches:
        if name not in topology.levels:
            raise InputError(f"the network is not connected: no path leads to {name!r}")

    def list_adjacent_switches(name: str) -> list[str]:
        return [
            port.peer for port in topology.ports_of[name].values() if topology.levels[port.peer]
        ]

    component_of: dict[str, str] = {}
    for switch in switches:
        if switch not in component_of:
            component = compute_distances([switch], list_adjacent_switches)
            component_of |= dict.fromkeys(component, switch)
    # One endpoint represents all that are attached to the same components.
    representatives = {
        frozenset(component_of[switch] for switch in list_adjacent_switches(name)): name
        for name in reversed(topology.endpoints)
    }
    for first, second in combinations(representatives, 2):
        if first.isdisjoint(second):
            a, b = sorted((representatives[first], representatives[second]))
            raise InputError(f"the network is not connected: no path leads from {a!r} to {b!r}")
