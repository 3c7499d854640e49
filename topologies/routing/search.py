"""Breadth-first search on any graph."""

from collections.abc import Callable, Iterable


def compute_distances[N](
    sources: Iterable[N], get_neighbors: Callable[[N], Iterable[N]]
) -> dict[N, int]:
    """Return the hop count from the nearest of `sources` to each reachable node.

    The keys are in order of discovery. `get_neighbors` returns the nodes one hop from a node.
    """
    distances = dict.fromkeys(sources, 0)
    queue = list(distances)
    for node in queue:
        for neighbor in get_neighbors(node):
            if neighbor not in distances:
                distances[neighbor] = distances[node] + 1
                queue.append(neighbor)
    return distances
