"""When to repeat topology detection: the paper's static mode and its three dynamic modes."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec.structs import replace

from topologies.errors import InputError
from topologies.locations import WorkerLocation
from topologies.parsing.spec import PositiveInt, Spec
from topologies.units import Duration
from workloads.detecting import DetectionRequest, DetectionResult

RefreshMode = Literal["static", "requests", "idle", "hybrid"]


class RefreshPolicy(Spec, frozen=True, kw_only=True):
    """The policy for repeating topology detection."""

    mode: RefreshMode = "static"
    requests: PositiveInt = 100
    """In mode `requests`: the number of requests that one detection serves."""
    period: Duration = Duration(120)
    """In mode `idle`: the interval between checks of whether the cluster is idle."""

    def __post_init__(self) -> None:
        if not self.period:
            raise InputError(f"period must be above zero, got {self.period}")

    def resolve_hybrid(
        self, request: DetectionRequest, worker_count: int
    ) -> tuple[RefreshPolicy, DetectionRequest]:
        """Return this policy and `request` with `hybrid` resolved for `worker_count` workers.

        Unless `request` names a method, mode `requests` uses the script and `idle` uses MapReduce.
        """
        mode = self.mode
        if mode == "hybrid":
            mode = "requests" if worker_count <= request.threshold else "idle"
        if request.method == "hybrid" and mode != "static":
            request = replace(request, method="script" if mode == "requests" else "mapreduce")
        return replace(self, mode=mode), request


class LocationTracker:
    """A cache of worker locations, which calls `detect` as the policy `refresh` requires."""

    def __init__(
        self, refresh: RefreshPolicy, detect: Callable[[], Awaitable[DetectionResult]]
    ) -> None:
        self.detection_count = 0
        self._refresh = refresh
        self._detect = detect
        self._locations: list[WorkerLocation] = []
        self._request_count = 0
        self._lock = asyncio.Lock()

    async def request(self, count: int = 1) -> list[WorkerLocation]:
        """Return the worker locations, and add `count` to the number of requests served.

        The first call runs detection. In mode `requests`, so does the first call after the limit.
        """
        if self._refresh.mode == "requests" or not self.detection_count:
            async with self._lock:
                if self._needs_detection():
                    await self._update_locations()
        self._request_count += count
        return self._locations

    async def watch(self, is_idle: Callable[[], bool]) -> None:
        """Detect once per period if `is_idle()`, until cancelled. Requests do not wait for this.

        Return immediately unless the mode is `idle`.
        """
        while self._refresh.mode == "idle":
            await asyncio.sleep(self._refresh.period)
            if is_idle():
                await self._update_locations()

    def merge_locations(self, result: DetectionResult) -> list[WorkerLocation]:
        """Return the locations of `result`, with the cached ones for workers that it lacks."""
        locations = {location.name: location for location in (*self._locations, *result.places)}
        return list(locations.values())

    def _needs_detection(self) -> bool:
        if not self.detection_count:
            return True
        return self._refresh.mode == "requests" and self._request_count >= self._refresh.requests

    async def _update_locations(self) -> None:
        self._locations = self.merge_locations(await self._detect())
        self._request_count = 0
        self.detection_count += 1
