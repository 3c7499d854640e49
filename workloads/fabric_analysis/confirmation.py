"""An experiment that measures a threshold, on the racks whose flows cross the saturating link.

Its topology has only the cables that those flows use, and a bare-metal node for each adapter. It
comes with forwarding tables, since routes computed for a part of a fabric would be other ones.
"""

from typing import Any, NamedTuple

import numpy as np
import yaml
from msgspec import Struct

from topologies.graph import is_host_name
from topologies.infiniband.emulated import Subnet
from topologies.infiniband.writing import MAX_SWITCH_PORTS
from topologies.model import Topology
from topologies.routing.port_tables import get_port_tables
from topologies.sources import load
from topologies.units import Rate
from workloads.fabric_analysis.network.forwarding import Forwarding
from workloads.fabric_analysis.network.paths import trace_paths
from workloads.fabric_analysis.network.patterns import build_shifts, list_shift_distances
from workloads.fabric_analysis.network.ports import PortGraph
from workloads.fabric_analysis.thresholds import Saturation, Threshold
from workloads.memory.state import NONE, Indices

EXPERIMENT_FILE, TABLES_FILE = "confirm.yaml", "analyzed-routes.lfts"
MAX_FLOWS = 512
"""It bounds the emulation's time and size."""

type _Path = list[int]


class Confirmation(Struct, frozen=True):
    """The experiment that measures `threshold`."""

    threshold: Threshold
    racks: list[str]
    flow_count: int
    """If it is below that of `threshold`, each flow stands for several."""
    command: str = ""


def build_confirmation(
    forwarding: Forwarding, saturation: Saturation, rng: np.random.Generator
) -> tuple[Confirmation, dict[str, str]]:
    """Return the experiment for `saturation`, and the text of its files by name."""
    graph, threshold = forwarding.graph, saturation.threshold
    paths, flows_per_node = _select_flows(forwarding, saturation, rng)
    subgraph = _Subgraph(graph, paths)
    keys, files = subgraph.build_keys(), {}
    if tables := subgraph.format_tables(load(keys)):
        keys["tables"], files[TABLES_FILE] = TABLES_FILE, tables
    experiment = {
        "title": f"The {threshold.pattern} threshold of {graph.topology.name}, at {threshold.link}",
        "workload": "saturation",
        "repeats": 1,
        "settings": {
            "predicted": Rate(threshold.load_bps).format_exact(),
            "flows_per_node": flows_per_node,
            "pairs": [subgraph.get_ends(path) for path in paths],
        },
        "topology": keys,
    }
    files[EXPERIMENT_FILE] = yaml.dump(
        experiment, Dumper=yaml.CSafeDumper, sort_keys=False, default_flow_style=None
    )
    racks = [graph.switches[switch] for switch in sorted(_collect_racks(graph, paths))]
    return Confirmation(threshold, racks, len(paths)), files


def _select_flows(
    forwarding: Forwarding, saturation: Saturation, rng: np.random.Generator
) -> tuple[list[_Path], float]:
    """Return the paths to emulate, and the multiple of a flow's rate that is a node's load."""
    graph, port = forwarding.graph, saturation.port
    if saturation.pattern:
        (all_paths,) = trace_paths(forwarding, saturation.pattern)
        paths, flows_per_node = _list_paths_through(all_paths, port), 1
        racks = _collect_racks(graph, paths)
        local = [path for path in _list_paths(all_paths) if _collect_racks(graph, [path]) <= racks]
        if len(local) <= MAX_FLOWS:
            return local, flows_per_node
    else:
        paths, flows_per_node = [], int(graph.destination_counts[port])
        for distance in rng.permutation(list_shift_distances(graph)):
            (all_paths,) = trace_paths(forwarding, build_shifts(graph, np.array([distance]), rng))
            paths += _list_paths_through(all_paths, port)
            if len(paths) >= MAX_FLOWS:
                break
    paths = [paths[index] for index in sorted(rng.permutation(len(paths))[:MAX_FLOWS])]
    return paths, flows_per_node * len(paths) / saturation.threshold.flow_count


