"""Matching of maps to allocated containers by locality."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache

from workloads.hadoop.locations import LocationMap
from workloads.hadoop.policies import Policy

ANY_NODE = None
"""The locality group of the last level, which contains every node."""


class TaskBacklog:
    """Pending tasks, indexed by every locality group of their preferred nodes."""

    def __init__(
        self, preferred_nodes: Mapping[int, Sequence[str]], policy: Policy, locations: LocationMap
    ) -> None:
        self.pending = set(preferred_nodes)
        self._get_groups = cache(lambda node: (*policy.neighbourhoods(node, locations), ANY_NODE))
        self.level_count = len(self._get_groups(next(iter(locations))))
        self._queues_by_level: list[dict[Hashable, deque[int]]] = [
            defaultdict(deque) for _ in range(self.level_count)
        ]
        *local_levels, last_level = self._queues_by_level
        for task, nodes in preferred_nodes.items():
            last_level[ANY_NODE].append(task)
            for node in nodes:
                for queues, group in zip(local_levels, self._get_groups(node), strict=False):
                    queues[group].append(task)

    def match_level(
        self, level: int, nodes: list[str], free_containers: dict[str, int]
    ) -> list[tuple[int, str]]:
        """Match tasks to `nodes` round-robin at locality `level`, and return (task, node) pairs.

        Each match decrements the node's count in `free_containers`.
        """
        matches = []
        node_queue = deque(nodes)
        while node_queue and self.pending:
            node = node_queue.popleft()
            if not free_containers[node]:
                continue
            task = self._pop_task(level, node)
            if task is not None:
                free_containers[node] -= 1
                matches.append((task, node))
                node_queue.append(node)
        return matches

    def match_all_levels(self, free_containers: dict[str, int]) -> Iterator[tuple[int, str]]:
        """Yield (task, node) pairs for `free_containers`, from the nearest level to the farthest."""
        for level in range(self.level_count):
            yield from self.match_level(level, list(free_containers), free_containers)

    def _pop_task(self, level: int, node: str) -> int | None:
        queue = self._queues_by_level[level].get(self._get_groups(node)[level])
        while queue:
            task = queue.popleft()
            if task in self.pending:
                self.pending.remove(task)
                return task
        return None
