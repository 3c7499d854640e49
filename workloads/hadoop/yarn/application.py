"""One job's ApplicationMaster, which requests containers and assigns its tasks to them."""

import asyncio
import math
from collections import Counter
from collections.abc import Sequence
from random import Random
from typing import Literal, NamedTuple

from workloads.hadoop.deployment import Config
from workloads.hadoop.locations import LocationMap
from workloads.hadoop.policies import Policies
from workloads.hadoop.yarn.delay_scheduling import AllocationType, MapRequests
from workloads.hadoop.yarn.matching import TaskBacklog

MAX_REDUCER_RAMP_UP = 0.5
"""The fraction of all containers that reducers may hold although maps could use them."""


class ContainerGrant(NamedTuple):
    """A container on `node` for one task."""

    kind: Literal["map", "reduce"]
    task_index: int
    node: str


class Application:
    """A job with a map for each entry of `preferred_nodes`, on the NodeManagers `nodes`."""

    def __init__(
        self,
        preferred_nodes: Sequence[Sequence[str]],
        reducer_count: int,
        nodes: Sequence[str],
        policies: Policies,
        locations: LocationMap,
        config: Config,
        rng: Random,
    ) -> None:
        self.grants: asyncio.Queue[ContainerGrant] = asyncio.Queue()
        self.offer_order = list(
            dict.fromkeys([*policies.allocation.offer_order(nodes, locations, rng), *nodes])
        )
        """Nodes that the policy omits come last."""
        self.slow_start_map_count = math.ceil(config.slow_start * len(preferred_nodes))
        self.completed_map_count = 0
        self.scheduled_reducer_count = 0
        """The number of reducers that are granted, requested, or due in the next request."""
        self.delay_s = 0.0
        """The total time from a declined offer to the next container for a map."""
        self._map_count = len(preferred_nodes)
        self._reducer_count = reducer_count
        self._requested_reducer_count = 0
        self._reducer_nodes: list[str] = []
        self._granted_reducer_count = 0
        self._maps = TaskBacklog(dict(enumerate(preferred_nodes)), policies.assignment, locations)
        self._map_requests = MapRequests(
            preferred_nodes, policies.allocation, locations, config, len(nodes)
        )
        self._map_containers: Counter[str] = Counter()
        self._declining_since_s: float | None = None

    @property
    def has_pending_maps(self) -> bool:
        """Whether any map has no container yet."""
        return bool(self._maps.pending)

    @property
    def has_pending_tasks(self) -> bool:
        """Whether any map or reducer has no container yet."""
        return self.has_pending_maps or self._granted_reducer_count < self._reducer_count

    @property
    def has_requests(self) -> bool:
        """Whether the scheduler has any container to allocate to this job."""
        return self._has_reducer_requests or self._map_requests.outstanding_count > 0

    @property
    def needs_heartbeat(self) -> bool:
        """Whether it has containers to collect, or reducers to request."""
        return (
            bool(self._map_containers)
            or self._granted_reducer_count < len(self._reducer_nodes)
            or self._requested_reducer_count < self.scheduled_reducer_count
        )

    @property
    def _has_reducer_requests(self) -> bool:
        return len(self._reducer_nodes) < self._requested_reducer_count

    def offer_node(self, node: str, time_s: float) -> AllocationType | None:
        """Offer a container on `node` at `time_s`. Reducers have priority, and accept any node."""
        if self._has_reducer_requests:
            self._reducer_nodes.append(node)
            return "off-switch"
        allocation = self._map_requests.offer_node(node)
        if allocation:
            self._map_containers[node] += 1
            if self._declining_since_s is not None:
                self.delay_s += time_s - self._declining_since_s
            self._declining_since_s = None
        elif self._declining_since_s is None and self.has_pending_maps:
            self._declining_since_s = time_s
        return allocation

    def send_heartbeat(self) -> list[str]:
        """Send the changed requests, then grant the allocated containers to tasks.

        Return the nodes of the surplus containers, which outdated requests cause.
        """
        self._map_requests.send_update()
        self._requested_reducer_count = self.scheduled_reducer_count
        for index in range(self._granted_reducer_count, len(self._reducer_nodes)):
            self.grants.put_nowait(ContainerGrant("reduce", index, self._reducer_nodes[index]))
        self._granted_reducer_count = len(self._reducer_nodes)
        containers, self._map_containers = self._map_containers, Counter()
        for task, node in self._maps.match_all_levels(containers):
            self._map_requests.remove_task(task)
            self.grants.put_nowait(ContainerGrant("map", task, node))
        if not self.has_pending_maps:
            self._declining_since_s = None
        return list(containers.elements())

    def schedule_reducers(self, capacity: int, early_reducer_count: int) -> int:
        """Schedule further reducers for the next heartbeat's request, and return their number.

        `capacity` is the cluster's container count, and `early_reducer_count` that of the reducers
        of all jobs with pending maps.
        """
        if self.completed_map_count < self.slow_start_map_count:
            return 0
        count = self._reducer_count - self.scheduled_reducer_count
        if self.has_pending_maps:
            fraction = min(self.completed_map_count / self._map_count, MAX_REDUCER_RAMP_UP)
            incomplete_map_count = self._map_count - self.completed_map_count
            limit = max(int(fraction * capacity), capacity - incomplete_map_count)
            count = max(0, min(count, limit - early_reducer_count))
        self.scheduled_reducer_count += count
        return count

    def cancel_grants(self) -> list[str]:
        """Return the nodes of the containers that are allocated and that no task has started in."""
        nodes = [*self._map_containers.elements()]
        nodes += self._reducer_nodes[self._granted_reducer_count :]
        while not self.grants.empty():
            nodes.append(self.grants.get_nowait().node)
        self._map_containers.clear()
        self._granted_reducer_count = len(self._reducer_nodes)
        return nodes
