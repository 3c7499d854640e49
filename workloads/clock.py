"""An asyncio event loop on the clock of the modelled cluster.

While something real is in progress (a transfer, a command), the clock follows the wall clock,
divided by the time dilation. While the workload only waits, nothing can happen before its next
timer, so the clock jumps there. Compute phases and idle hours in a trace then cost no time.
"""

import asyncio
import bisect
import math
import os
import selectors
import time
from collections.abc import Callable, Coroutine
from contextvars import Context
from operator import itemgetter
from typing import Any, NamedTuple

MAX_WAIT_S = 60


class ClockMark(NamedTuple):
    """From `wall_s` on, the clock advances from `trial_s` by `speed` in each wall-clock second."""

    wall_s: float
    trial_s: float
    speed: float


class Clock:
    def __init__(
        self,
        time_dilation: float = 1.0,
        lag_tolerance_s: float = 0.0,
        advance: Callable[[float], float | None] | None = None,
    ) -> None:
        """`advance` simulates up to a deadline, and returns the time that it has reached.

        It may stop early. If the deadline is infinite and nothing can happen, it returns None.
        """
        self._advance = advance
        self._time_dilation, self._lag_tolerance_s = time_dilation, lag_tolerance_s
        self.slowdown = 1.0
        """A factor on `time_dilation` and `lag_tolerance_s`."""
        self.lag_s = 0.0
        """The time by which the running loop was late, beyond the tolerance each time."""
        self.running_s = 0.0
        """The time for which it has run. This and `lag_s` are wall-clock times at slowdown 1."""
        self.marks = [ClockMark(time.monotonic(), 0.0, 0.0)]
        """Its creation, and each start, stop and change of speed."""
        self.due_s = 0.0
        """The time at which the running callbacks were due. The loop may have been late."""
        self.is_timer_due = True
        """Whether a timer woke the loop for them, and not a descriptor."""
        self.unread_since_wall_s = math.inf
        """When the loop went to sleep, if only a descriptor has woken it since."""
        self._lag_end_wall_s = 0.0
        self._hold_count = 0
        self._stopped_at_s = 0.0

    @property
    def is_running(self) -> bool:
        return self._hold_count > 0

    @property
    def time_dilation(self) -> float:
        """The current wall-clock seconds for each second of the running clock."""
        return self._time_dilation * self.slowdown

    @property
    def lag_tolerance_s(self) -> float:
        """The current wall-clock delay that does not count as lag."""
        return self._lag_tolerance_s * self.slowdown

    def now(self) -> float:
        """Return the current time."""
        if not self._hold_count:
            return self._stopped_at_s
        wall_s, trial_s, speed = self.marks[-1]
        return trial_s + (time.monotonic() - wall_s) * speed

    def to_trial_time(self, wall_s: float) -> float:
        """Return the time at `wall_s`, which must be after the clock was created."""
        mark = self._find_mark(wall_s)
        return mark.trial_s + (wall_s - mark.wall_s) * mark.speed

    def was_running(self, wall_s: float) -> bool:
        """Return whether the clock ran at `wall_s`."""
        return self._find_mark(wall_s).speed > 0

    def _find_mark(self, wall_s: float) -> ClockMark:
        return self.marks[bisect.bisect(self.marks, wall_s, key=itemgetter(0)) - 1]

    def hold(self) -> None:
        """Keep the clock running until the matching `release`."""
        if not self._hold_count:
            mark = ClockMark(time.monotonic(), self._stopped_at_s, 1 / self.time_dilation)
            self.marks.append(mark)
        self._hold_count += 1

    def release(self, due_wall_s: float = math.inf) -> None:
        """Undo one `hold`. The clock stops after the last, as near to `due_wall_s` as it can.

        The time that the loop needed to wake up then delays nothing in the modelled cluster.
        """
        self._hold_count -= 1
        if not self._hold_count:
            wall_s = max(due_wall_s, self.unread_since_wall_s, self.marks[-1].wall_s)
            self._stopped_at_s = self._change_speed(min(wall_s, time.monotonic()), 0.0)
            self.due_s = min(self.due_s, self._stopped_at_s)

    def set_slowdown(self, slowdown: float, wall_s: float) -> None:
        """Use `slowdown` from `wall_s` on. Nothing may have read the clock since then."""
        self.slowdown = slowdown
        if self._hold_count:
            self._change_speed(max(wall_s, self.marks[-1].wall_s), 1 / self.time_dilation)

    def _change_speed(self, wall_s: float, speed: float) -> float:
        trial_s = self.to_trial_time(wall_s)
        self.running_s += (trial_s - self.marks[-1].trial_s) * self._time_dilation
        self.marks.append(ClockMark(wall_s, trial_s, speed))
        return trial_s

    def record_lag(self, due_wall_s: float, actual_wall_s: float) -> None:
        """Add the lag from `due_wall_s` to `actual_wall_s`. Overlapping lags count once."""
        lag_s = actual_wall_s - max(due_wall_s + self.lag_tolerance_s, self._lag_end_wall_s)
        if lag_s > 0:
            self.lag_s += lag_s / self.slowdown
            self._lag_end_wall_s = actual_wall_s

    def skip_to(self, deadline_s: float) -> None:
        """Advance the stopped clock to `deadline_s`, or to a simulated event before it."""
        time_s = self._advance(deadline_s) if self._advance else deadline_s
        if time_s is None or time_s == math.inf:
            raise RuntimeError("the workload waits for something that can never happen")
        self._stopped_at_s = self.due_s = time_s
        self.is_timer_due = True

    def run[T](self, main: Coroutine[Any, Any, T]) -> T:
        """Run `main` on an event loop that uses this clock, and return its result."""
        with asyncio.Runner(loop_factory=lambda: _Loop(self)) as runner:
            return runner.run(main)


