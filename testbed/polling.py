"""Wait for a condition or a descriptor, with a timeout."""

import select
import time
from collections.abc import Callable


def wait_until(condition: Callable[[], object], timeout_s: float, interval_s: float) -> bool:
    """Call `condition` every `interval_s` until it is true. Return False after `timeout_s`."""
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(interval_s)
    return True


def wait_readable(fd: int, timeout_s: float) -> bool:
    """Return whether `fd` becomes readable within `timeout_s`."""
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    return bool(poll.poll(timeout_s * 1000))
