import numpy as np
import pytest

from tests.support.analyzed_fabrics import (
    GOODPUT_BPS,
    build_dumbbell,
    build_fabric,
    build_short_trunk,
    write_tables,
)
from topologies.errors import InputError
from topologies.infiniband.forwarding import ibsim
from topologies.parsing.host_lists import expand_host_list
from topologies.sources import load
from workloads.fabric_analysis import analyzer, bisection, cabling, failures
from workloads.fabric_analysis.network import engines
from workloads.fabric_analysis.network.ports import PortGraph
from workloads.fabric_analysis.report.sentences import list_findings


@pytest.fixture(autouse=True)
def use_fewer_patterns(monkeypatch):
    monkeypatch.setattr("workloads.fabric_analysis.routings.MAX_CREDIT_PATTERNS", 16)
    monkeypatch.setattr("workloads.fabric_analysis.placement.MAX_CANDIDATES", 60)


def analyze(source, node_count=None, engines=()):
    return analyzer.analyze_fabric(load(source), node_count, engines)[0]


def get_thresholds(analysis):
    return {threshold.pattern: threshold for threshold in analysis.routing.thresholds}


def test_dumbbell():
    """One of the three pairings is local. In the others, two flows each way share the cable."""
    analysis = analyze(build_dumbbell())
    assert analysis.effective_bisection_bandwidth == pytest.approx(2 / 3, abs=0.03)
    assert [link.route_count for link in analysis.links] == [4, 4]
    thresholds = get_thresholds(analysis)
    assert thresholds["all-to-all"].load_bps == pytest.approx(GOODPUT_BPS * 3 / 4)
    assert thresholds["shift"].load_bps == pytest.approx(GOODPUT_BPS / 2)
    assert thresholds["shift"].shift_distance == 2
    assert {thresholds["shift"].link.node, thresholds["shift"].link.peer} == {"a", "b"}
    # Four of the six rings cross the cable once each way, and two do so twice.
    assert thresholds["permutation"].load_bps == pytest.approx(GOODPUT_BPS)
    assert thresholds["permutation"].load_range_bps[0] == pytest.approx(GOODPUT_BPS / 2)
    assert analysis.confirmation.threshold == thresholds["shift"]
    assert [(rack.adapter_count, rack.oversubscription) for rack in analysis.racks] == [(2, 2)] * 2
    # Without the cable, only half of the local pairing is left: 1/3 * 1/2 of the mean 2/3.
    trunk = analysis.cable_failures.failures[0]
    assert (trunk.cable.node, trunk.cable.peer, trunk.route_count) == ("a", "b", 8)
    assert trunk.bandwidth_loss == pytest.approx(3 / 4, abs=0.06)
    assert len(trunk.cut_off_nodes) == 2
    assert analysis.cable_failures.candidate_count == len(analysis.cable_failures.failures) == 5


def test_one_switch_does_not_contend():
    analysis = analyze("leaf-spine,spines=0,leaves=1,hosts=4,vms=2,rate=10Gbit")
    assert analysis.effective_bisection_bandwidth == analysis.routing.credit.mean == 1
    assert not analysis.links
    for threshold in analysis.routing.thresholds:
        assert threshold.load_bps == pytest.approx(GOODPUT_BPS)
        assert not threshold.is_between_switches
    (switch,) = analysis.switch_failures.failures
    assert (switch.bandwidth_loss, switch.cut_off_nodes) == (1, ["h1", "h2", "h3", "h4"])
    assert [failure.bandwidth_loss for failure in analysis.cable_failures.failures] == [0.5] * 4


