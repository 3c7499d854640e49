import pytest

from tests.support.helpers import plan_matrix
from topologies.errors import InputError
from topologies.sources import load
from workloads.hadoop.apache.settings import HadoopSettings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"command": " "}, "empty"),
        ({"command": "true", "nodes": "h1-vm9"}, "unknown node"),
        ({"command": "true", "after": [{"command": "true", "nodes": "x"}]}, "unknown node"),
        ({"command": "true", "hadoop": {"block_size": "1MB"}}, "multiple of 512"),
        ({"command": "true", "hadoop": {"node_group": "no"}}, "node_groups"),
    ],
)
def test_command_workload_settings_are_validated_at_planning(settings, message):
    with pytest.raises(InputError, match=message):
        plan_matrix({"workload": "command", "settings": settings})


def test_invalid_java_host_name_is_rejected():
    topology = load({"switches": ["s"], "metal": [{"name": "my_node", "switch": "s"}]})
    with pytest.raises(InputError, match="my_node"):
        HadoopSettings(replication=1).create_deployment(topology)
