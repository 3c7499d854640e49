"""Generated popularity curves, and the requests sampled from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from topologies.errors import InputError
from workloads.replay import hotspots


@given(st.integers(0, 10**6), st.sampled_from(hotspots.HOTSPOT_CLASSES))
def test_generated_sets_have_requested_class_and_grow_monotonically(seed, hotspot_class):
    sets = hotspots.generate(seed, hotspot_class)
    assert hotspots.classify_curve(sets.curve()) == hotspot_class
    assert (sets.curve() == hotspots.generate(seed, hotspot_class).curve()).all()
    stages = [sets.normal, sets.popular, *map(sets.curve, (0, 0.5, 1))]
    assert (np.diff(stages, axis=0) >= 0).all()
    assert np.shape(stages) == (5, 100)
    assert np.min(stages) >= 1
    assert np.max(stages) <= 1000
    assert (sets.curve(1)[: len(sets.hot)] == sets.flash).all()


def test_unreachable_class_is_rejected():
    with pytest.raises(InputError, match="no curve of class D"):
        hotspots.generate(1, "D", spread=0.1)


def test_typical_curves_match_their_class():
    curves = hotspots.compute_typical_curves().values()
    assert [hotspots.classify_curve(curve) for curve in curves] == list("ABCDE")


def test_flash_crowd_increases_hot_item_share():
    sets = hotspots.generate(1, hot_items=2, spread=0.2)
    shards = hotspots.sample_flash_crowd(sets, 40_000, np.random.default_rng(1))
    for growth, stage in ((0, shards[:2000]), (1, shards[-2000:])):
        expected_share = sets.curve(growth)[:2].sum() / sets.curve(growth).sum()
        assert np.mean(stage < 2) == pytest.approx(expected_share, abs=0.04)
    assert np.mean(shards[-2000:] < 2) > np.mean(shards[:2000] < 2) + 0.2