@pytest.mark.parametrize("routing", ["static", "ecmp"])
def test_failure_moves_routes_to_the_remaining_path(routing):
    """The only pairing crosses the direct cable, and after its failure the slower detour."""
    detour = [{"ends": [name, "c"], "rate": "4Gbit"} for name in "ab"]
    analysis = analyze(
        build_fabric({"a": 1, "b": 1, "c": 0}, [["a", "b"], *detour], routing=routing)
    )
    losses = {
        failure.cable.node + failure.cable.peer: failure.bandwidth_loss
        for failure in analysis.cable_failures.failures
    }
    assert losses == pytest.approx({"a1a": 1, "b1b": 1, "ab": 0.6, "ac": 0, "bc": 0})
    assert any("Idle links" in text and "4 in all" in text for text in list_findings(analysis))


def test_sample_of_failures_has_the_most_loaded_and_says_so(monkeypatch):
    monkeypatch.setattr(failures, "CABLE_EFFORT", failures.Effort(8, 8, 0, 3, 0))
    analysis = analyze(build_short_trunk())
    ranking = analysis.cable_failures
    assert (len(ranking.failures), ranking.candidate_count) == (3, 26)
    assert (
        sum("c" in (f.cable.node, f.cable.peer) and f.route_count == 72 for f in ranking.failures)
        == 2
    )
    assert any("a sample, 3 of 26" in text for text in list_findings(analysis))


def test_short_trunk_is_the_first_finding():
    """Each of the 2 cables to `c` carries the routes from 12 sources to 3 nodes, of 17 each."""
    analysis = analyze(build_short_trunk())
    (trunk,) = analysis.short_trunks
    assert (trunk.switch, trunk.peer, trunk.cable_count, trunk.expected_cable_count) == (
        "c",
        "top",
        2,
        3,
    )
    assert trunk.all_to_all_load_bps == pytest.approx(GOODPUT_BPS * 17 / 36)
    assert list_findings(analysis)[0].startswith("Uneven cabling: c has 2 cables to top where")
    assert analysis.confirmation.threshold.load_bps == trunk.all_to_all_load_bps
    assert analysis.racks[0].switch == "c"


def test_missing_trunk_is_found_and_regular_fabrics_have_none():
    def find_short_trunks(source):
        graph = PortGraph(load(source))
        trunks = cabling.find_short_trunks(graph, np.ones(len(graph.ports)))
        return [(trunk.switch, trunk.peer, trunk.cable_count) for trunk in trunks]

    links = [[leaf, spine] for leaf in "abcd" for spine in "xyz"]
    host_counts = dict.fromkeys("abcd", 2) | dict.fromkeys("xyz", 0)
    assert find_short_trunks(build_fabric(host_counts, links[1:])) == [("a", "x", 0)]
    for source in (build_fabric(host_counts, links), "fat-tree,k=6", "torus,3,3", "tree,2,3"):
        assert find_short_trunks(source) == []


def test_degraded_cable_that_limits_the_fabric_is_the_first_finding():
    links = [["a", "top"], ["b", "top"], {"ends": ["c", "top"], "rate": "1Gbit"}]
    analysis = analyze(build_fabric(dict.fromkeys("abc", 2) | {"top": 0}, links))
    (cable,) = analysis.degraded_cables
    assert cable.all_to_all_load_bps == pytest.approx(GOODPUT_BPS / 10 * 5 / 8)
    assert list_findings(analysis)[0].startswith("1 degraded cable, the worst: c:3 to top:3")


def test_pairs_stay_within_their_plane():
    metal = [{"name": f"n{number}", "switch": ["a", "b"]} for number in range(4)]
    analysis = analyze({"switches": ["a", "b"], "metal": metal})
    assert (analysis.effective_bisection_bandwidth, analysis.unrouted_pair_count) == (1, 0)
    for failure in analysis.switch_failures.failures:
        assert (failure.bandwidth_loss, failure.cut_off_nodes) == (pytest.approx(0.5), [])


