from xml.etree import ElementTree

from tests.support.graphs import EXAMPLE_GRAPH
from topologies.exporters.svg import draw_topology
from topologies.parsing.files import parse_yaml
from topologies.sources import load


def test_topology_name_is_escaped():
    topology = load(parse_yaml(EXAMPLE_GRAPH) | {"name": "<script>&"})
    assert ElementTree.fromstring(draw_topology(topology))[0].text == "<script>&"
