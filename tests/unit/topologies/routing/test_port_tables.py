"""The static routes as destination-based tables."""

import pytest

from tests.support.dumps import SMALL_DUMP, parse_dump
from topologies.errors import InputError
from topologies.routing import routes, static
from topologies.routing.port_tables import NO_ROUTE, get_port_tables
from topologies.sources import load


@pytest.mark.parametrize(
    "topology", [load("fat-tree,k=4,vms=0"), parse_dump(SMALL_DUMP).build()], ids=["k=4", "dump"]
)
def test_tables_are_complete_and_agree_with_the_data_planes(topology):
    tables, routing = get_port_tables(topology), routes(topology)
    assert not any(NO_ROUTE in row for row in tables.rows)
    for destination, adapters in topology.adapters_of.items():
        for index, adapter in enumerate(adapters):
            column = tables.columns[destination, adapter.number]
            for source in set(topology.workers) - {destination, *topology.adapter_ips}:
                for port in routing.path(source, destination, index)[1:]:
                    assert tables.egress_ports[port.node][column] == port.number


def test_row_holds_port_numbers_above_255():
    assert get_port_tables(load("single,257")).rows == (tuple(range(1, 258)),)


def test_ecmp_has_no_tables():
    with pytest.raises(InputError, match="no destination-based tables"):
        get_port_tables(load("default,routing=ecmp"))


@pytest.mark.slow
def test_compiled_router_gives_the_same_tables(monkeypatch):
    topology = load("fat-tree,k=6,vms=0").with_link("leaf1", "agg1", up=False)
    expected = get_port_tables(topology)
    monkeypatch.setattr(static, "MIN_COMPILED_ENTRIES", 0)
    assert get_port_tables.__wrapped__(topology) == expected
