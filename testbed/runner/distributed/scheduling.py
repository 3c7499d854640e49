"""Schedule groups on the workers of a Dask cluster, one at a time on each machine."""

import logging
import pickle
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import distributed
from distributed.comm.addressing import get_address_host

from testbed.errors import TestbedError
from testbed.runner.distributed import job
from testbed.runner.distributed.installation import compute_fingerprint
from testbed.runner.groups import GroupResult
from topologies.units import format_count
from workloads.experiments.matrix import Group

logger = logging.getLogger(__name__)

CONNECT_TIMEOUT_S = 15
WORKER_TIMEOUT_S = 600
"""How long to wait while no worker is connected. A batch system may have to queue one first."""
POLL_INTERVAL_S = 0.2
FETCH_TIMEOUT_S = 60
MAX_ATTEMPTS = 3


@dataclass(eq=False)
class _GroupTask:
    group: Group
    failures: dict[str, str] = field(default_factory=dict)
    """The cause of each failure, by worker address."""
    attempt_count: int = 0
    """Counts the failures that the group may have caused: its own errors, and lost workers."""


@contextmanager
def run_on_scheduler(address: str, groups: list[Group]) -> Iterator[Iterator[GroupResult]]:
    """Connect to the scheduler at `address`, and yield the results of `groups`.

    The user's Dask configuration supplies the TLS keys, if the cluster needs any.
    """
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise TestbedError(f"cannot connect to the Dask scheduler at {address}: {error}") from None
    with client:
        yield schedule_groups(client, groups, WORKER_TIMEOUT_S)


def schedule_groups(
    client: Any, groups: list[Group], worker_timeout_s: float
) -> Iterator[GroupResult]:
    """Yield the result of every group that can finish, then raise TestbedError if any cannot.

    A failed group is retried on other workers, up to MAX_ATTEMPTS runs. It goes to the end of the
    queue, so that a group that kills its workers does not prevent the other groups from running.
    Scheduling ends if `client` has no worker for `worker_timeout_s`.
    """
    queue = [_GroupTask(group) for group in groups]
    abandoned: list[_GroupTask] = []
    running: dict[str, tuple[Any, _GroupTask]] = {}
    unusable_workers: set[str] = set()
    last_active_time = time.monotonic()
    while queue or running:
        workers = list(client.nthreads())
        for worker, (future, task) in list(running.items()):
            is_connected = worker in workers
            if is_connected and future.status == "pending":
                continue
            del running[worker]
            if is_connected and future.status == "finished":
                result = _fetch_result(future)
                if result:
                    yield pickle.loads(result)
                    continue
            error = future.exception() if is_connected and future.status == "error" else None
            future.cancel()
            cause = task.failures[worker] = str(error or "the worker was lost")
            if isinstance(error, job.GroupError | distributed.KilledWorker | None):
                task.attempt_count += 1
            elif not isinstance(error, job.SetupError):
                unusable_workers.add(worker)
            logger.warning(f"group {task.group.number} failed on worker {worker}: {cause}")
            (queue if task.attempt_count < MAX_ATTEMPTS else abandoned).append(task)
        for worker in workers:
            if worker in unusable_workers or get_address_host(worker) in map(
                get_address_host, running
            ):
                continue
            if next_task := next((task for task in queue if worker not in task.failures), None):
                queue.remove(next_task)
                payload = cloudpickle.dumps(next_task.group)
                future = client.submit(
                    job.run_job, payload, compute_fingerprint(), workers=[worker], pure=False
                )
                running[worker] = future, next_task
        if running:
            last_active_time = time.monotonic()
        elif workers or time.monotonic() > last_active_time + worker_timeout_s:
            break
        time.sleep(POLL_INTERVAL_S)
    if unfinished := abandoned + queue:
        raise TestbedError(_describe_failures(unfinished))


def _describe_failures(tasks: list[_GroupTask]) -> str:
    """Return one line for each distinct cause in `tasks`, with the numbers of its groups."""
    numbers_by_cause: dict[str, list[str]] = {}
    for task in sorted(tasks, key=lambda task: task.group.number):
        cause = "; ".join(dict.fromkeys(task.failures.values())) or "no usable worker is connected"
        numbers_by_cause.setdefault(cause, []).append(str(task.group.number))
    lines = [
        f"{'group' if len(numbers) == 1 else 'groups'} {', '.join(numbers)}: {cause}"
        for cause, numbers in numbers_by_cause.items()
    ]
    return "\n  ".join([f"{format_count(len(tasks), 'group')} did not finish:", *lines])


def _fetch_result(future: Any) -> bytes | None:
    """Return the result of `future`, or None if it was lost with its worker."""
    try:
        return bytes(future.result(timeout=FETCH_TIMEOUT_S))
    except TimeoutError, OSError:
        return None
