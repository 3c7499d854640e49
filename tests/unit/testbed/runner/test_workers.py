import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from testbed.runner.workers import map_in_processes


@pytest.fixture(autouse=True)
def use_two_cpus(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})


@pytest.fixture
def ignore_other_threads(monkeypatch):
    """The test runner may have some."""
    monkeypatch.setattr(threading, "active_count", lambda: 1)


@pytest.mark.usefixtures("ignore_other_threads")
def test_map_runs_unpicklable_arguments_in_child_processes_in_order():
    items = [lambda number=number: number**2 for number in range(5)]
    squares, pids = zip(*map_in_processes(lambda item: (item(), os.getpid()), items), strict=True)
    assert squares == (0, 1, 4, 9, 16)
    assert os.getpid() not in pids


@pytest.mark.usefixtures("ignore_other_threads")
def test_map_raises_the_error_of_a_child_process():
    with pytest.raises(ZeroDivisionError):
        map_in_processes(lambda number: 1 / number, [3, 2, 1, 0])


def test_map_does_not_fork_beside_another_thread():
    with ThreadPoolExecutor() as executor:
        pids = executor.submit(map_in_processes, lambda _: os.getpid(), range(4)).result()
    assert pids == [os.getpid()] * 4
