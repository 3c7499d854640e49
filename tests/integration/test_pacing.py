"""Adaptive time dilation on a live testbed."""

import asyncio
import random
from itertools import cycle, pairwise

import pytest

from testbed.backends.emulation.lab import LabOptions
from testbed.backends.emulation.recording import record_trial
from testbed.backends.emulation.session import open_session
from testbed.control.messages import Setup
from testbed.control.scale import Scale
from topologies.sources import load
from workloads.workload import Outcome, Trial

RATE_BPS = 50e6
GOODPUT_BYTES_PER_S = RATE_BPS / 8 * 4040 / 4106
PACED = LabOptions(is_paced=True)


@pytest.fixture(scope="module")
def session():
    topology = load(f"leaf-spine,spines=1,leaves=1,hosts=4,vms=0,rate={RATE_BPS:.0f}bit")
    with open_session(Setup(topology, Scale(step_s=4e-3, steps_per_window=8))) as session:
        yield session


def run_trial(session, run, options=PACED):
    async def run_without_metrics(lab):
        await run(lab)
        return Outcome({})

    recording = record_trial(session, Trial({}, run_without_metrics), options)
    assert not recording.failure
    return recording.lab


def send_for(lab, duration_s):
    return lab.transfer("n1", "n2", duration_s * GOODPUT_BYTES_PER_S, "test")


def list_slowdowns(lab):
    return [1 / mark.speed for mark in lab.clock.marks if mark.speed]


def test_transfer_time_is_independent_of_slowdown_changes(session):
    """A clock that changed together with the shapers would add a computed 7%."""

    async def change_at_random_times(lab):
        transfer, rng = send_for(lab, 1.5), random.Random(1)
        for slowdown in cycle([2, 0.5]):
            await asyncio.sleep(rng.uniform(0.02, 0.04))
            lab.engines.pacer.set_slowdown(slowdown)
            if transfer.done():
                break
        lab.engines.pacer.set_slowdown(1)

    lab = run_trial(session, change_at_random_times, LabOptions())
    assert len(list_slowdowns(lab)) > 20
    assert lab.transfers[0].seconds == pytest.approx(1.5, rel=0.035)


def test_light_load_runs_faster_and_next_trial_has_nominal_rates(session):
    lab = run_trial(session, lambda lab: send_for(lab, 1))
    wall_s = sum(
        end.wall_s - start.wall_s for start, end in pairwise(lab.clock.marks) if start.speed
    )
    assert wall_s < 0.8
    assert lab.transfers[0].seconds == pytest.approx(1, rel=0.05)
    lab = run_trial(session, lambda lab: send_for(lab, 0.5), LabOptions())
    assert list_slowdowns(lab) == [1]
    assert lab.transfers[0].seconds == pytest.approx(0.5, rel=0.05)


def test_burst_of_starts_slows_trial_down(session):
    async def start_burst(lab):
        first_transfer = send_for(lab, 0.2)
        await asyncio.sleep(0.1)
        burst = [lab.transfer("n3", "n4", 1000, "test") for _ in range(300)]
        await asyncio.gather(first_transfer, *burst)

    assert max(list_slowdowns(run_trial(session, start_burst))) > 1


def test_steady_load_keeps_its_rate_after_paced_phase(session):
    async def start_load(lab):
        await send_for(lab, 0.3)
        assert lab.clock.slowdown < 1
        lab.start_load("n3", "n2", GOODPUT_BYTES_PER_S * 8 / 2)
        await send_for(lab, 0.4)

    _, beside_load, _ = run_trial(session, start_load).transfers
    assert beside_load.seconds == pytest.approx(0.8, rel=0.07)
