"""Static routing: one shortest path to each adapter, as InfiniBand subnet managers select.

Among equal-cost ports a switch selects the one with the fewest endpoint pairs relative to its rate.
A switch counts only the pairs that traverse it; otherwise all levels of a fat-tree would make
correlated choices and leave most core switches idle.
"""

import math
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, MutableSequence, Sequence
from functools import cache
from itertools import accumulate, chain
from typing import Any

lazy import numba

from topologies.model import Port, Topology
from topologies.routing.tables import NO_ROUTE, get_subnet

MIN_COMPILED_ENTRIES = 1_500_000
"""From this many table entries on, importing numba takes less time than it saves."""


def compute_static_rows(
    topology: Topology, destinations: list[list[Port]], is_complete: bool
) -> list[array[int]]:
    """Return each switch's egress ports to `destinations`, whose order affects the routes.

    A destination is the nearest of its adapters. If no traffic to it reaches a switch, that has
    `NO_ROUTE`, or with `is_complete` takes its equal-cost ports in turn. Only `is_complete` may
    import numba, which the supervisor must not.
    """
    rows = {name: row for row, name in enumerate(topology.list_names("switch"))}
    ports = [[port for port in topology.ports_of[name].values() if port.up] for name in rows]
    flat_ports = list(chain(*ports))
    indexes = {(port.node, port.number): index for index, port in enumerate(flat_ports)}
    last_hops = [
        [indexes[port.peer, port.peer_number] for port in adapters if port.up]
        for adapters in destinations
    ]
    column_count = len(destinations)
    entries = array("i", [NO_ROUTE]) * (len(rows) * column_count)
    is_compiled = is_complete and (len(entries) >= MIN_COMPILED_ENTRIES or "numba" in sys.modules)
    (_compile_router() if is_compiled else _route_destinations)(
        entries,
        array("i", accumulate(map(len, ports), initial=0)),
        array("i", [rows[port.node] for port in flat_ports]),
        array("i", [port.number for port in flat_ports]),
        array("i", [rows.get(port.peer, len(rows)) for port in flat_ports]),
        array("d", [port.rate_bps for port in flat_ports]),
        array("i", accumulate(map(len, last_hops), initial=0)),
        array("i", chain(*last_hops)),
        is_complete,
    )
    return [entries[row * column_count : (row + 1) * column_count] for row in rows.values()]


@cache
def _compile_router() -> Callable[..., Any]:
    try:
        return numba.njit(_route_destinations, cache=True)
    except RuntimeError:  # numba has found no writable directory for its cache
        return numba.njit(_route_destinations)


def _route_destinations(
    entries: MutableSequence[int],
    offsets: Sequence[int],
    owners: Sequence[int],
    numbers: Sequence[int],
    peers: Sequence[int],
    rates_bps: Sequence[float],
    last_hop_offsets: Sequence[int],
    last_hops: Sequence[int],
    is_complete: bool,
) -> None:
    """Fill `entries`, row by row. It calls only its inner functions, so that numba can compile it.

    The ports of a switch have the indexes from `offsets[row]` to `offsets[row + 1]`. The peer of a
    port to an adapter is the row after the last.
    """
    switch_count, column_count = len(offsets) - 1, len(last_hop_offsets) - 1
    source_counts, loads = [0] * (switch_count + 1), [0] * len(peers)
    for port in range(len(peers)):
        if peers[port] == switch_count:
            source_counts[owners[port]] += 1
    rotations = [0] * switch_count
    # The ports of each switch that are on shortest paths, from `offsets[row]` to `hop_ends[row]`.
    hops, hop_ends = [0] * len(peers), [0] * switch_count

    def find_hops(leaves: list[int]) -> list[int]:
        """Set `hops` for paths to `leaves`. Return the switches that have one, farthest first."""
        distances, queue = [switch_count + 1] * switch_count, leaves[:0]
        for leaf in leaves:
            if distances[leaf]:
                distances[leaf] = 0
                queue.append(leaf)
        index = 0
        while index < len(queue):
            row = queue[index]
            index += 1
            distance, end = distances[row], offsets[row]
            for port in range(offsets[row], offsets[row + 1]):
                peer = peers[port]
                if peer == switch_count:
                    continue
                if distances[peer] < distance:
                    hops[end] = port
                    end += 1
                elif distances[peer] > distance + 1:
                    distances[peer] = distance + 1
                    queue.append(peer)
            hop_ends[row] = end
        return queue[::-1]

    def select_hop(row: int, pair_count: int) -> int:
        start, end = offsets[row], hop_ends[row]
        selected, min_cost = hops[start], math.inf
        if not pair_count:
            rotations[row] += 1
            selected = hops[start + rotations[row] % (end - start)]
        elif end - start > 1:
            for index in range(start, end):
                port = hops[index]
                cost = (loads[port] + pair_count) / rates_bps[port]
                if cost < min_cost:
                    selected, min_cost = port, cost
            loads[selected] += pair_count
        return selected

    previous_leaves, order = rotations[:0], rotations[:0]  # empty, with a type for numba
    for column in range(column_count):
        indexes = range(last_hop_offsets[column], last_hop_offsets[column + 1])
        ports = [last_hops[index] for index in indexes]
        leaves = [owners[port] + 0 for port in ports]  # the sum has numba's default integer type
        if leaves != previous_leaves:  # consecutive destinations often share one search
            previous_leaves, order = leaves, find_hops(leaves)
        for leaf in leaves:
            hop_ends[leaf] = offsets[leaf]
        for port in ports:
            hops[hop_ends[owners[port]]] = port
            hop_ends[owners[port]] += 1
        pair_counts = source_counts.copy()
        for row in order:
            if pair_counts[row] or is_complete:
                port = select_hop(row, pair_counts[row])
                entries[row * column_count + column] = numbers[port]
                pair_counts[peers[port]] += pair_counts[row]


def order_adapters(topology: Topology) -> list[Port]:
    """Return the adapters of `topology` in the order in which they are routed."""
    if not topology.multi_adapter_endpoints:
        return list(chain(*topology.adapters_of.values()))
    # The adapters of one leaf are consecutive, so they get different uplinks. Those that start
    # without a VM are last: they would skew the balance. No migration changes this order.
    vm_counts = Counter(get_subnet(node.ip) for node in topology.nodes if node.host)
    adapters_by_leaf: dict[str, list[Port]] = defaultdict(list)
    spare_adapters_by_leaf: dict[str, list[Port]] = defaultdict(list)
    for name, adapters in topology.adapters_of.items():
        used_count = vm_counts[get_subnet(topology.by_name[name].ip)] or len(adapters)
        for index, port in enumerate(adapters):
            groups = adapters_by_leaf if index < used_count else spare_adapters_by_leaf
            groups[port.peer].append(port)
    return list(chain(*adapters_by_leaf.values(), *spare_adapters_by_leaf.values()))
