import asyncio

import pytest

from topologies.locations import WorkerLocation
from workloads.clock import Clock
from workloads.detecting import DetectionRequest, DetectionResult
from workloads.detection.refresh import LocationTracker, RefreshPolicy


def list_detection_times(refresh, is_idle=lambda now: True):
    """Return the times at which detection runs, with a request every 10 s."""
    clock, times = Clock(), []

    async def detect():
        times.append(clock.now())
        return DetectionResult(
            [WorkerLocation(f"vm{len(times)}", "", "", "")], {}, "script", 0, 0, 0
        )

    async def main():
        tracker = LocationTracker(refresh, detect)
        watcher = asyncio.create_task(tracker.watch(lambda: is_idle(clock.now())))
        for _ in range(8):
            assert len(await tracker.request()) == len(
                times
            )  # missing workers keep their locations
            await asyncio.sleep(10)
        watcher.cancel()

    clock.run(main())
    return times


def test_detection_times_of_each_mode():
    assert list_detection_times(RefreshPolicy(requests=1, period=1)) == [0]
    assert list_detection_times(RefreshPolicy(mode="requests", requests=3, period=1)) == [0, 30, 60]
    idle = RefreshPolicy(mode="idle", requests=1, period=25)
    assert list_detection_times(idle, lambda now: now != 50) == [0, 25, 75]


@pytest.mark.parametrize(
    ("worker_count", "mode", "method"), [(5, "requests", "script"), (6, "idle", "mapreduce")]
)
def test_hybrid_is_resolved_by_worker_count(worker_count, mode, method):
    refresh, request = RefreshPolicy(mode="hybrid").resolve_hybrid(
        DetectionRequest(threshold=5), worker_count
    )
    assert (refresh.mode, request.method) == (mode, method)
    assert DetectionRequest(threshold=5).select_method(worker_count) == method
