from hypothesis import given

from tests.support.fabrics import fabrics
from topologies.exporters.yaml_graph import format_yaml
from topologies.parsing.files import parse_yaml
from topologies.sources import load


@given(fabrics)
def test_yaml_export_round_trip(topology):
    assert load(parse_yaml(format_yaml(topology))) == topology
