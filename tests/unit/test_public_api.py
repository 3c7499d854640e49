"""The names that the manual has shown, and its examples that need no testbed."""

import re
from pkgutil import resolve_name

import pytest

from tests.support.paths import PROJECT_ROOT

PUBLIC_NAMES = {
    "analysis": "load Results.trusted Results.transfers Results.counters",
    "analysis.findings": "Section",
    "analysis.intervals": "estimate Estimate.text",
    "testbed": "up attach run analyze",
    "testbed.client": "Client",
    "testbed.detection.inside": "detect",
    "testbed.errors": "TestbedError",
    "testbed.ovs.app": "FabricApp.install add_flow ipv4_match",
    "topologies.builders": "Fabric.graph",
    "topologies.errors": "InputError",
    "topologies.model": "Topology.locality Topology.rack_of Topology.node Topology.workers Topology.ports",
    "topologies.routing": "routes Routes.path",
    "topologies.sources": "load KINDS",
    "topologies.units": "Duration Rate Size",
    "workloads.detecting": "detect",
    "workloads.hadoop.cluster": "Cluster.load Cluster.run",
    "workloads.hadoop.policies": "HostAware.place HostAware.failure_domain HostAware.read_order"
    " HostAware.neighbourhoods HostAware.offer_order",
    "workloads.lab": "Lab.transfer Lab.command Lab.now",
    "workloads.memory": "MemoryLab.run",
    "workloads.replay.hotspots": "generate",
    "workloads.replay.model": "break_even expected_replay_ttc first_past hadoop_volume replay_volume",
    "workloads.replay.packing": "Packing",
    "workloads.replay.trace": "Trace.traffic",
    "workloads.workload": "Demand Outcome Plan Trial Workload.plan Workload.findings",
}


@pytest.mark.parametrize("module", PUBLIC_NAMES)
def test_public_names_resolve(module):
    for name in PUBLIC_NAMES[module].split():
        assert resolve_name(f"{module}:{name}") is not None


def test_replay_example_runs(tmp_path, monkeypatch):
    page = (PROJECT_ROOT / "docs" / "replay.md").read_text()
    (example,) = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    (tmp_path / "jobs.tsv").write_text("job0\t1\t1\t100\t10\t1\tinputPath1\n")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec(example, namespace)
    assert len(namespace["curve"]) == 100
