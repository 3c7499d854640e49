"""The `backpressure` workload on the simulation, with expected values from arithmetic."""

import pytest

import testbed
from testbed.runner.reporting import build_sections
from topologies.errors import InputError
from topologies.sources import load
from workloads.memory import MemoryLab
from workloads.network.backpressure.workload import Backpressure
from workloads.workload import NotApplicableError

GOODPUT_BPS = 12e9 * 4040 / 4106
SEED = 1001
"""That of an experiment's first repeat."""


def build_graph(switch_by_node):
    """Return bare-metal nodes on two switches, with 12 Gbit/s on every link."""
    return {
        "rate": "12Gbit",
        "latency": 0,
        "switches": ["left", "right"],
        "metal": [{"name": name, "switch": switch} for name, switch in switch_by_node.items()],
        "links": [["left", "right"]],
    }


def load_single_switch(machine_count):
    return load(f"leaf-spine,spines=1,leaves=1,hosts={machine_count}")


def list_transfers(topology, trial, sharing="max-min"):
    """Run `trial`, and return the transfers of its victims and those of its incast."""
    lab = MemoryLab(topology, SEED, sharing)
    lab.run(trial.run)
    return [[t for t in lab.transfers if t.purpose == purpose] for purpose in ("victim", "incast")]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The first of three senders and one victim are on the left switch, and all others on the right."""
    names = [f"n{number}" for number in range(1, 7)]
    # The roles depend only on the seed and the order of the nodes, so a first plan reveals them.
    probe = load(build_graph(dict.fromkeys(names, "right") | {"n1": "left"}))
    plan = Backpressure(senders=(1, 3)).plan(probe, SEED)
    (victim, _), (first_sender,) = list_transfers(probe, plan.trials[1])
    left_nodes = {victim.src: "left", first_sender.src: "left"}
    topology = build_graph(dict.fromkeys(names, "right") | left_nodes)
    settings = {"topology": topology, "repeats": 1, "senders": [1, 3]}
    return testbed.run("backpressure", tmp_path_factory.mktemp("backpressure") / "run", settings)


@pytest.mark.parametrize(
    ("sharing", "sender_count", "expected_share"),
    [
        ("max-min", 0, 1),
        ("credit", 0, 1),
        # The victim and the first sender share the link between the switches.
        ("max-min", 1, 1 / 2),
        ("credit", 1, 1 / 2),
        # That sender gets a third of the receiver's link. The victim takes the rest of the shared
        # link under max-min sharing, and only as much as the sender under credits.
        ("max-min", 3, 2 / 3),
        ("credit", 3, 1 / 3),
    ],
)
def test_victim_throughput(results, sharing, sender_count, expected_share):
    trial = results.trusted.set_index(["sharing", "sender_count"]).loc[sharing, sender_count]
    assert trial["min_victim_throughput_bps"] == pytest.approx(expected_share * GOODPUT_BPS)
    # The victim in the opposite direction shares no port.
    assert trial["victim_throughput_bps"] == pytest.approx((1 + expected_share) / 2 * GOODPUT_BPS)


def test_findings_are_relative_to_baseline(results):
    section = build_sections(results)["backpressure"]
    max_min, credit = section.sentences
    assert "max-min" in max_min
    assert "Beside 3 senders they keep 83%" in max_min
    assert "victim keeps 67%" in max_min
    assert "Beside 3 senders they keep 67%" in credit
    assert "victim keeps 33%" in credit
    worst_victim_percentages = [series.y for series in section.figures[1].series]
    assert worst_victim_percentages[0] == pytest.approx([50, 200 / 3])
    assert worst_victim_percentages[1] == pytest.approx([50, 100 / 3])
    assert [row["Victims slowed"] for row in section.tables[0].rows] == ["0%", "50%", "50%"] * 2


@pytest.mark.parametrize("sharing", ["max-min", "credit"])
@pytest.mark.parametrize("source", ["default", "default,routing=ecmp,oversubscription=8"])
def test_incast_outlasts_same_victims_on_other_machines(source, sharing):
    topology = load(source)
    victim_sets = set()
    plan = Backpressure().plan(topology, SEED)
    for trial, sender_count in zip(plan.trials, [0, 1, 2, 4, 8], strict=True):
        victims, incast = list_transfers(topology, trial, sharing)
        victim_sets.add(frozenset((victim.src, victim.dst) for victim in victims))
        machines = {topology.host_of(name) for t in incast for name in (t.src, t.dst)}
        assert not machines & {topology.host_of(name) for t in victims for name in (t.src, t.dst)}
        assert len(machines) == (sender_count + 1 if sender_count else 0)
        last_end_s = max(victim.end_s for victim in victims)
        assert sum(t.seconds for t in incast) == pytest.approx(sender_count * last_end_s)
    assert [len(pairs) for pairs in victim_sets] == [16 - 8 - 1]


def test_victims_setting_limits_flow_count():
    topology = load("default")
    victims, _ = list_transfers(topology, Backpressure(victims=3).plan(topology, SEED).trials[0])
    assert len(victims) == 3


def test_sender_count_beyond_fabric_is_skipped_with_note():
    plan = Backpressure(senders=(14, 13, 2)).plan(load("default"), SEED)
    assert [trial.settings["sender_count"] for trial in plan.trials] == [0, 2, 13]
    (note,) = plan.notes
    assert "incast of 14 needs 17 machines" in note


def test_single_switch_has_note():
    (note,) = Backpressure().plan(load_single_switch(5), SEED).notes
    assert "one switch" in note


def test_four_machines_are_too_few():
    with pytest.raises(NotApplicableError, match=r"needs 5 machines.* has 4"):
        Backpressure().plan(load_single_switch(4), SEED)


def test_run_on_too_few_machines_writes_nothing(tmp_path):
    settings = {"topology": "leaf-spine,spines=1,leaves=2,hosts=1"}
    with pytest.raises(InputError, match="needs 5 machines"):
        testbed.run("backpressure", tmp_path / "run", settings)
    assert not (tmp_path / "run").exists()
