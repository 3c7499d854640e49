"""Measure how busy an engine is."""

import time

from testbed.control.engine_protocol import LOAD_REPORT_INTERVAL_S, LoadReport


class LoadMeter:
    """Measures the utilization of the calling thread, from its creation on."""

    def __init__(self) -> None:
        self._start_s, self._start_cpu_s = time.monotonic(), time.thread_time()

    def poll_report(self, now_s: float) -> LoadReport | None:
        """Return a report and start the next interval, if the current one has ended at `now_s`."""
        elapsed_s = now_s - self._start_s
        if elapsed_s < LOAD_REPORT_INTERVAL_S:
            return None
        previous_cpu_s = self._start_cpu_s
        self._start_s, self._start_cpu_s = now_s, time.thread_time()
        return LoadReport(utilization=(self._start_cpu_s - previous_cpu_s) / elapsed_s)
