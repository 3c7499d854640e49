"""Changes to a running network, from the `link` and `migrate` commands and from timed events."""

from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import force_setattr, replace

from topologies.errors import InputError
from topologies.graph import LossProbability
from topologies.model import Node, Topology
from topologies.parsing.host_lists import compress_host_list, expand_host_list
from topologies.parsing.spec import Spec
from topologies.units import Duration, Rate

NamePair = Annotated[list[str], Meta(min_length=2, max_length=2)]


class TopologyChange(Spec, frozen=True, kw_only=True):
    """A change to the links between two nodes or to a whole node, or the migration of a VM.

    Each name, but for a VM's new host, may be a host list.
    """

    link: NamePair | None = None
    """The two ends. All cables between them change, unless `NODE:PORT` selects one.

    A VM and its host select the VM's virtual function, which has only a `state`.
    """
    node: list[str] | None = None
    """Switches, machines or VMs, of which all links get `state`."""
    state: Literal["down", "up"] | None = None
    rate: Rate | None = None
    delay: Duration | None = None
    loss: LossProbability | None = None
    migrate: NamePair | None = None
    """A VM and its new host."""

    def __post_init__(self) -> None:
        keys = [key for key in TopologyChange.__struct_fields__ if getattr(self, key) is not None]
        changes_link = self.link and self._get_link_changes() and not {"node", "migrate"} & {*keys}
        if not changes_link and keys not in (["node", "state"], ["migrate"]):
            raise InputError(
                "a change needs either `link` with `state`, `rate`, `delay` or `loss`, or `node`"
                f" with `state`, or `migrate` alone; got {', '.join(keys) or 'none of them'}"
            )
        # The ranges are expanded here, because the supervisor cannot import their library.
        host_lists = [",".join(expand_host_list(text)) for text in getattr(self, keys[0])]
        if not (host_lists and all(host_lists)):
            raise InputError(f"`{keys[0]}` has an empty name")
        force_setattr(self, keys[0], host_lists)

    def apply_to(self, topology: Topology) -> Topology:
        """Return a copy of `topology` with this change applied."""
        if self.node:
            return _set_node_states(topology, expand_host_list(self.node), self.state == "up")
        if self.link:
            for a, b in _list_cabled_pairs(topology, *map(expand_host_list, self.link)):
                topology = self._apply_to_link(topology, a, b)
            return topology
        assert self.migrate
        for vm in expand_host_list(self.migrate[0]):
            topology = topology.with_vm_on(vm, self.migrate[1])
        return topology

    def describe(self) -> str:
        """Return a label such as `spine1 down`, which differs between different changes."""
        if self.node:
            return f"{compress_host_list(expand_host_list(self.node))} {self.state}"
        a, b = (
            compress_host_list(expand_host_list(end)) for end in self.link or self.migrate or ()
        )
        if self.migrate:
            return f"{a} migrates to {b}"
        values = [
            self.state,
            self.rate and f"rate {self.rate.format_exact()}",
            self.delay is not None and f"delay {self.delay.format_exact()}",
            self.loss is not None and f"loss {self.loss}",
        ]
        return " ".join(
            [f"link {a} to {b}", *(value for value in values if isinstance(value, str))]
        )

    def _apply_to_link(self, topology: Topology, a: str, b: str) -> Topology:
        if vms := [name for name in (a, b) if _is_vm(topology, name)]:
            return self._apply_to_vm(topology, vms[0], [a, b])
        if self.state == "up":
            topology = _mark_nodes(topology, {_strip_port(a), _strip_port(b)}, is_up=True)
        return topology.with_link(a, b, **self._get_link_changes())

    def _apply_to_vm(self, topology: Topology, vm: str, ends: list[str]) -> Topology:
        host = topology.host_of(vm)
        if set(ends) != {vm, host}:
            raise InputError(
                f"{vm} is a VM, and its only link is to its host: expected {vm} and {host},"
                f" got {' and '.join(ends)}"
            )
        if self._get_link_changes().keys() != {"up"}:
            raise InputError(
                f"the link of the VM {vm} can only be set down or up: change the rate, delay or"
                f" loss between its host, {host}, and {topology.get_host_link(vm).peer}"
            )
        return _mark_nodes(topology, {vm}, self.state == "up")

    def _get_link_changes(self) -> dict[str, object]:
        """Return the new value of each `Link` field that changes."""
        values = {"rate_bps": self.rate, "delay_s": self.delay, "loss": self.loss}
        changes: dict[str, object] = {
            field: float(value) for field, value in values.items() if value is not None
        }
        if self.state:
            changes["up"] = self.state == "up"
        return changes


def _set_node_states(topology: Topology, names: list[str], is_up: bool) -> Topology:
    """Set the nodes `names` and their links up or down. A link to a node that is down stays down."""
    selected = {topology.node(name).name for name in names}
    topology = _mark_nodes(topology, selected, is_up)
    down_nodes = {node.name for node in topology.nodes if node.is_down}
    return topology.with_links(
        lambda link: replace(link, up=not link.ends & down_nodes) if link.ends & selected else link
    )


def _mark_nodes(topology: Topology, names: set[str], is_up: bool) -> Topology:
    def mark_node(node: Node) -> Node:
        if node.name not in names:
            return node
        return replace(node, connected=is_up) if node.host else replace(node, is_down=not is_up)

    return topology.with_nodes(mark_node)


def _list_cabled_pairs(
    topology: Topology, a_ends: list[str], b_ends: list[str]
) -> list[tuple[str, str]]:
    """Return the pairs of `a_ends` and `b_ends` that a link joins, or else the first pair.

    Applying a change to that one raises the error that explains it.
    """
    b_ends_by_node: dict[str, list[str]] = {}
    for end in b_ends:
        b_ends_by_node.setdefault(topology.node(_strip_port(end)).name, []).append(end)
    pairs = [
        (a, b)
        for a in a_ends
        for peer in _list_peers(topology, topology.node(_strip_port(a)))
        for b in b_ends_by_node.get(peer, ())
    ]
    return pairs or [(a_ends[0], b_ends[0])]


def _list_peers(topology: Topology, node: Node) -> list[str]:
    if node.host:
        return [node.host]
    peers = dict.fromkeys(port.peer for port in topology.ports_of[node.name].values())
    return [*peers, *topology.workers_on.get(node.name, ())]


def _strip_port(end: str) -> str:
    return end.partition(":")[0]


def _is_vm(topology: Topology, name: str) -> bool:
    return name in topology.by_name and topology.by_name[name].kind == "vm"
