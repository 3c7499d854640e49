"""Run independent groups at the same time on this machine, as far as its CPUs and memory allow.

Simulated groups run first, since they saturate the cores. Emulated groups follow, each process
with a testbed of its own. Those that need the machine to themselves run last, in this process.
"""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from multiprocessing.connection import wait

from testbed.backends.emulation.sampler import CpuTimes
from testbed.backends.protocol import Backend
from testbed.control.machine import estimate_memory, get_available_memory
from testbed.runner.groups import GroupResult, prepare_backends, run_group
from testbed.runner.workers import GroupWorker
from topologies.errors import InputError
from workloads.experiments.matrix import Group

logger = logging.getLogger(__name__)

MAX_SIMULATION_WORKERS = 8
INITIAL_TESTBED_COUNT = 2
WORKER_BYTES = {"simulation": 3e9, "emulation": 1e9}
"""The memory that is reserved for each process, apart from its testbed."""
LOW_UTILIZATION, HIGH_UTILIZATION = 0.3, 0.5
"""One more testbed runs if the CPUs are less busy than the first, and one fewer above the second."""
UTILIZATION_INTERVAL_S = 0.3


@contextmanager
def run_in_parallel(
    groups: list[Group], max_jobs: int | None = None
) -> Iterator[Iterator[GroupResult]]:
    """Check that `groups` can run here, then yield an iterator of their results as they finish.

    At most `max_jobs` run at once. Without it, emulated groups run one at a time.
    """
    if max_jobs is not None and (type(max_jobs) is not int or max_jobs < 1):
        raise InputError(f"jobs is {max_jobs!r}; expected a whole number of at least 1")
    with ExitStack() as stack:
        backends = prepare_backends(groups, stack)
        pools: dict[str, _WorkerPool] = {}
        for name in sorted(backends, key=lambda name: name == "emulation"):
            shared = [group for group in groups if group.backend == name and _can_share(group)]
            worker_count = _count_workers(name, shared, max_jobs)
            if worker_count > 1 and threading.active_count() == 1:  # a fork could deadlock
                pools[name] = _WorkerPool(shared, backends[name], worker_count, stack)
        pooled = {group for pool in pools.values() for group in pool.groups}
        exclusive = [group for group in groups if group not in pooled]
        if "emulation" in pools:
            pools["emulation"].start_first_testbed()
        elif emulated := next((g for g in exclusive if g.backend == "emulation"), None):
            backends["emulation"].start(emulated)
        pooled_results = chain.from_iterable(pool.run_groups(exclusive) for pool in pools.values())
        yield chain(pooled_results, (run_group(g, backends[g.backend]) for g in exclusive))


def _can_share(group: Group) -> bool:
    """Return whether `group` may run beside others.

    Outside programs, Open vSwitch and a scale that the user has set may need all the CPU time.
    """
    if any(trial.measures_cpu_time for trial in group.plan.trials):
        return False
    demand = group.plan.demand
    return group.backend == "simulation" or not (
        demand.runs_programs
        or demand.min_transfer_bytes is None
        or group.backend_spec.switch == "ovs"
        or group.fixed_scale is not None
    )


def _count_workers(backend_name: str, groups: list[Group], max_jobs: int | None) -> int:
    worker_count = min(len(os.sched_getaffinity(0)), max_jobs or MAX_SIMULATION_WORKERS)
    worker_bytes = WORKER_BYTES[backend_name]
    if backend_name == "emulation" and groups:
        worker_count = max_jobs or 1  # testbeds delay each other, so the user must ask for several
        topologies = {group.topology.name: group.topology for group in groups}.values()
        worker_bytes += max(map(estimate_memory, topologies))
    return min(worker_count, len(groups), int(get_available_memory() // worker_bytes))


class _ConcurrencyLimit:
    """The number of testbeds that may run, which follows the CPUs' utilization."""

    def __init__(self) -> None:
        self.value, self._cpu_times = INITIAL_TESTBED_COUNT, CpuTimes.read()

    def update(self, running_count: int) -> None:
        """Adapt the limit, given that `running_count` groups have been running."""
        if time.monotonic() >= self._cpu_times.wall_s + UTILIZATION_INTERVAL_S:
            earlier, self._cpu_times = self._cpu_times, CpuTimes.read()
            utilization = self._cpu_times.compute_utilization(earlier)
            self.value = running_count + (utilization < LOW_UTILIZATION)
            self.value = max(1, self.value - (utilization > HIGH_UTILIZATION))


class _WorkerPool:
    """`worker_count` processes for `groups`, which share one `backend`. They end with `stack`."""

    def __init__(
        self, groups: list[Group], backend: Backend, worker_count: int, stack: ExitStack
    ) -> None:
        self.groups, self._is_emulated = groups, groups[0].backend == "emulation"
        self._workers = [
            stack.enter_context(closing(GroupWorker(groups, backend))) for _ in range(worker_count)
        ]

    def start_first_testbed(self) -> None:
        """Raise if no testbed can start here."""
        self._workers[0].start_backend(self.groups[0])

    def run_groups(self, exclusive_groups: list[Group]) -> Iterator[GroupResult]:
        """Yield the results. A group that others may have disturbed joins `exclusive_groups`."""
        pending, running = deque(self.groups), dict[GroupWorker, Group]()
        overlapped_groups: set[Group] = set()
        limit, finished = _ConcurrencyLimit(), list[GroupResult]()
        while pending or running or finished:
            max_running = limit.value if self._is_emulated else len(self._workers)
            for worker in self._workers:
                if pending and len(running) < max_running and worker not in running:
                    running[worker] = pending.popleft()
                    worker.submit_group(running[worker])
            if len(running) > 1:
                overlapped_groups.update(running.values())
            yield from finished  # only now, so that the workers run while the caller stores them
            finished.clear()
            connections = [worker.connection for worker in running]
            readable = wait(connections, UTILIZATION_INTERVAL_S) if running else []
            if self._is_emulated:
                limit.update(len(running))
            for worker in [worker for worker in running if worker.connection in readable]:
                if result := worker.receive_result():
                    group = running.pop(worker)
                    if self._is_emulated and group in overlapped_groups and not _is_valid(result):
                        logger.info("group %d runs again at the end, alone", group.number)
                        exclusive_groups.append(group)
                    else:
                        finished.append(result)
        for worker in self._workers:
            worker.request_exit()
        for worker in self._workers:
            worker.close()


def _is_valid(result: GroupResult) -> bool:
    return bool(result.trials.filter(["valid", "times_valid"]).all(axis=None))
