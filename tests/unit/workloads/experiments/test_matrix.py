import numpy as np
import pytest

from tests.support.helpers import plan_matrix
from topologies.errors import InputError
from workloads.experiments.matrix import Matrix
from workloads.experiments.overrides import apply_assignments
from workloads.experiments.spec import PRESETS, read_experiment


def plan_with_assignments(source, *assignments):
    experiment, directory = read_experiment(source)
    return Matrix(apply_assignments(experiment, assignments), directory)


def test_cells_share_seeds():
    matrix = plan_with_assignments(
        "locality",
        "parts=locality",
        "size=1MB",
        "pairs=1,2",
        "loopback=2",
        "topology.vms=[2, 3]",
        "repeats=2",
    )
    cells = [
        (g.columns["pairs"], len(g.topology.workers), g.columns["seed"]) for g in matrix.groups
    ]
    assert sorted(cells) == [(p, w, s) for p in (1, 2) for w in (32, 48) for s in (1001, 1002)]
    assert {group.columns["size_bytes"] for group in matrix.groups} == {10**6}


def test_setting_applies_to_all_parts_or_named_part():
    def get_sizes(*assignments):
        return {
            g.columns["part"]: g.columns["size_bytes"]
            for g in plan_with_assignments("tour", *assignments).groups
        }

    assert get_sizes("Size=1MB") == {"locality": 1e6, "locality-load": 1e6, "contention": 1e6}
    assert get_sizes("contention.size=1MB") == {
        "locality": 16e6,
        "locality-load": 16e6,
        "contention": 1e6,
    }
    assert get_sizes("parts=locality") == {"locality": 16e6}


def test_list_setting_is_not_swept():
    matrix = plan_with_assignments(
        "contention", "loads=0.5,0.7", "arrivals=paced", "bottleneck=host", "repeats=1"
    )
    assert [trial.settings["load"] for trial in matrix.groups[0].plan.trials] == [0, 0.5, 0.7]


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("pair=2", "did you mean 'pairs'"),
        ("pairs", "KEY=VALUE"),
        ("pairs=0", "pairs: Expected `int` >= 1"),
        ("pairs=1,1", "only once"),
        ("size=1,500MB", "one number or a sweep"),
        ("seed=10,000", "one number or a sweep"),
        ("loopback=112Gbit", "set `topology.loopback`"),
        ("pairs='4:'", "not a whole number"),
        ("loopback='4:'", "not a number"),
        ("size=3 Mb", "bits or bytes"),
        ("repeats=1000000000", "<= 1000"),
        ("topology.vm=1", "did you mean 'vms'"),
        ("switch=ovss", "did you mean 'ovs'"),
        ("app=reroute", "needs the switch `ovs`"),
        ("background.pattern=pairs", "background: .* needs `pairs`"),
        ("events=[{at: 1, link: [h1, leaf2], state: down}]", "no link joins"),
    ],
)
def test_invalid_setting_is_rejected_in_planning(assignment, cause):
    with pytest.raises(InputError, match=cause):
        plan_with_assignments("locality", assignment)


def test_numpy_values_and_fractions_are_accepted():
    matrix = plan_matrix(
        {"workload": "locality", "matrix": {"pairs": range(1, 3)}},
        size=np.int64(10**6),
        loopback=("50%", "4:1"),
        repeats=1,
    )
    cells = [
        (g.columns["pairs"], g.columns["loopback"], g.columns["size_bytes"]) for g in matrix.groups
    ]
    assert cells == [(pairs, loopback, 10**6) for pairs in (1, 2) for loopback in (0.5, 4)]


def test_invalid_python_app_is_rejected_in_planning(tmp_path):
    (tmp_path / "app.py").write_text("x = (")
    with pytest.raises(InputError, match=r"not valid Python: .*app.py, line 1"):
        plan_matrix("reroute", app=tmp_path / "app.py")


def test_oversized_matrix_is_rejected():
    axis = list(range(1, 1001))
    with pytest.raises(InputError, match="3,000,000,000 groups"):
        plan_matrix(
            {"workload": "locality", "matrix": {"size": axis, "pairs": axis, "loopback": axis}}
        )


def test_paths_are_relative_to_experiment_file(tmp_path):
    (tmp_path / "net.yaml").write_text("kind: leaf-spine\nvms: 0")
    (tmp_path / "flows.csv").write_text("src,dst,bytes\nn1,n2,1MB")
    (tmp_path / "e.yaml").write_text(
        "topology: net.yaml\nworkload: traffic\nsettings: {pattern: csv, file: flows.csv}"
    )
    assert plan_matrix(tmp_path / "e.yaml").files == {tmp_path / "flows.csv"}


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.yaml")))
def test_every_preset_plans(preset):
    assert plan_matrix(preset, repeats=1).groups


def test_events_are_checked_for_compute_only_groups():
    with pytest.raises(InputError, match="no link joins"):
        plan_with_assignments("replay-model", "events=[{at: 1, link: [h1, leaf2], state: down}]")
