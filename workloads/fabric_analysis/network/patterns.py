"""Traffic patterns in which each adapter sends one flow and receives one, within its plane."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workloads.fabric_analysis.network.ports import PortGraph
from workloads.memory.state import Indices

MAX_BATCH_FLOWS = 2**15
"""It bounds the memory of the paths."""


class Patterns(NamedTuple):
    """Adapters by pattern and flow. An adapter that is its own destination is idle."""

    sources: Indices
    destinations: Indices
    flow_hashes: NDArray[np.uint64]
    """They select the paths under ECMP."""

    def select(self, rows: slice) -> Patterns:
        """Return the patterns in `rows`."""
        return Patterns(self.sources[rows], self.destinations[rows], self.flow_hashes[rows])

    def select_flows(self, flat_indices: Indices) -> Patterns:
        """Return one pattern of the flows at `flat_indices`, which count through all patterns."""
        index = np.divmod(flat_indices[np.newaxis], self.sources.shape[1])
        return Patterns(self.sources[index], self.destinations[index], self.flow_hashes[index])

    def iterate_batches(self) -> Iterator[Patterns]:
        """Yield all patterns, about `MAX_BATCH_FLOWS` flows at a time."""
        pattern_count, flow_count = self.sources.shape
        batch_size = max(1, MAX_BATCH_FLOWS // flow_count)
        for start in range(0, pattern_count, batch_size):
            yield self.select(slice(start, start + batch_size))


def list_adapters(graph: PortGraph) -> Indices:
    """Return all adapters of `graph`, switch by switch."""
    _, first_adapters, groups = np.unique(graph.adapter_switches, True, True)
    return np.argsort(first_adapters[groups], kind="stable").astype(np.int32)


def draw_pairings(
    graph: PortGraph, adapters: Indices, count: int, rng: np.random.Generator
) -> Patterns:
    """Draw `count` random pairings of `adapters`, with traffic both ways. An odd one is idle."""
    partners = np.tile(np.arange(len(adapters)), (count, 1))
    for plane in graph.group_by_plane(adapters):
        order = rng.permuted(np.tile(plane, (count, 1)), axis=1)[:, : len(plane) // 2 * 2]
        np.put_along_axis(partners, order, order[:, ::-1], axis=1)
    return _build_patterns(adapters, partners, rng)


def draw_permutations(graph: PortGraph, count: int, rng: np.random.Generator) -> Patterns:
    """Draw `count` permutations as the `traffic` workload does: each is a ring in random order."""
    adapters = list_adapters(graph)
    successors = np.empty((count, len(adapters)), int)
    for plane in graph.group_by_plane(adapters):
        order = rng.permuted(np.tile(plane, (count, 1)), axis=1)
        np.put_along_axis(successors, order, np.roll(order, -1, axis=1), axis=1)
    return _build_patterns(adapters, successors, rng)


def list_shift_distances(graph: PortGraph) -> NDArray[np.int64]:
    """Return the distances of all shifts. Together those shifts are the all-to-all pattern."""
    return np.arange(1, np.bincount(graph.adapter_planes).max())


def build_shifts(
    graph: PortGraph, distances: NDArray[np.int64], rng: np.random.Generator
) -> Patterns:
    """For each of `distances`, send from adapter i of `list_adapters` to adapter i + distance."""
    adapters = list_adapters(graph)
    targets = np.empty((len(distances), len(adapters)), int)
    for plane in graph.group_by_plane(adapters):
        offsets = np.where(distances < len(plane), distances, 0)[:, np.newaxis]
        targets[:, plane] = plane[(np.arange(len(plane)) + offsets) % len(plane)]
    return _build_patterns(adapters, targets, rng)


def _build_patterns(
    adapters: Indices, positions: NDArray[np.int64], rng: np.random.Generator
) -> Patterns:
    """Return the patterns in which `adapters` send to those at `positions`."""
    flow_hashes = rng.integers(2**64, size=positions.shape, dtype=np.uint64)
    return Patterns(np.broadcast_to(adapters, positions.shape), adapters[positions], flow_hashes)