def test_unrouted_pairs_are_named_and_load_no_link(tmp_path):
    keys = build_dumbbell()
    lids = write_tables(keys, tmp_path / "tables", {("b", "b1"): None})
    analysis = analyze(keys | {"tables": str(tmp_path / "tables")})
    assert analysis.unrouted_pair_count == 3
    assert {link.node: link.route_count for link in analysis.links} == {"a": 2, "b": 4}
    assert f"switch b has no entry for LID {lids['b1']} " in list_findings(analysis)[0]
    # The local pairing loses 1 of 4 flows. In the others, the rates are 0, 1, 1/2 and 1/2.
    assert analysis.effective_bisection_bandwidth == pytest.approx(3 / 12 + 2 / 6, abs=0.02)


def test_unconverged_credit_solves_give_no_figure(monkeypatch):
    monkeypatch.setattr(bisection, "CREDIT_LIMITS", (0, 0.0))
    analysis = analyze(build_dumbbell(6))
    assert analysis.routing.credit is None
    assert any("converges for too few" in text for text in list_findings(analysis))


def test_placement_fills_the_rack_that_holds_the_job():
    """In a random pair of the 7 nodes, 9 of 21 are local, and the others get a tenth."""
    keys = build_fabric({"a": 3, "b": 4}, [{"ends": ["a", "b"], "rate": "1Gbit"}])
    placement = analyze(keys, 4).placement
    assert expand_host_list(placement.host_list) == ["b1", "b2", "b3", "b4"]
    assert placement.bandwidth_bps == pytest.approx(GOODPUT_BPS)
    # Of the 35 choices, 18 have two nodes on each side, and 16 have three on one.
    expected_share = (1 + 18 * (1 / 3 + 2 / 3 * 0.05) + 16 * 0.55) / 35
    assert placement.random_bandwidth_bps / GOODPUT_BPS == pytest.approx(expected_share, abs=0.08)


def test_placement_scatters_a_job_that_would_overload_its_racks():
    """With one node in each rack no uplink is shared, and with two it often is."""
    placement = analyze("leaf-spine,spines=1,leaves=8,hosts=2,vms=0,rate=10Gbit", 8).placement
    assert placement.bandwidth_bps == pytest.approx(GOODPUT_BPS)
    assert placement.gain > 0.1


@pytest.mark.parametrize(
    ("source", "node_count", "message"),
    [
        (build_dumbbell(), 5, "at most the 4"),
        (build_dumbbell(), 0, "at least 2"),
        ("leaf-spine,spines=0,leaves=1,hosts=1", None, "nothing to analyze"),
    ],
)
def test_bad_input(source, node_count, message):
    with pytest.raises(InputError, match=message):
        analyze(source, node_count)


def test_engine_uses_its_own_tables_on_the_same_patterns(tmp_path):
    """The loaded tables leave the second cable idle, and OpenSM gives it half of the routes."""
    keys = build_dumbbell(cable_count=2)
    changes = {(switch, f"{other}{n}"): 3 for switch, other in ("ab", "ba") for n in (1, 2)}
    write_tables(keys, tmp_path / "tables", changes)
    analysis = analyze(keys | {"tables": str(tmp_path / "tables")}, engines=["minhop"])
    assert sorted(link.route_count for link in analysis.links) == [0, 0, 4, 4]
    assert analysis.effective_bisection_bandwidth == pytest.approx(2 / 3, abs=0.03)
    (engine,) = analysis.engines
    assert engine.result.max_min.mean == 1


@pytest.mark.parametrize(
    ("module", "name", "value", "reason"),
    [
        (engines, "MAX_TABLE_ENTRIES", 11, "more than 11 entries"),
        (engines, "TIMEOUT_S", 0, "timeout"),
        (ibsim, "PROGRAM_PATH", "/nonexistent", "apt-get install opensm"),
    ],
)
def test_engine_without_a_result_has_a_reason(monkeypatch, module, name, value, reason):
    monkeypatch.setattr(module, name, value)
    analysis = analyze(build_dumbbell(), engines=["minhop"])
    assert analysis.engines[0].result is None
    assert any(
        "No figure for minhop" in text and reason in text for text in list_findings(analysis)
    )