def _list_paths(paths: Indices) -> list[_Path]:
    return [path[path != NONE].tolist() for path in paths if path[0] != NONE]


def _list_paths_through(paths: Indices, port: int) -> list[_Path]:
    return _list_paths(paths[(paths == port).any(axis=1)])


def _collect_racks(graph: PortGraph, paths: list[_Path]) -> set[int]:
    """Return the switches at which `paths` start and end."""
    return {int(graph.senders[path[hop]]) for path in paths for hop in (1, -1)}


class _End(NamedTuple):
    """A port of the subgraph."""

    node: str
    number: int


class _Subgraph:
    """The cables of `graph` that `paths` use."""

    def __init__(self, graph: PortGraph, paths: list[_Path]) -> None:
        self._graph, self._paths = graph, paths
        used_ports = np.concatenate(paths)
        self._ends: dict[int, _End] = {}
        names = {name.lower() for name in graph.topology.by_name}
        numbers: dict[str, list[int]] = {}
        for index in np.union1d(used_ports, graph.reverse_ports[used_ports]).tolist():
            name, number = graph.ports[index][:2]
            if graph.senders[index] != NONE:
                used_numbers = numbers.setdefault(name, [])
                if max(graph.topology.ports_of[name]) > MAX_SWITCH_PORTS:  # tables end there
                    number = len(used_numbers) + 1
                used_numbers.append(number)
            elif len(graph.topology.adapters_of[name]) > 1:
                name = f"{name}-port{number}"
                if name.lower() in names or not is_host_name(name):
                    name = f"adapter-{index}"
            self._ends[index] = _End(name, number)
        self._switches = list(numbers)

    def get_ends(self, path: _Path) -> list[str]:
        """Return the nodes at which `path` starts and ends."""
        return [self._ends[path[0]].node, self._ends[self._graph.reverse_ports[path[-1]]].node]

    def build_keys(self) -> dict[str, Any]:
        """Return the keys of the explicit graph."""
        graph, ends = self._graph, self._ends
        return {
            "name": graph.topology.name,
            "mtu": graph.topology.mtu,
            "switches": self._switches,
            "metal": [{"name": ends[port].node} for port in ends if graph.senders[port] == NONE],
            "links": [
                {
                    "ends": [
                        "{}:{}".format(*ends[end]) for end in (port, graph.reverse_ports[port])
                    ],
                    "rate": Rate(graph.rates_bps[port]).format_exact(),
                }
                for port in ends
                if port < graph.reverse_ports[port]
            ],
        }

    def format_tables(self, topology: Topology) -> str | None:
        """Return the tables of the subgraph `topology` with the paths, as OpenSM dumps them.

        Return None if its static routes are those paths. The other entries stay static. They lead
        nearer to their destination or onto a path, so they cannot form a loop.
        """
        tables = get_port_tables(topology)
        columns = {node: column for column, (node, _) in enumerate(tables.adapters)}
        rows = {switch: list(row) for switch, row in tables.egress_ports.items()}
        for path in self._paths:
            column = columns[self.get_ends(path)[1]]
            for switch, number in map(self._ends.__getitem__, path[1:]):
                rows[switch][column] = number
        if all(rows[switch] == list(row) for switch, row in tables.egress_ports.items()):
            return None
        subnet, lines = Subnet(topology), []
        devices = {port.node: guid for (guid, _), port in subnet.ports.items()}
        lids = [subnet.inventory.cables_of[devices[node]][0][0].lid for node in columns]
        for switch, row in rows.items():
            device = subnet.inventory.by_guid[devices[switch]]
            lines.append(
                f"Unicast lids [0-{max(lids)}] of switch Lid {device.lid} guid {device.guid:#018x}"
                f" ('{switch}'):"
            )
            lines += [f"{lid:#06x} {number:03}" for lid, number in zip(lids, row, strict=True)]
        return "\n".join(lines) + "\n"
