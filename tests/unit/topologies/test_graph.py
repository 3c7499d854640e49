from tests.support.graphs import EXAMPLE_GRAPH
from topologies.parsing.files import parse_yaml
from topologies.sources import load


def test_explicit_graph_localities_and_rates():
    topology = load(parse_yaml(EXAMPLE_GRAPH))
    localities = [topology.locality("a1", other) for other in ("a1", "a2", "m", "b-vm1")]
    assert localities == ["node", "host", "rack", "off-rack"]
    assert [topology.node(host).loopback_bps for host in "ab"] == [30e9, 5e9]
    assert topology.ports_of["leaf2"][7].rate_bps == 40e9
    assert topology.workers_on["m"] == ["m"]
