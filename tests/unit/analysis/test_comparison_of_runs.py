from dataclasses import replace

import testbed
from analysis.comparison import compare_runs

EXPERIMENT = {"workload": "tests.support.computing:Computing", "matrix": {"level": [1, 2, 3]}}


def test_compare_requires_significance_and_threshold(tmp_path):
    single = {"workload": EXPERIMENT["workload"], "repeats": 5}

    def is_changed(level, seed=1):
        other = testbed.run(single, tmp_path / f"{level}-{seed}", {"level": level, "seed": seed})
        return any(change.is_real for change in compare_runs(base, other, 0.1).changes)

    base = testbed.run(single, tmp_path / "base")
    assert [is_changed(1.0), is_changed(1.05), is_changed(1.2), is_changed(1.2, seed=2)] == [
        False,
        False,
        True,
        False,
    ]


def test_compare_detects_changed_tier_bytes(tmp_path):
    run = testbed.run(EXPERIMENT, tmp_path)
    a, b = (replace(run, trials=run.trials.assign(host_tier_bytes=sent)) for sent in (1000, 2000))
    assert {change.metric for change in compare_runs(a, b, 0.1).changes if change.is_real} == {
        "host_tier_bytes"
    }
