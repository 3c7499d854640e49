"""Slurm's `topology.conf`, for its tree plug-in."""

import re
from collections import defaultdict

from topologies.errors import InputError
from topologies.model import Topology
from topologies.parsing.host_lists import compress_host_list
from topologies.units import format_count

_GENERATED_NAME = re.compile(r".+-[0-9a-f]{16}")
"""The importer appends the GUID to the name of a machine without a unique host name."""


def find_unnamed_machines(topology: Topology) -> list[str]:
    """Return the endpoints of `topology` that have a generated name."""
    return [name for name in topology.endpoints if _GENERATED_NAME.fullmatch(name)]


def describe_omissions(topology: Topology) -> list[str]:
    """Return lines that list the machines of `topology` that `format_topology_conf` omits, if any."""
    if not (unnamed := find_unnamed_machines(topology)):
        return []
    return [
        f"Omitted {format_count(len(unnamed), 'machine')} without a unique host name:",
        *(f"  {name} on {topology.rack_of(name)}" for name in unnamed),
    ]


def format_topology_conf(topology: Topology) -> str:
    """Return the `topology.conf` for `topology`.

    A Slurm switch lists nodes or switches, never both, and a job spans only what one switch covers.
    """
    lines = [f"# {line}" for line in describe_omissions(topology)]
    children, leaves_below = _build_hierarchy(topology)
    levels = topology.levels

    racks_below: dict[str, set[str]] = {}
    # The nodes of a spine get a leaf switch of their own. It is listed under every spine above the
    # same leaves, because Slurm treats those as alternatives and one must cover the whole group.
    virtual_leaves: dict[tuple[int, frozenset[str]], list[str]] = defaultdict(list)
    for rack, workers in _group_workers_by_rack(topology).items():
        name = rack
        if levels[rack] > 1:
            name = _make_unique_name(topology, f"{rack}-nodes")
            virtual_leaves[levels[rack], leaves_below[rack]].append(name)
        lines.append(f"SwitchName={name} Nodes={compress_host_list(workers)}")
        racks_below[name] = {name}

    rack_count, roots = len(racks_below), dict.fromkeys(racks_below)
    for switch, peers in children.items():
        members = [peer for peer in peers if peer in racks_below]
        members += virtual_leaves[levels[switch], leaves_below[switch]]
        if members:
            lines.append(f"SwitchName={switch} Switches={compress_host_list(members)}")
            racks_below[switch] = set().union(*(racks_below[member] for member in members))
            roots[switch] = None
            for member in members:
                roots.pop(member, None)
    if all(len(racks) < rack_count for racks in racks_below.values()):
        root = _make_unique_name(topology, "fabric")
        lines.append("# No switch is above all racks, so this virtual switch joins them.")
        lines.append(f"SwitchName={root} Switches={compress_host_list(roots)}")
    return "\n".join(lines) + "\n"


def _group_workers_by_rack(topology: Topology) -> dict[str, list[str]]:
    """Omit unnamed machines, and racks that have no workers without them."""
    unnamed = set(find_unnamed_machines(topology))
    workers: dict[str, list[str]] = defaultdict(list)
    for rack, machines in topology.racks.items():
        for machine in machines:
            if machine not in unnamed and topology.workers_on[machine]:
                workers[rack] += topology.workers_on[machine]
    if not workers:
        raise InputError(
            "cannot export for Slurm: no machine has a host name. Set each adapter's node"
            " description to `HOSTNAME DEVICE`, as rdma-ndd does, and take the dump again"
        )
    return workers


def _build_hierarchy(topology: Topology) -> tuple[dict[str, list[str]], dict[str, frozenset[str]]]:
    """Return each switch's child switches, lowest level first, and the leaves below each switch."""
    levels = topology.levels
    children: dict[str, list[str]] = {}
    leaves_below: dict[str, frozenset[str]] = {}
    for switch in sorted(topology.list_names("switch"), key=levels.__getitem__):
        peers = dict.fromkeys(port.peer for port in topology.ports_of[switch].values())
        children[switch] = [peer for peer in peers if 0 < levels[peer] < levels[switch]]
        leaves = [leaf for child in children[switch] for leaf in leaves_below[child]]
        leaves_below[switch] = frozenset(leaves or [switch])
    return children, leaves_below


def _make_unique_name(topology: Topology, name: str) -> str:
    while name in topology.by_name:
        name += "-top"
    return name
