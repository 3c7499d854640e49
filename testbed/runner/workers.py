"""Forked processes that run groups or render figures. They inherit data, imports and compiled code."""

import logging
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import partial
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, Pipe
from types import SimpleNamespace
from typing import Any, NoReturn, cast

from testbed.backends.protocol import Backend
from testbed.errors import TestbedError
from testbed.kernel import syscalls
from testbed.runner.groups import GroupResult, run_group
from topologies.errors import InputError
from workloads.experiments.matrix import Group

MAX_MAP_PROCESSES = 8
MIN_ITEMS_PER_PROCESS = 2

_inherited_calls: list[Callable[[], Any]] = []
"""Filled only in a child process of `map_in_processes`."""


class GroupWorker:
    """A child process that runs any of `groups` on its own copy of the prepared `backend`.

    The caller must have no other Python thread.
    """

    def __init__(self, groups: Sequence[Group], backend: Backend) -> None:
        self._indices = {group: index for index, group in enumerate(groups)}
        self.connection, child_connection = Pipe()
        """It is readable when `receive_result` has a message."""
        self._is_busy = False
        _flush_streams()
        parent_pid = os.getpid()
        with _ignore_fork_warning():
            self._pid: int | None = os.fork()
        if not self._pid:
            _serve_requests(child_connection, groups, backend, parent_pid)
        child_connection.close()

    def start_backend(self, group: Group) -> None:
        """Start the back end for `group`, and raise if that fails."""
        self._send_request(_start_backend, group)
        while self._is_busy:
            self.receive_result()

    def submit_group(self, group: Group) -> None:
        """Start to run `group`."""
        self._send_request(run_group, group)

    def receive_result(self) -> GroupResult | None:
        """Return the result of the submitted group, or None after a log record. Raise its error."""
        try:
            message = self.connection.recv()
        except EOFError, ConnectionError:
            status = self._wait_for_exit()
            cause = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            raise TestbedError(f"the process that ran a group {cause}") from None
        if isinstance(message, logging.LogRecord):
            logging.getLogger(message.name).handle(message)
            return None
        self._is_busy = False
        if isinstance(message, BaseException):
            raise message
        return cast(GroupResult | None, message)

    def request_exit(self) -> None:
        """Have an idle process stop its back end, and kill a busy one. Its testbed ends with it."""
        if self._pid and not self.connection.closed:
            if self._is_busy:
                os.kill(self._pid, signal.SIGKILL)
            else:
                self._send_message(None)
            self.connection.close()

    def close(self) -> None:
        """End the process, and wait for that."""
        self.request_exit()
        if self._pid:
            self._wait_for_exit()

    def _send_request(self, function: Callable[[Group, Backend], object], group: Group) -> None:
        self._is_busy = True
        self._send_message((function, self._indices[group]))

    def _send_message(self, message: object) -> None:
        with suppress(ConnectionError):  # `receive_result` reports the exit
            self.connection.send(message)

    def _wait_for_exit(self) -> int:
        pid, self._pid = self._pid, None
        assert pid
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def map_in_processes[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return the result of `function` for each of `items`, in order. Only results are pickled."""
    cpu_count = len(os.sched_getaffinity(0))
    process_count = min(cpu_count, MAX_MAP_PROCESSES, len(items) // MIN_ITEMS_PER_PROCESS)
    # With another thread, a fork could deadlock. A daemonic process may not have children.
    can_fork = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    if process_count < 2 or not can_fork:
        return list(map(function, items))
    calls = [partial(function, item) for item in items]
    initializer = partial(_initialize_map_process, calls, os.getpid())
    context = multiprocessing.get_context("fork")
    with _ignore_fork_warning(), ProcessPoolExecutor(process_count, context, initializer) as pool:
        return list(pool.map(_run_inherited_call, range(len(calls))))


def _initialize_map_process(calls: Sequence[Callable[[], Any]], parent_pid: int) -> None:
    _configure_child_signals()
    if os.getppid() != parent_pid:
        os._exit(1)
    _inherited_calls[:] = calls


def _run_inherited_call(index: int) -> Any:
    return _inherited_calls[index]()


def _ignore_fork_warning() -> AbstractContextManager[object]:
    """It counts the native threads of Arrow and OpenBLAS, which have fork handlers."""
    return warnings.catch_warnings(action="ignore", category=DeprecationWarning)


def _configure_child_signals() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    syscalls.set_parent_death_signal(signal.SIGKILL)


def _start_backend(group: Group, backend: Backend) -> None:
    backend.start(group)


def _serve_requests(
    connection: Connection[Any, Any], groups: Sequence[Group], backend: Backend, parent_pid: int
) -> NoReturn:
    """Reply to each request on `connection`. The caller's `finally` blocks and `atexit` do not run."""
    status = 1
    try:
        _configure_child_signals()
        logger = logging.getLogger("testbed")
        logger.handlers = [QueueHandler(cast(Any, SimpleNamespace(put_nowait=connection.send)))]
        logger.propagate = False
        with backend:
            while os.getppid() == parent_pid and (request := connection.recv()):
                function, index = request
                try:
                    reply = function(groups[index], backend)
                except Exception as error:
                    reply = _make_picklable(error)
                _flush_streams()
                connection.send(reply)
        status = 0
    finally:
        os._exit(status)


def _make_picklable(error: Exception) -> Exception:
    """Return `error`, or a substitute with its text. An unexpected one notes its traceback."""
    if not isinstance(error, InputError | TestbedError | OSError):
        error.add_note("".join(traceback.format_exception(error)))
    try:
        return cast(Exception, pickle.loads(pickle.dumps(error)))
    except Exception:
        return TestbedError(f"{type(error).__name__}: {error}")


def _flush_streams() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
