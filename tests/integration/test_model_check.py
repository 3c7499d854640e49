"""The comparison of an emulated trial with the simulation, and when a trial runs again."""

import asyncio

import pytest
from msgspec.structs import replace

import testbed
from testbed.backends.emulation import backend
from testbed.backends.emulation.checks.model import compare_with_simulation
from testbed.backends.emulation.session import open_session
from testbed.backends.emulation.validation import LIMITS
from testbed.control.messages import Setup
from testbed.control.scale import Scale
from testbed.runner.groups import run_locally
from testbed.runner.planning import plan_experiment
from topologies.sources import load
from workloads.lab import sleep_until
from workloads.workload import Outcome, Trial

EXPERIMENT = {
    "topology": "leaf-spine,spines=2,leaves=2,hosts=2,vms=0,rate=8Gbit",
    "repeats": 1,
    "workload": "traffic",
    "settings": {"pattern": "pairs", "pairs": [["n1", "n3"]], "size": "100MB"},
}


@pytest.fixture
def recordings(monkeypatch):
    """Return the list of all recordings, which includes those of discarded trials."""
    recordings, record_trial = [], backend.record_trial

    def record_and_store(*arguments):
        recordings.append(record_trial(*arguments))
        return recordings[-1]

    monkeypatch.setattr(backend, "record_trial", record_and_store)
    return recordings


def run_trial(**keys):
    with run_locally(plan_experiment(EXPERIMENT | keys, lambda spec: spec).groups) as results:
        return next(results).trials.iloc[0]


def test_model_check_alone_fails_shaper_that_is_20_percent_low(monkeypatch, recordings):
    for check in LIMITS.keys() - {"model_error"}:
        monkeypatch.setitem(LIMITS, check, float("inf"))
    record_trial = backend.record_trial

    def record_with_slow_shaper(session, *arguments):
        topology = session.setup.topology.with_link("leaf2", "n3", rate_bps=0.8 * 8e9)
        session.client.change(topology, session.setup.scale)  # the session does not know of it
        return record_trial(session, *arguments)

    monkeypatch.setattr(backend, "record_trial", record_with_slow_shaper)
    trial = run_trial(scale=32)
    assert not trial["valid"]
    assert trial["model_error"] == pytest.approx(1 / 0.8 - 1, abs=0.05)
    assert trial["reason"].startswith("the disagreement with the simulation is")
    assert "from n1 to n3" in trial["reason"]
    assert len(recordings) == 2


def test_model_check_applies_event_that_fast_trial_has_missed(monkeypatch):
    """The transfer needs 101.6 ms, and ends before the outage only because its links are 10% fast."""
    record_trial = backend.record_trial

    def record_with_fast_shapers(session, *arguments):
        topology = session.setup.topology.with_links(lambda link: replace(link, rate_bps=8.8e9))
        session.client.change(topology, session.setup.scale)
        return record_trial(session, *arguments)

    monkeypatch.setattr(backend, "record_trial", record_with_fast_shapers)
    link = {"link": ["n1", "leaf1"]}
    events = [link | {"at": "101ms", "state": "down"}, link | {"at": "1s", "state": "up"}]
    trial = run_trial(scale=64, byte_scale=10, events=events)
    assert trial["model_error"] == pytest.approx(0.9, abs=0.02)


def test_errors_do_not_add_up_along_chain_of_transfers():
    async def send_in_sequence(lab):
        for _ in range(40):
            await lab.transfer("n1", "n2", 250_000, "test")
        return Outcome({})

    topology = load("leaf-spine,spines=1,leaves=1,hosts=2,vms=0,rate=100Mbit")
    with open_session(Setup(topology, Scale(step_s=0.5e-3))) as session:
        session.client.change(
            topology.with_links(lambda link: replace(link, rate_bps=110e6)), session.setup.scale
        )
        recording = backend.record_trial(session, Trial({}, send_in_sequence))
    error = compare_with_simulation(recording, 250_000, in_sum=True).error
    assert error == pytest.approx(1 - 100 / 110, abs=0.04)


