"""Transfers that wait for a route. Both back ends fail them by the same rule."""

import asyncio
from collections.abc import Callable

NO_ROUTE = "No route to host"
ROUTE_TIMEOUT_S = 1.0
"""Background traffic never ends, so beside it a transfer waits for a route only this long."""


class UnroutedTransfers[T](dict[T, float]):
    """Each waiting transfer with its remaining bytes. `abort` must remove one, with an error.

    A lab calls `fail_all` once nothing can bring a route: no timer and no other transfer is left.
    Beside background traffic, a transfer fails `ROUTE_TIMEOUT_S` after `last_event_s`, the time of
    the last scheduled change. `find_fault` describes the faulty table entry that stops a transfer.
    """

    def __init__(
        self, abort: Callable[[T, str], None], find_fault: Callable[[T], str], last_event_s: float
    ) -> None:
        self._abort, self._find_fault, self._last_event_s = abort, find_fault, last_event_s
        self._has_background = False

    def add(self, transfer: T, remaining_bytes: float) -> None:
        """Let `transfer` wait with `remaining_bytes`."""
        self[transfer] = remaining_bytes
        if self._has_background:
            self._schedule_timeout(transfer)

    def enable_timeouts(self) -> None:
        """Record that background traffic has started."""
        if not self._has_background:
            self._has_background = True
            for transfer in self:
                self._schedule_timeout(transfer)

    def pop_all(self) -> dict[T, float]:
        """Remove and return all transfers, so that the lab can route them again."""
        transfers = dict(self)
        self.clear()
        return transfers

    def fail_all(self) -> None:
        """Fail every waiting transfer."""
        for transfer in list(self):
            self._fail(transfer)

    def _schedule_timeout(self, transfer: T) -> None:
        loop = asyncio.get_running_loop()
        loop.call_at(max(self._last_event_s, loop.time()) + ROUTE_TIMEOUT_S, self._fail, transfer)

    def _fail(self, transfer: T) -> None:
        if transfer in self:
            fault = self._find_fault(transfer)
            self._abort(transfer, f"{NO_ROUTE}: {fault}" if fault else NO_ROUTE)
