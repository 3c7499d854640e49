"""Findings of the `locality` workload on ideal links."""

from tests.support.helpers import plan_matrix, simulate_parts
from workloads.network.locality.workload import Locality

LEAF_SPINE = "leaf-spine,spines=1,leaves=2,hosts=2,vms=2,rate=8Gbit"


def test_gap_equals_loopback_ratio():
    settings = {"size": "16MB", "pairs": 1, "loopback": [0.5, 1.25, 4], "topology.latency": 0}
    part = simulate_parts("locality", parts="locality", **settings)["locality"]
    sentence = Locality.findings(part).sentences[1]
    assert "is 1.25 (95% interval 1.25 to 1.25) times" in sentence
    assert "goes from 0.50 to 4.00" in sentence


def test_topology_loopback_is_baseline():
    part = simulate_parts(
        "locality", parts="locality", size="16MB", pairs=1, topology=f"{LEAF_SPINE},loopback=2Gbit"
    )
    throughput, gap, _ = Locality.findings(part["locality"]).sentences
    assert "1.97 Gbit/s host-local" in throughput
    assert "a loopback of 0.25 times" in throughput
    assert "is 0.25 (95% interval 0.25 to 0.25) times" in gap


def test_swept_topologies_may_lack_different_localities():
    settings = {"size": "16MB", "pairs": 1, "topology": LEAF_SPINE, "topology.vms": [0, 2]}
    section = Locality.findings(
        simulate_parts("locality", parts="locality", **settings)["locality"]
    )
    assert ["host-local" in text for text in section.sentences if "reached" in text] == [
        False,
        True,
    ]
    assert "Host-local time" in section.tables[1].columns
    (note,) = plan_matrix("locality", **settings).parts[0]["notes"]
    assert note.startswith("On leaf-spine,spines=1,leaves=2,hosts=2,rate=8Gbit,vms=0: Host-local")


def test_gap_with_unequal_host_rates():
    hosts = [
        {"name": name, "switch": "s", "rate": rate}
        for name, rate in (("a", "1Gbit"), ("b", "9Gbit"), ("c", "9Gbit"))
    ]
    part = simulate_parts(
        "locality",
        parts="locality",
        size="16MB",
        pairs=3,
        loopback=2,
        topology={"switches": ["s"], "hosts": hosts},
    )
    # Host-local flows get 2, 18 and 18 Gbit/s. In the rack's ring, two of three flows cross a's link
    # and get 1, 1 and 9 Gbit/s. The gap is (1 + 1 + 1/9) / (1/2 + 1/18 + 1/18) = 38/11.
    sentence = Locality.findings(part["locality"]).sentences[1]
    assert "is 3.45 (95% interval 3.45 to 3.45) times" in sentence
    assert "The configured rates alone give 3.45" in sentence
    assert "the trials' measured gap is 1.00 times that" in sentence

    # On ideal links both gaps are equal, so slow the rack down to tell them apart.
    trials = part["locality"].trials
    trials.loc[trials["locality"] == "rack", "completion_s"] *= 2
    sentence = Locality.findings(part["locality"]).sentences[1]
    assert "is 6.91 (95% interval 6.91 to 6.91) times" in sentence
    assert "The configured rates alone give 3.45" in sentence
    assert "the trials' measured gap is 2.00 times that" in sentence