def test_group_with_unexplained_bytes_does_not_run_again(monkeypatch, recordings):
    for check in LIMITS:
        monkeypatch.setitem(LIMITS, check, -1 if check == "counter_error" else float("inf"))
    assert "the counter of" in run_trial()["reason"]
    assert len(recordings) == 1


@pytest.mark.parametrize(
    ("check", "step_factors"), [("cpu_busy", [1, 2]), ("timing_error", [1, 1])]
)
def test_restart_halves_rates_and_widens_step_only_for_overload(
    monkeypatch, recordings, check, step_factors
):
    for name in LIMITS:
        monkeypatch.setitem(LIMITS, name, -1 if name == check else float("inf"))
    monkeypatch.setattr(backend, "MAX_RESTARTS", 1)
    assert not run_trial()["valid"]
    first, second = scales = [recording.setup.scale for recording in recordings]
    assert (second.rate, second.bytes) == (2 * first.rate, first.bytes)
    assert [scale.step_s / first.step_s for scale in scales] == step_factors


def test_marginal_timing_error_restarts_slightly_slower(monkeypatch, recordings):
    """The shaper's burst is 2.5% of the transfer, and 1.9% at 1.3 times the scale."""
    for name in LIMITS:
        monkeypatch.setitem(LIMITS, name, 0.024 if name == "timing_error" else float("inf"))
    assert run_trial()["valid"]
    first, second = (recording.setup.scale for recording in recordings)
    assert second.rate == pytest.approx(1.3 * first.rate)


def test_later_repeats_start_at_the_speed_of_the_restart(monkeypatch, recordings):
    for name in LIMITS:
        monkeypatch.setitem(LIMITS, name, -1 if name == "cpu_busy" else float("inf"))
    monkeypatch.setattr(backend, "MAX_RESTARTS", 1)
    experiment = EXPERIMENT | {"repeats": 2, "matrix": {"topology.spines": [1, 2]}}
    groups = plan_experiment(experiment, lambda spec: spec).groups
    with run_locally(groups) as results:
        list(results)
    rates = [recording.setup.scale.rate for recording in recordings]
    assert [rate / rates[0] for rate in rates] == [1, 2, 2, 1, 2, 2]


def test_error_near_saturation_is_that_of_the_link_rate():
    """At 97% load, a link that is 4% slow builds a queue, and 2% more bytes would not."""
    topology = load("leaf-spine,spines=1,leaves=1,hosts=2,vms=0,rate=100Mbit")
    gap_s = 8 * 250_000 / (0.97 * 100e6 * topology.efficiency)

    async def send_paced(lab):
        futures = []
        for index in range(40):
            await sleep_until(lab, index * gap_s)
            futures.append(lab.transfer("n1", "n2", 250_000, "test"))
        await asyncio.gather(*futures)
        return Outcome({})

    with open_session(Setup(topology, Scale(step_s=0.5e-3, steps_per_window=8))) as session:
        session.client.change(
            topology.with_links(lambda link: replace(link, rate_bps=96e6)), session.setup.scale
        )
        recording = backend.record_trial(session, Trial({}, send_paced))
    error = compare_with_simulation(recording, 250_000, in_sum=True).error
    assert error == pytest.approx(100 / 96 - 1, abs=0.02)


def test_report_names_the_checks_that_applied_under_ecmp(tmp_path):
    results = testbed.run(EXPERIMENT, tmp_path, {"topology.routing": ["static", "ecmp"]})
    assert list(results.trials["model_error"].isna()) == [False, True]
    report = (tmp_path / "report.html").read_text()
    assert "1 valid trial differed by at most" in report
    assert "1 trial with paths that ECMP selects could not be simulated" in report
    assert "Agreement with the simulation" in report
