"""The assignment of daemons and containers to workers."""

from collections import Counter

import pytest

from tests.support.hadoop_model import PAPER_TOPOLOGY
from topologies.errors import InputError
from topologies.sources import load
from workloads.hadoop.deployment import Config
from workloads.workload import NotApplicableError


@pytest.mark.parametrize(("mode", "daemon_count"), [("default", 64), ("distributed", 32)])
def test_both_modes_have_equal_containers_per_host(mode, daemon_count):
    containers, datanodes = Config(mode=mode).create_deployment(PAPER_TOPOLOGY)
    assert len(containers) == len(datanodes) == daemon_count
    assert len({*containers, *datanodes}) == 64
    containers_by_host = Counter(map(PAPER_TOPOLOGY.host_of, Counter(containers).elements()))
    assert list(containers_by_host.values()) == [24] * 8


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"datanodes": ()}, "no DataNodes"),
        ({"nodemanagers": ()}, "no NodeManagers"),
        ({"datanodes": ("master",)}, "3 replicas need as many DataNodes"),
        ({"datanodes": ("h1",)}, "datanodes: 'h1' is a host"),
    ],
)
def test_invalid_deployment_is_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        Config(**settings).create_deployment(PAPER_TOPOLOGY)


def test_distributed_mode_requires_vms():
    with pytest.raises(NotApplicableError, match="two VMs"):
        Config(mode="distributed").create_deployment(load("fat-tree,k=4,vms=0"))
