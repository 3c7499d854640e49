"""Worker locations for the Hadoop model, from real detection on the testbed."""

from workloads.detecting import DetectionRequest, DetectionResult, detect
from workloads.detection.refresh import LocationTracker, RefreshPolicy
from workloads.hadoop.locations import LocationMap
from workloads.lab import Lab


class DetectedView:
    """A `LocationView` for one trial. In mode `idle`, run `tracker.watch` as a background task."""

    def __init__(self, lab: Lab, refresh: RefreshPolicy, request: DetectionRequest) -> None:
        self._lab = lab
        refresh, self._request = refresh.resolve_hybrid(request, len(lab.topology.workers))
        self.tracker = LocationTracker(refresh, self._run_detection)
        self.detection_s = 0.0
        """The total wall-clock time of all detections."""
        self.wait_s = 0.0
        """The total time that callers waited, on the lab's clock. It depends on the scale."""

    async def __call__(self, lab: Lab) -> LocationMap:
        """Return the detected locations, and add the wait on the clock of `lab` to `wait_s`."""
        start_s = lab.now
        locations = await self.tracker.request()
        self.wait_s += lab.now - start_s
        return {location.name: location for location in locations}

    async def _run_detection(self) -> DetectionResult:
        result = await detect(self._lab, self._request)
        if not self.tracker.detection_count:
            # Raises if a worker is missing, because there is no cached location to fall back on.
            result.get_complete_locations()
        self.detection_s += result.seconds
        return result
