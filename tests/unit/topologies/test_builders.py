import pytest

from topologies.sources import load
from topologies.summary import summarize_topology


def get_summary_values(source, *keys):
    summary = summarize_topology(load(source))
    return tuple(summary[key] for key in keys)


@pytest.mark.parametrize("k", [2, 4, 8])
def test_fat_tree_node_and_link_counts(k):
    actual = get_summary_values(
        f"fat-tree,k={k},vms=3", "switches", "hosts", "vms", "cables", "oversubscription"
    )
    assert actual == (5 * k**2 // 4, k**3 // 4, 3 * k**3 // 4, 3 * k**3 // 4, 1)


def test_leaf_spine_oversubscription():
    assert get_summary_values(
        "leaf-spine,spines=2,leaves=4,hosts=4,vms=8", "vms", "oversubscription"
    ) == (
        128,
        2,
    )
    assert get_summary_values("leaf-spine,hosts=6,oversubscription=1.5", "oversubscription") == (
        1.5,
    )


def test_fat_tree_with_over_25000_nodes():
    assert len(load("fat-tree,k=32,vms=2").nodes) > 25_000