class _Selector(selectors.EpollSelector):
    """Times out through a timerfd, because epoll rounds its own timeout up to a millisecond."""

    def __init__(self, clock: Clock, get_next_deadline: Callable[[], float]) -> None:
        super().__init__()
        self._clock = clock
        self._get_next_deadline = get_next_deadline
        self._due_wall_s = 0.0
        self._timer_fd = os.timerfd_create(time.CLOCK_MONOTONIC, flags=os.TFD_CLOEXEC)
        self.register(self._timer_fd, selectors.EVENT_READ)

    def close(self) -> None:
        super().close()
        os.close(self._timer_fd)

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        clock = self._clock
        clock.unread_since_wall_s = math.inf
        if not clock.is_running:
            if timeout != 0:  # asyncio caps `timeout` at one day, so use the deadline itself
                clock.skip_to(self._get_next_deadline())
            return []
        start_wall_s = time.monotonic()
        clock.record_lag(max(self._due_wall_s, clock.marks[-1][0]), start_wall_s)
        wall_timeout = MAX_WAIT_S if timeout is None else timeout * clock.time_dilation
        events = self._poll_descriptors(min(wall_timeout, MAX_WAIT_S))
        self._due_wall_s = min(time.monotonic(), start_wall_s + wall_timeout)
        now_s, deadline_s = clock.now(), self._get_next_deadline()
        if events or deadline_s <= now_s:
            clock.due_s = max(clock.due_s, min(now_s, deadline_s))
            clock.is_timer_due = deadline_s <= now_s
        if timeout != 0 and deadline_s > now_s:
            clock.unread_since_wall_s = start_wall_s
        return events

    def _poll_descriptors(self, timeout_s: float) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout_s > 0:  # setting the timer also clears an earlier expiration
            os.timerfd_settime_ns(self._timer_fd, initial=math.ceil(timeout_s * 1e9))
        events = super().select(None if timeout_s > 0 else 0)
        return [(key, mask) for key, mask in events if key.fd != self._timer_fd]


class _Loop(asyncio.SelectorEventLoop):
    _scheduled: list[asyncio.TimerHandle]
    """The base class's heap of timers."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(_Selector(clock, self._get_next_deadline))
        self._cluster_clock = clock

    def time(self) -> float:
        return self._cluster_clock.now()

    def _get_next_deadline(self) -> float:
        return self._scheduled[0].when() if self._scheduled else math.inf

    def call_later[*Ts](
        self,
        delay: float,
        callback: Callable[[*Ts], object],
        *args: *Ts,
        context: Context | None = None,
    ) -> asyncio.TimerHandle:
        """Round a positive `delay` up to the float resolution of the time, so that time advances."""
        if delay > 0:
            delay = max(delay, math.ulp(self.time()))
        return super().call_later(delay, callback, *args, context=context)
