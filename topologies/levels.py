"""Infer each switch's level in the hierarchy from the cabling.

An attached host does not make a switch a leaf: spines and core switches often have management or
storage hosts. A switch is *above* two others if it is the midpoint of a shortest path between them.
A switch with hosts is a leaf unless it is above two leaves.

Sets of switches with hosts are bit masks, so that all distances take a few passes over the links.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from itertools import groupby
from operator import or_

lazy from topologies.routing.search import compute_distances

MAX_HEIGHT = 8
"""Hops above the leaves up to which a switch with hosts is recognized. It bounds the run time."""

type Adjacency = Mapping[str, set[str]]


def compute_switch_levels(neighbors: Adjacency, host_counts: Mapping[str, int]) -> dict[str, int]:
    """Return 1 for each leaf, and 1 + the hops to the nearest leaf for other reachable switches.

    `neighbors` has the links between switches. `host_counts` has only the switches with hosts.
    """
    levels = _assign_levels(neighbors, _find_leaves(neighbors, host_counts))
    if _is_direct_network(neighbors, host_counts, levels):
        return _assign_levels(neighbors, host_counts)
    return levels


def _is_direct_network(
    neighbors: Adjacency, host_counts: Mapping[str, int], levels: Mapping[str, int]
) -> bool:
    """Detect a chain, mesh or torus, in which every switch with hosts is a leaf.

    It has links within a level, and its upper switches have over half the hosts of a leaf on average.
    """
    leaf_host_counts = [host_counts[name] for name, level in levels.items() if level == 1]
    upper_host_counts = [host_counts.get(name, 0) for name, level in levels.items() if level > 1]
    if (
        not upper_host_counts
        or _compute_mean(upper_host_counts) <= _compute_mean(leaf_host_counts) / 2
    ):
        return False
    return any(levels[name] == levels[peer] for name in levels for peer in neighbors[name])


def _assign_levels(neighbors: Adjacency, leaves: Iterable[str]) -> dict[str, int]:
    distances = compute_distances(leaves, neighbors.__getitem__)
    return {name: distance + 1 for name, distance in distances.items()}


def _find_leaves(neighbors: Adjacency, host_counts: Mapping[str, int]) -> list[str]:
    candidates = list(host_counts)
    bits = {name: 1 << index for index, name in enumerate(candidates)}
    masks_by_distance = _compute_reachability(neighbors, bits)

    def iterate_switches(mask: int) -> Iterator[str]:
        while mask:
            name = candidates[mask.bit_length() - 1]
            mask ^= bits[name]
            yield name

    def find_below(switch: str, mask: int) -> Iterator[str]:
        """Yield each switch of `mask` such that `switch` is above it and another of `mask`."""
        for height in range(1, len(masks_by_distance) // 2 + 1):
            equidistant = (
                mask & masks_by_distance[height][switch] & ~masks_by_distance[height - 1][switch]
            )
            nearby_masks = masks_by_distance[2 * height - 1]
            below = [
                name for name in iterate_switches(equidistant) if equidistant & ~nearby_masks[name]
            ]
            if below and (height == 1 or not is_daisy_chain_head(switch, below)):
                yield from below

    def is_daisy_chain_head(switch: str, below: list[str]) -> bool:
        """Detect a leaf that is the midpoint between other leaves and the end of its daisy chain."""
        is_populated = (
            host_counts[switch] > _compute_mean([host_counts[name] for name in below]) / 2
        )
        return is_populated and any(peer in host_counts for peer in neighbors[switch])

    # A leaf is also the midpoint between two spines with hosts, so the switches above the fewest
    # hosts are classified first. Ties are classified together, so that order has no effect.
    all_mask, leaf_mask = sum(bits.values()), 0
    hosts_below = {
        switch: sum(host_counts[name] for name in find_below(switch, all_mask))
        for switch in candidates
    }
    for _, tied_switches in groupby(
        sorted(candidates, key=hosts_below.__getitem__), hosts_below.get
    ):
        leaf_mask |= sum(
            bits[switch] for switch in tied_switches if not any(find_below(switch, leaf_mask))
        )
    return list(iterate_switches(leaf_mask))


def _compute_reachability(neighbors: Adjacency, bits: Mapping[str, int]) -> list[dict[str, int]]:
    """Return, for each hop count from 0, the mask of `bits` within that distance of each switch.

    The list stops before the first hop count at which all switches of `bits` reach each other.
    """
    all_mask = sum(bits.values())
    masks_by_distance = [{name: bits.get(name, 0) for name in neighbors}]
    while len(masks_by_distance) < 2 * MAX_HEIGHT:
        previous = masks_by_distance[-1]
        masks = {
            name: reduce(or_, map(previous.__getitem__, peers), previous[name])
            for name, peers in neighbors.items()
        }
        if masks == previous or all(masks[name] == all_mask for name in bits):
            break
        masks_by_distance.append(masks)
    return masks_by_distance


def _compute_mean(values: list[int]) -> float:
    """Importing `statistics` would slow down `up` and `status`."""
    return sum(values) / len(values)
