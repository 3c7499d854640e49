"""Settings of the process for the commands that compute for long."""

import atexit
import gc
import signal

GC_THRESHOLD = 200_000
"""Imports, plans and simulations allocate millions of objects, and few become cyclic garbage."""


def configure_process() -> None:
    """Collect garbage rarely, and clean up on SIGTERM and SIGHUP as on an interrupt."""
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # skips the collections at shutdown
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, signal.default_int_handler)
