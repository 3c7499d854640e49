"""Write Hadoop's topology files to a directory, and refresh them in the dynamic modes."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path

from analysis.storage.atomic import write_atomically
from topologies.exporters import hadoop
from topologies.locations import WorkerLocation
from workloads.detecting import DetectionResult
from workloads.detection.refresh import LocationTracker, RefreshPolicy

POLL_INTERVAL_S = 0.2


def write_files(
    directory: Path, locations: list[WorkerLocation], depth: hadoop.Depth, counts_requests: bool
) -> None:
    """Write the files for `locations` at `depth` to `directory`.

    Each is replaced atomically, because Hadoop may call the script at any time. With
    `counts_requests`, the script appends one byte to a file for each call.
    """
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in hadoop.build_files(locations, depth, directory, counts_requests).items():
        _write_file(directory / name, text, 0o755 if name == hadoop.SCRIPT_FILE else 0o644)


def _write_file(path: Path, text: str, mode: int) -> None:
    write_atomically(path, text.encode(), lambda fd: os.fchmod(fd, mode))


async def refresh_files(
    refresh: RefreshPolicy,
    detect: Callable[[], DetectionResult],
    is_idle: Callable[[], bool],
    directory: Path,
    depth: hadoop.Depth,
) -> None:
    """Call `detect` and rewrite `directory` whenever `refresh` is due, until interrupted.

    `refresh.mode` is `requests`, or `idle`, which consults `is_idle`.
    """

    async def detect_and_write() -> DetectionResult:
        result = detect()
        write_files(directory, tracker.merge_locations(result), depth, refresh.mode == "requests")
        return result

    tracker = LocationTracker(refresh, detect_and_write)
    if refresh.mode == "idle":
        await tracker.request()
        return await tracker.watch(is_idle)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / hadoop.REQUEST_LOG_FILE).unlink(missing_ok=True)
    with (directory / hadoop.REQUEST_LOG_FILE).open("x+b", buffering=0) as request_log:
        await tracker.request(0)
        while True:
            await asyncio.sleep(POLL_INTERVAL_S)
            request_count = len(request_log.read())
            # The script has answered already, so detection runs ahead of the next request.
            await tracker.request(request_count)
            await tracker.request(0)
