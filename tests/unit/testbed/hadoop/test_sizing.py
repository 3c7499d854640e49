import pytest

from testbed.errors import TestbedError
from testbed.hadoop import sizing
from topologies.sources import load
from workloads.hadoop.apache.settings import HadoopSettings

EIGHT_WORKERS = load("leaf-spine,spines=1,leaves=2,hosts=2,vms=2")


def test_oversized_cluster_is_rejected_with_memory_estimate(monkeypatch):
    monkeypatch.setattr(sizing, "get_available_memory", lambda: 8e9)
    sizing.check_memory(HadoopSettings().create_deployment(EIGHT_WORKERS))
    with pytest.raises(TestbedError, match=r"64 DataNodes .* estimated \d\d(\.\d)? GB"):
        sizing.check_memory(HadoopSettings().create_deployment(load("hadoop-virt")))
