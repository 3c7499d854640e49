"""The capacity scheduler's decision on one offer of a node to one job's maps."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Literal, NamedTuple

from workloads.hadoop.deployment import Config, SchedulerName
from workloads.hadoop.locations import LocationMap
from workloads.hadoop.policies import Policy

type AllocationType = Literal["local", "off-switch"]
type RequestLocation = tuple[int, Hashable] | None
"""A locality level with one of its groups, or `ANY_LOCATION`."""

ANY_LOCATION = None


class SchedulerRules(NamedTuple):
    """What distinguishes the versions and modes of the capacity scheduler."""

    max_offer_interval_s: float
    """A node is offered at this interval, or at its heartbeats if those are more frequent."""
    max_containers_per_offer: float
    limits_off_switch_delay: bool
    """Whether the off-switch delay is at most one missed opportunity per node."""


SCHEDULER_RULES: dict[SchedulerName, SchedulerRules] = {
    "heartbeat-2.7": SchedulerRules(math.inf, math.inf, limits_off_switch_delay=False),
    "heartbeat-3.5": SchedulerRules(math.inf, 100, limits_off_switch_delay=True),
    "asynchronous": SchedulerRules(0.005, 1, limits_off_switch_delay=True),
}


class MapRequests:
    """The number of containers that a job requests at each location, for `preferred_nodes`.

    As in YARN, the job and the scheduler each have a copy. The scheduler does not know tasks: after
    a grant on one replica's node, the other replicas stay requested until the job sends an update.
    """

    def __init__(
        self,
        preferred_nodes: Sequence[Sequence[str]],
        policy: Policy,
        locations: LocationMap,
        config: Config,
        node_count: int,
    ) -> None:
        self._preferred_nodes = preferred_nodes
        self._get_locations = cache(
            lambda node: (*enumerate(policy.neighbourhoods(node, locations)), ANY_LOCATION)
        )
        self._job_counts: Counter[RequestLocation] = Counter()
        for task in range(len(preferred_nodes)):
            self._job_counts.update(self._get_task_locations(task))
        self._scheduler_counts = dict(self._job_counts)
        self._changed_locations: set[RequestLocation] = set()
        self._missed_opportunity_count = 0
        self._node_count = node_count
        self._locality_delay = min(config.locality_delay, node_count)
        self._has_host_local_delay = config.host_local_delay
        is_limited = SCHEDULER_RULES[config.scheduler].limits_off_switch_delay
        self._max_off_switch_delay = node_count if is_limited else math.inf

    @property
    def outstanding_count(self) -> int:
        """The number of containers that the scheduler still has to allocate."""
        return self._scheduler_counts.get(ANY_LOCATION, 0)

    def offer_node(self, node: str) -> AllocationType | None:
        """Count one scheduling opportunity on `node`, and allocate a container if the delay allows."""
        self._missed_opportunity_count += 1
        counts, locations = self._scheduler_counts, self._get_locations(node)
        level = off_switch_level = len(locations) - 1
        while level and counts.get(locations[level - 1]):
            level -= 1
        is_delayed = level == off_switch_level - 1 or (level and self._has_host_local_delay)
        is_delay_expired = self._missed_opportunity_count > self._locality_delay
        if level < off_switch_level and (is_delay_expired or not is_delayed):
            self._missed_opportunity_count = 0
            self._decrement_counts(locations[level:])
            return "local"
        wait_factor = min(1, (len(counts) - 1) / self._node_count)
        off_switch_delay = min(counts[ANY_LOCATION] * wait_factor, self._max_off_switch_delay)
        if self._missed_opportunity_count > off_switch_delay:
            self._decrement_counts([ANY_LOCATION])
            return "off-switch"
        return None

    def remove_task(self, task: int) -> None:
        """Remove the requests of the map `task` from the job's copy."""
        locations = self._get_task_locations(task)
        self._job_counts.subtract(locations)
        self._changed_locations |= locations

    def send_update(self) -> None:
        """Overwrite the scheduler's counts with those of the job that have changed."""
        for location in self._changed_locations:
            self._scheduler_counts[location] = self._job_counts[location]
        self._changed_locations.clear()

    def _get_task_locations(self, task: int) -> set[RequestLocation]:
        locations: set[RequestLocation] = {ANY_LOCATION}
        return locations.union(*map(self._get_locations, self._preferred_nodes[task]))

    def _decrement_counts(self, locations: Sequence[RequestLocation]) -> None:
        for location in locations:
            self._scheduler_counts[location] -= 1
            if not self._scheduler_counts[location]:
                del self._scheduler_counts[location]
