"""A run's progress: a bar on a terminal, and log records elsewhere."""

import logging
import sys
import time
from typing import Self

lazy from rich import progress
lazy from rich.console import Console

logger = logging.getLogger(__name__)


class Progress:
    def __init__(self, total_count: int, finished_count: int = 0) -> None:
        self._total_count, self._finished_count = total_count, finished_count
        self._start_s = time.monotonic()
        self._bar: progress.Progress | None = None

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            # Redrawn only between groups: a refresh thread would disturb the trials.
            self._bar = progress.Progress(
                *progress.Progress.get_default_columns(),
                progress.MofNCompleteColumn(),
                console=Console(stderr=True),
                auto_refresh=False,
                redirect_stdout=False,
                speed_estimate_period=3600,
            )
            self._bar.add_task("Trials", total=self._total_count, completed=self._finished_count)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def advance(self, trial_count: int, part: object) -> None:
        """Record that `trial_count` more trials of `part` have finished."""
        self._finished_count += trial_count
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=self._finished_count, refresh=True)
        else:
            elapsed_s = time.monotonic() - self._start_s
            counts = f"{self._finished_count}/{self._total_count}"
            logger.info("%6.1f s  %s trials  %s", elapsed_s, counts, part)
