from types import SimpleNamespace

import pandas as pd

from analysis.report.validity import (
    build_agreement_chart,
    build_validity_tables,
    summarize_validity,
)


def test_sentence_chart_and_table_cover_the_same_trials():
    trials = pd.DataFrame(
        {
            "valid": [True, True, True, False],
            "times_valid": [True, None, False, None],
            "model_error": [0.01, 0.02, 0.5, 0.9],
            "counter_error": [0.001, 0.001, 0.004, 0.9],
        }
    ).assign(trial=range(4), group=range(4), part="command", reason="", unmodelled="")
    limits = {"model_error": 0.1, "counter_error": 0.01}
    manifest = {"planned_trials": 4, "limits": limits}
    results = SimpleNamespace(trials=trials, trusted=trials[:3], manifest=manifest)
    assert "2 valid trials differed by at most 2.0%" in " ".join(summarize_validity(results))
    assert build_agreement_chart(results).series[0].y == [1, 2]
    table = build_validity_tables(results)[0]
    assert [(row["Worst"], row["Trials checked"]) for row in table.rows] == [
        ("0.4%", "3"),
        ("2.0%", "2"),
    ]
    assert "omit 1 trial" in table.caption
