import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.dumps import HOSTILE_DESCRIPTIONS, get_cable_set
from topologies.infiniband.emulated import Subnet
from topologies.infiniband.machines import Site
from topologies.infiniband.reading import read_dump
from topologies.infiniband.speeds import RATES_BPS, get_cable_speed
from topologies.infiniband.writing import format_dump, format_port_rows
from topologies.sources import load


@st.composite
def generate_fabrics(draw):
    rates = st.sampled_from(sorted(RATES_BPS.values())).map("{}bit".format)
    texts = st.sampled_from(["", "", *HOSTILE_DESCRIPTIONS]) | st.text("ab \"'#-()[]", max_size=12)
    switches = [f"s{n}" for n in range(draw(st.integers(1, 4)))]
    any_switch = st.sampled_from(switches)
    links = [[s, draw(st.sampled_from(switches[:n]))] for n, s in enumerate(switches) if n]
    links += draw(st.lists(st.lists(any_switch, min_size=2, max_size=2), max_size=3))
    hosts = [
        {"name": f"h{n}", "switch": draw(st.lists(any_switch, min_size=1, max_size=3))}
        | {"description": draw(texts)}
        for n in range(draw(st.integers(1, 4)))
    ]
    return load(
        {
            "switches": [{"name": name, "description": draw(texts)} for name in switches],
            "hosts": hosts,
            "links": [{"ends": ends, "rate": draw(rates)} for ends in links],
        }
    )


@given(generate_fabrics())
def test_format_and_parse_round_trip(topology):
    inventory = Subnet(topology).inventory
    reparsed = read_dump(format_dump(inventory))
    assert set(reparsed.devices) == set(inventory.devices)
    assert set(map(frozenset, reparsed.cables)) == set(map(frozenset, inventory.cables))
    assert not reparsed.gaps
    rates = sorted(RATES_BPS[get_cable_speed(cable)] for cable in reparsed.cables)
    assert rates == pytest.approx(sorted(link.rate_bps for link in topology.links), rel=0.03)
    assert len(Site(reparsed).machines) == len(topology.endpoints)
    by_ports = read_dump(format_port_rows(inventory))
    assert get_cable_set(by_ports) == get_cable_set(inventory)
    assert by_ports.by_guid.keys() == inventory.by_guid.keys()
