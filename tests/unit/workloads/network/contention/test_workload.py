"""Plans of the `contention` workload: their steps, and topologies that lack a tier."""

import pytest

import testbed
from tests.support.helpers import plan_matrix, simulate_parts
from topologies.errors import InputError


@pytest.mark.parametrize(
    ("topology", "note"),
    [
        ("hadoop-virt", "The core links were skipped"),
        ("fat-tree,vms=0", "no host has two VMs"),
        ("leaf-spine,hosts=2,uplink=400Gbit", "rack uplinks cannot be the first to saturate"),
    ],
)
def test_unavailable_tier_is_noted(topology, note):
    assert note in " ".join(plan_matrix("contention", topology=topology).parts[0]["notes"])


def test_empty_plan_is_rejected_unless_it_is_a_finding():
    with pytest.raises(InputError, match=r"nothing can run: .* two VMs"):
        plan_matrix("hadoop-job", mode="distributed", topology="leaf-spine,vms=0")
    assert not plan_matrix("contention", bottleneck="core", topology="hadoop-virt").groups


def test_ramp_saturates_one_adapter_of_bare_metal_node(tmp_path):
    metal = [{"name": name, "switch": ["leaf", "leaf"]} for name in "abc"]
    settings = {"topology": {"switches": ["leaf"], "metal": metal}, "backend": "simulation"}
    settings |= {"repeats": 1, "bottleneck": "host", "arrivals": "paced", "loads": [0.9]}
    step = testbed.run("contention", tmp_path, settings).trials.iloc[-1]
    assert step["busiest_port"] == step["aimed_port"]
    assert step["busiest_use"] == pytest.approx(0.9 * (4092 + 14) / (4092 - 52), rel=0.01)


def test_only_overloaded_default_step_has_full_length():
    part = simulate_parts({"workload": "contention"}, step_length=80, repeats=1)["contention"]
    transfer_counts = part.table("transfers").groupby("trial").size()
    assert list(transfer_counts) == [10, 10, 10, 88]
