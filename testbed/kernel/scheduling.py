"""Real-time scheduling for the thread that starts and times transfers."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def use_real_time_priority() -> Iterator[None]:
    """Let the calling thread preempt ordinary ones in the block, if it has the privilege.

    The threads and processes that it starts do not inherit the priority.
    """
    with ExitStack() as stack:
        policy, parameters = os.sched_getscheduler(0), os.sched_getparam(0)
        with suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_RR | os.SCHED_RESET_ON_FORK, os.sched_param(1))
            # A user who has only RLIMIT_RTPRIO may not clear the flag.
            stack.callback(os.sched_setscheduler, 0, policy | os.SCHED_RESET_ON_FORK, parameters)
        yield
