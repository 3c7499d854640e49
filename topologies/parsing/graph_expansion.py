"""Expand the host lists in an explicit graph."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice, product

from msgspec.structs import replace

from topologies.errors import InputError
from topologies.graph import (
    MAX_LINKS,
    MAX_NODES,
    CableSpec,
    Graph,
    HostSpec,
    MachineSpec,
    SwitchSpec,
    check_size,
)
from topologies.parsing.host_lists import expand_host_list


def expand_graph(graph: Graph) -> Graph:
    """Return `graph` with a node for each name in a host list, and a link for each pair of ends."""
    node_count = link_count = 0

    def expand_machine[T: MachineSpec](machine: T) -> Iterator[T]:
        """Check the size after each machine, since its VMs and switches can be host lists too."""
        nonlocal node_count, link_count
        for item in _expand_machine(machine):
            node_count += 1 + (item.count_vms() if isinstance(item, HostSpec) else 0)
            link_count += len(item.switch)
            check_size(node_count, link_count, is_lower_bound=True)
            yield item

    return replace(
        graph,
        switches=_expand_items(graph.switches, _expand_switch, "switches", MAX_NODES),
        hosts=_expand_items(graph.hosts, expand_machine, "hosts", MAX_NODES),
        metal=_expand_items(graph.metal, expand_machine, "metal", MAX_NODES),
        links=_expand_items(graph.links, _expand_link, "links", MAX_LINKS),
    )


def _expand_items[T](
    items: tuple[T, ...], expand_item: Callable[[T], Iterable[T]], key: str, limit: int
) -> tuple[T, ...]:
    expanded = tuple(islice((new for item in items for new in expand_item(item)), limit + 1))
    if len(expanded) > limit:
        raise InputError(f"`{key}` has too many items; the limit is {limit:,}")
    return expanded


def _expand_name(text: str) -> list[str]:
    """Return the names in `text`. Without a range it is one name, which the graph validates."""
    return expand_host_list(text) if "[" in text else [text]


def _expand_names(texts: list[str]) -> list[str]:
    return expand_host_list(texts) if any("[" in text for text in texts) else texts


def _expand_switch(switch: str | SwitchSpec) -> Iterable[str | SwitchSpec]:
    if isinstance(switch, str):
        return _expand_name(switch)
    return (replace(switch, name=name) for name in _expand_name(switch.name))


def _expand_machine[T: MachineSpec](machine: T) -> Iterator[T]:
    changes = {"switch": _expand_names(machine.switch)}
    if isinstance(machine, HostSpec) and isinstance(machine.vms, list):
        changes["vms"] = _expand_names(machine.vms)
    return (replace(machine, name=name, **changes) for name in _expand_name(machine.name))


def _expand_link(link: list[str] | CableSpec) -> Iterable[list[str] | CableSpec]:
    if isinstance(link, list):
        return map(list, product(*map(_expand_name, link))) if len(link) == 2 else [link]
    return (replace(link, ends=list(ends)) for ends in product(*map(_expand_name, link.ends)))
