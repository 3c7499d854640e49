"""The functions of `os_ken.lib.hub` on gevent, with the behavior that they have in Ryu."""

import logging
import threading
from collections.abc import Callable
from typing import Any

import gevent
from os_ken.lib import hub

logger = logging.getLogger(__name__)


class _GreenThread(gevent.Greenlet):
    def wait(self) -> Any:
        """Return the thread's result, once it has ended."""
        self.join()
        return None if isinstance(self.value, gevent.GreenletExit) else self.value

    def cancel(self) -> None:
        """Keep the thread from starting, unless it has started."""
        if not self.gr_frame:
            self.kill(block=False)


def patch_hub() -> None:
    """Replace os-ken's native threads. The standard library must be patched already."""
    hub.spawn, hub.spawn_after = _spawn, _spawn_after
    hub.kill = lambda thread: thread.kill(block=False)
    hub.getcurrent, hub.TaskExit = gevent.getcurrent, gevent.GreenletExit
    hub.Event, hub.Timeout = threading.Event, gevent.Timeout
    hub.patch = gevent.monkey.patch_all


def _spawn(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> _GreenThread:
    thread = _create_thread(function, *args, **kwargs)
    thread.start()
    return thread


def _spawn_after(
    delay_s: float, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> _GreenThread:
    thread = _create_thread(function, *args, **kwargs)
    thread.start_later(delay_s)
    return thread


def _create_thread(
    function: Callable[..., Any], /, *args: Any, raise_error: bool = False, **kwargs: Any
) -> _GreenThread:
    def run() -> Any:
        try:
            return function(*args, **kwargs)
        except Exception, gevent.Timeout:
            if raise_error:
                raise
            logger.exception("a thread failed")

    return _GreenThread(run)
