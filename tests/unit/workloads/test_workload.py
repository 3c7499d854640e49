"""The names that a workload may use, and what its findings receive."""

import msgspec
import pytest

import testbed
from analysis.findings import Section
from testbed.runner.reporting import build_sections
from tests.support import computing
from tests.support.helpers import plan_matrix
from topologies.errors import InputError
from topologies.units import Duration, Size
from workloads.workload import Demand, Outcome, Plan, Trial, Workload


@pytest.fixture
def define_workload(monkeypatch):
    """Return a function that defines a workload, and returns an experiment for it."""

    def create_experiment(fields=(), trial_settings=None, outcome=None, findings=None):
        async def run(lab):
            return outcome or Outcome({"worker_count": len(lab.topology.workers)})

        namespace = {
            "plan": lambda *_: Plan([Trial(trial_settings or {}, run)], Demand(0, 0, None)),
            "findings": staticmethod(findings or (lambda part: Section("Defined", []))),
        }
        workload = msgspec.defstruct("Defined", fields, bases=(Workload,), namespace=namespace)
        monkeypatch.setattr(computing, "Defined", workload, raising=False)
        return {"workload": "tests.support.computing:Defined", "repeats": 1}

    return create_experiment


@pytest.mark.parametrize(
    "name", ["group", "trial", "seed", "part", "valid", "scale", "switch", "host_tier_bytes"]
)
def test_reserved_setting_is_rejected_in_planning(define_workload, name):
    with pytest.raises(InputError, match=f"setting `{name}`.*reserves"):
        plan_matrix(define_workload(fields=[(name, int, 7)]))
    with pytest.raises(InputError, match=f"trial setting `{name}`.*reserves"):
        plan_matrix(define_workload(trial_settings={name: 7}))


@pytest.mark.parametrize(
    ("fields", "column"),
    [
        ([("duration", Duration, Duration(1))], "duration_s"),
        ([("size", Size, Size(1)), ("size_bytes", int, 2)], "size_bytes"),
    ],
)
def test_unit_suffix_conflict_is_rejected(define_workload, fields, column):
    with pytest.raises(InputError, match=f"column `{column}`"):
        plan_matrix(define_workload(fields=fields))


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        (Outcome({"seed": 1}), "metric `seed`"),
        (Outcome({"duration_s": 1}), "metric `duration_s`"),
        (Outcome({}, {"transfers": [{"n": 1}]}), "table `transfers`"),
        (Outcome({}, {"../outside": [{"n": 1}]}), "needs a file name"),
        (Outcome({}, {".hidden": [{"n": 1}]}), "needs a file name"),
        (Outcome({}, {"rows": [{"trial": 1}]}), "`rows` column `trial`"),
    ],
)
def test_reserved_name_in_outcome_is_rejected(define_workload, tmp_path, outcome, message):
    with pytest.raises(InputError, match=message):
        testbed.run(define_workload(outcome=outcome), tmp_path / "out")


@pytest.mark.parametrize(
    ("vm_counts", "expected"), [([3], ["6 = 6"]), ([3, 5], ["6 = 6", "10 = 10"])]
)
def test_findings_get_the_topology_of_their_trials(define_workload, tmp_path, vm_counts, expected):
    def compare_worker_counts(part):
        counts = part.trials["worker_count"]
        return Section("Defined", [f"{count} = {len(part.topology.workers)}" for count in counts])

    experiment = define_workload(findings=compare_worker_counts) | {
        "topology": "leaf-spine,spines=1,leaves=2,hosts=1,vms=2",
        "matrix": {"topology.vms": vm_counts},
    }
    (section,) = build_sections(testbed.run(experiment, tmp_path)).values()
    assert [sentence.rpartition(": ")[2] for sentence in section.sentences] == expected


@pytest.mark.parametrize(
    ("findings", "message"),
    [
        (lambda part: {}["typo"], r"test_workload.py:\d+: KeyError: 'typo'$"),
        (lambda part: part.trials["typo"], "'typo'; the results lack the column in trials.csv"),
        (lambda part: part.table("typo"), "lack the table typo.parquet"),
    ],
)
def test_key_error_in_findings_names_its_cause(define_workload, tmp_path, findings, message):
    with pytest.raises(InputError, match=message):
        testbed.run(define_workload(findings=findings), tmp_path)
