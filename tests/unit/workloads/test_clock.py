import asyncio
import fcntl
import math
import os
import resource
import time

import pytest

from topologies.sources import load
from workloads.clock import Clock
from workloads.memory import MemoryLab

pytestmark = pytest.mark.timeout(20)


@pytest.mark.parametrize("start_s", [2.0**25, 1.6e9, 1e15])
def test_transfers_complete_at_large_times(start_s):
    topology = load("leaf-spine,spines=1,leaves=1,hosts=2,vms=1,rate=8Gbit,latency=0")
    sizes = [1e9, 1234567, 7654321, 1]

    async def run_trial(lab):
        await asyncio.sleep(start_s)
        for size in sizes:
            await lab.transfer("h1-vm1", "h2-vm1", size, "test")
        return lab.now - start_s

    expected_s = sum(sizes) / 1e9 / topology.efficiency
    tolerance_s = 2 * len(sizes) * math.ulp(start_s)
    assert MemoryLab(topology).run(run_trial) == pytest.approx(expected_s, abs=tolerance_s)


@pytest.fixture
def high_descriptor_pipe():
    """Yield the read end, numbered 1024 or above, and the write end of a pipe."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    read_fd, write_fd = os.pipe()
    high_fd = fcntl.fcntl(read_fd, fcntl.F_DUPFD_CLOEXEC, 1024)
    yield high_fd, write_fd
    for fd in (read_fd, write_fd, high_fd):
        os.close(fd)
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_running_clock_serves_timers_and_descriptors_above_1023(high_descriptor_pipe):
    read_fd, write_fd = high_descriptor_pipe
    clock = Clock()

    async def read_byte():
        clock.hold()
        loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(read_fd, is_readable.set)
        loop.call_later(200e-6, os.write, write_fd, b"x")
        await is_readable.wait()
        loop.remove_reader(read_fd)
        clock.release()
        return os.read(read_fd, 1)

    assert clock.run(read_byte()) == b"x"


@pytest.mark.parametrize("timer_s", [None, 0.03])
def test_clock_stops_when_release_was_due_unless_a_timer_has_run_since(timer_s):
    clock, timer_times_s = Clock(), []
    descriptor = os.timerfd_create(time.CLOCK_MONOTONIC)

    async def release_late():
        loop, is_released = asyncio.get_running_loop(), asyncio.Event()

        def release():
            loop.remove_reader(descriptor)
            clock.release(clock.marks[-1].wall_s + 0.02)
            is_released.set()

        def record_time():
            timer_times_s.append(clock.now())
            os.timerfd_settime(descriptor, initial=0.05)

        loop.add_reader(descriptor, release)
        loop.call_later(timer_s or 0, record_time)
        clock.hold()
        await is_released.wait()
        return clock.now()

    stop_s = clock.run(release_late())
    os.close(descriptor)
    earliest_s = max(0.02, *timer_times_s)
    assert earliest_s - 1e-9 <= stop_s < earliest_s + 0.025


def test_slowdown_applies_from_its_wall_clock_time():
    clock = Clock(time_dilation=2)
    clock.hold()
    start_wall_s = clock.marks[-1].wall_s
    clock.set_slowdown(4, start_wall_s + 1)
    assert clock.to_trial_time(start_wall_s + 1) == pytest.approx(1 / 2)
    assert clock.to_trial_time(start_wall_s + 3) == pytest.approx(1 / 2 + 2 / 8)
