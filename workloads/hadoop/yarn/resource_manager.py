"""The YARN ResourceManager with the capacity scheduler, for one queue and one user.

The NodeManagers' heartbeats are evenly spaced over a round, and the ApplicationMasters' end it.
Only the latter have a visible effect, so there is one timer per round, and none for a round that
can change nothing. The offers that are due are processed before each change of state.
"""

import asyncio
import math
from bisect import bisect_left, insort

from workloads.hadoop.deployment import Config
from workloads.hadoop.yarn.application import Application
from workloads.hadoop.yarn.delay_scheduling import SCHEDULER_RULES


class ResourceManager:
    """Allocates `containers`, a count for each NodeManager, to applications in FIFO order."""

    def __init__(self, containers: dict[str, int], config: Config) -> None:
        self.nodes = list(containers)
        self._free_containers = dict(containers)
        self.capacity = sum(containers.values())
        self._rules = SCHEDULER_RULES[config.scheduler]
        self._heartbeat_s = config.heartbeat
        offer_interval_s = min(config.heartbeat, self._rules.max_offer_interval_s)
        self._offer_spacing_s = offer_interval_s / len(containers)
        self._applications: list[Application] = []
        """Those with pending tasks."""
        self._requesting_applications: list[Application] = []
        self._timer: asyncio.TimerHandle | None = None
        self._restart_rounds(self.nodes, 0.0)

    def add_application(self, application: Application) -> None:
        """Add `application` to the end of the queue. Its containers arrive in its `grants`."""
        now_s = asyncio.get_running_loop().time()
        if self._applications:
            self._process_offers(now_s)
        else:
            self._restart_rounds(application.offer_order, now_s)
        self._applications.append(application)
        self._requesting_applications.append(application)
        self._schedule_round()

    def remove_application(self, application: Application) -> None:
        """Remove `application` from the queue, and release its unused containers."""
        for applications in (self._applications, self._requesting_applications):
            if application in applications:
                applications.remove(application)
        for node in application.cancel_grants():
            self.release(node)

    def release(self, node: str) -> None:
        """Release one container on `node`."""
        self._process_offers(asyncio.get_running_loop().time())
        self._free_container(node)
        self._schedule_round()

    def _restart_rounds(self, offer_order: list[str], start_s: float) -> None:
        """Start round 0 at `start_s`, with the nodes' heartbeats in `offer_order`."""
        if self._timer:
            self._timer.cancel()
        self._timer = None
        self._start_s = start_s
        self._round_count = self._offer_count = 0
        self._offer_order = offer_order
        self._rank_by_node = {node: rank for rank, node in enumerate(offer_order)}
        self._free_ranks = [
            rank for rank, node in enumerate(offer_order) if self._free_containers[node]
        ]

    def _free_container(self, node: str) -> None:
        if not self._free_containers[node]:
            insort(self._free_ranks, self._rank_by_node[node])
        self._free_containers[node] += 1

    def _schedule_round(self) -> None:
        """Set the timer to the end of the current round, if any job has pending tasks."""
        if self._timer or not self._applications:
            return
        loop = asyncio.get_running_loop()
        end_s = loop.time()
        if self._heartbeat_s:
            elapsed_rounds = math.ceil((end_s - self._start_s) / self._heartbeat_s)
            self._round_count = max(self._round_count + 1, elapsed_rounds)
            end_s = self._start_s + self._round_count * self._heartbeat_s
        self._timer = loop.call_at(end_s, self._finish_round, end_s)

    def _finish_round(self, end_s: float) -> None:
        """Process the offers until `end_s`, and then each application's heartbeat."""
        self._timer = None
        self._process_offers(end_s)
        for application in self._applications:
            for node in application.send_heartbeat():
                self._free_container(node)
        applications = self._applications = [a for a in self._applications if a.has_pending_tasks]
        self._requesting_applications = [a for a in applications if a.has_requests]
        early_count = sum(a.scheduled_reducer_count for a in applications if a.has_pending_maps)
        for application in applications:
            count = application.schedule_reducers(self.capacity, early_count)
            if application.has_pending_maps:
                early_count += count
        can_allocate = self._requesting_applications and self._free_ranks
        if can_allocate or any(application.needs_heartbeat for application in applications):
            self._schedule_round()

    def _process_offers(self, until_s: float) -> None:
        """Offer each node with a free container whose turn is before `until_s`."""
        node_count, spacing_s = len(self.nodes), self._offer_spacing_s
        due_count = round((until_s - self._start_s) / spacing_s) if spacing_s else None
        while self._requesting_applications and self._free_ranks:
            next_rank = self._offer_count % node_count
            index = bisect_left(self._free_ranks, next_rank) % len(self._free_ranks)
            rank = self._free_ranks[index]
            offer_index = self._offer_count + (rank - next_rank) % node_count
            if due_count is not None and offer_index >= due_count:
                break
            self._offer_count = offer_index + 1
            node = self._offer_order[rank]
            self._offer_node(node, self._start_s + (offer_index + 0.5) * spacing_s)
            if not self._free_containers[node]:
                del self._free_ranks[index]
        self._offer_count = max(self._offer_count, due_count or 0)

    def _offer_node(self, node: str, time_s: float) -> None:
        """Allocate containers on `node` until all jobs decline, or one accepts it as off-switch."""
        count = 0
        while self._free_containers[node] and count < self._rules.max_containers_per_offer:
            for application in self._requesting_applications:
                if allocation := application.offer_node(node, time_s):
                    break
            else:
                return
            self._free_containers[node] -= 1
            count += 1
            if not application.has_requests:
                self._requesting_applications.remove(application)
            if allocation == "off-switch":
                return
