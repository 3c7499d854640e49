"""The `fault-tolerance` workload, from its settings to its report section."""

import pytest

from tests.support.helpers import plan_matrix, simulate_parts
from workloads.hadoop.fault_tolerance.workload import FaultTolerance
from workloads.memory import MemoryLab


@pytest.mark.parametrize("topology", ["default", "fat-tree,k=4,vms=0", "fat-tree,k=4,vms=3"])
def test_preset_accepts_other_topologies(topology):
    assert plan_matrix("fault-tolerance", topology=topology, repeats=1).groups


def test_disconnecting_hosts_confirms_tolerance_level():
    topology = "leaf-spine,spines=1,leaves=1,hosts=4,vms=4"
    part = simulate_parts("fault-tolerance", topology=topology, repeats=2)["fault-tolerance"]
    cuts = part.table("cuts").merge(part.trials, on="trial")
    levels = cuts.groupby("policy")["tolerance_level"].max()
    assert levels.to_dict() == {"baseline": 0, "placement": 2}
    assert len(cuts) == 12 and cuts["is_confirmed"].all()
    assert ((cuts["unreadable_blocks"] > 0) == (cuts["failures"] > cuts["tolerance_level"])).all()
    assert "exactly the blocks that fsck reports" in FaultTolerance.findings(part).sentences[0]


def test_ineffective_disconnection_is_not_confirmed():
    class StaticLab(MemoryLab):
        def change(self, topology):
            pass

    topology = "leaf-spine,spines=1,leaves=1,hosts=4,vms=2"
    group = plan_matrix("fault-tolerance", topology=topology, size="5GB").groups[0]
    outcome = StaticLab(group.topology).run(group.plan.trials[-1].run)
    assert [cut["is_confirmed"] for cut in outcome.tables["cuts"]] == [True, True, False]
