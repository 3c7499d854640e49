"""Random experiments on both back ends, compared transfer by transfer."""

import pytest
from msgspec.structs import replace

from testbed.runner.groups import run_locally
from testbed.runner.planning import plan_experiment
from tests.support.draws import draw_experiment

MAX_ERROR = 0.1


def run_draw(experiment, start_times_s, backend):
    """Return the trial's row, and each flow's time from its scheduled start to its end."""
    matrix = plan_experiment(experiment, lambda spec: replace(spec, backend=backend))
    with run_locally(matrix.groups) as results:
        (result,) = results
    transfers = result.tables["transfers"].query("purpose == 'traffic'")
    # Flows that start together differ in their pair or their size.
    ordered = transfers.sort_values("start_s", kind="stable").assign(due_s=start_times_s)
    ordered = ordered.set_index(["src", "dst", "bytes"]).sort_index()
    return result.trials.iloc[0], ordered["end_s"] - ordered["due_s"]


@pytest.mark.parametrize(
    ("seeds", "min_valid_count"),
    [
        (range(4), 3),
        pytest.param(range(100, 300), 180, marks=[pytest.mark.slow, pytest.mark.timeout(3600)]),
    ],
)
def test_valid_emulated_transfers_agree_with_simulation(tmp_path, seeds, min_valid_count):
    errors = {}
    for seed in seeds:
        draw = draw_experiment(seed, tmp_path / f"{seed}.csv")
        _, simulated_s = run_draw(*draw, "simulation")
        trial, emulated_s = run_draw(*draw, "emulation")
        if trial["valid"]:
            errors[seed] = (emulated_s / simulated_s - 1).abs().max(skipna=False)
        print(f"draw {seed}: {errors.get(seed) or trial['reason']}")
    print(f"{len(errors)} of {len(seeds)} valid; worst error {max(errors.values()):.1%}")
    assert {seed: error for seed, error in errors.items() if not error <= MAX_ERROR} == {}
    assert len(errors) >= min_valid_count
