"""`compare` and `--resume` across back ends, sharing models and releases."""

import json
from dataclasses import replace

import pytest

import analysis
import testbed
from analysis.comparison import compare_runs
from testbed.runner.manifest import build_manifest, check_same_experiment
from testbed.runner.planning import plan_experiment
from tests.support.paths import PROJECT_ROOT
from topologies.errors import InputError

FIXTURE = PROJECT_ROOT / "tests" / "data" / "format-1"
EXPERIMENT = {
    "workload": "traffic",
    "backend": "simulation",
    "repeats": 2,
    "settings": {"pattern": "incast", "senders": 2},
}


def plan_manifest(source):
    """Return the manifest that this release writes for the experiment `source`."""
    return json.loads(json.dumps(build_manifest(plan_experiment(source, lambda spec: spec))))


@pytest.fixture
def old_run():
    """Return the `locality` part of a run of release 0.1.0."""
    run = analysis.load(FIXTURE)
    manifest = run.manifest
    del manifest["parts"][1:], manifest["experiment"]["parts"][1:]
    trials = run.trials[run.trials["part"] == "locality"]
    manifest |= {
        "planned_trials": len(trials),
        "other_topologies": [],
        "topology_sources": dict(list(manifest["topology_sources"].items())[:1]),
    }
    return replace(run, trials=trials)


@pytest.mark.slow
def test_compare_names_sharing_models_first(cli, tmp_path):
    testbed.run(EXPERIMENT, tmp_path / "a")
    testbed.run(EXPERIMENT, tmp_path / "b", {"traffic.sharing": "credit"})
    assert cli("compare", "a", "b", status=None).stdout.splitlines()[:2] == [
        "The back ends differ, A then B:",
        "  traffic: simulation with max-min sharing (computed),"
        " then simulation with credit sharing (computed)",
    ]


def test_compare_names_backends(old_run, tmp_path):
    new_run = testbed.run(old_run.manifest["experiment"], tmp_path, {"backend": "simulation"})
    assert compare_runs(old_run, new_run, 0.1).backends == [
        "locality: emulation (measured), then simulation with max-min sharing (computed)"
    ]


def test_compare_with_first_release_lists_only_the_latency(old_run):
    manifest = plan_manifest(old_run.manifest["experiment"])
    for key in ("nodes", "links"):  # that release had other default rates
        manifest["topology"][key] = old_run.manifest["topology"][key]
    trials = old_run.trials.copy().assign(backend="emulation")
    new_run = analysis.Results(manifest, trials, old_run.tables)
    comparison = compare_runs(old_run, new_run, 0.1)
    assert comparison.settings == ["fabric.latency_s: 0, then 1e-06"]
    assert comparison.backends == comparison.unmatched == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backend": "emulation"}, "backend: simulation, then emulation"),
        ({"traffic.backend": "emulation"}, "backend: unset, then emulation"),
        ({"sharing": "credit"}, "sharing: max-min, then credit"),
    ],
)
def test_resume_refuses_other_backend(tmp_path, settings, message):
    testbed.run(EXPERIMENT, tmp_path)
    with pytest.raises(InputError, match=f"cannot resume.*{message}"):
        testbed.run(EXPERIMENT, tmp_path, settings, resume=True)


def test_first_release_resumes_from_its_manifest(old_run, tmp_path):
    old_run.manifest["parts"][0]["notes"] = ["A note in the wording of that release."]
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps(old_run.manifest))
    requested = plan_manifest(path)
    check_same_experiment(old_run.manifest, requested)
    assert (requested["experiment"]["backend"], requested["topology"]["latency_s"]) == (
        "emulation",
        0,
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"backend": "simulation"}, "emulation, then simulation"),
        ({}, r"loopback_bps: 1.12e\+11, then"),
    ],
)
def test_first_release_does_not_resume_with_other_model(old_run, keys, message):
    requested = plan_manifest(old_run.manifest["experiment"] | keys)
    with pytest.raises(InputError, match=message):
        check_same_experiment(old_run.manifest, requested)
