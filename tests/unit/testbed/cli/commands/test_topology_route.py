import json
from itertools import permutations

import pytest

from testbed.cli.dispatch import dispatch
from tests.support.dumps import SMALL_DUMP
from tests.support.helpers import get_public_data
from topologies.infiniband.tracing import RouteEnd, trace_route
from topologies.routing import routes
from topologies.sources import load

# For `store` (LID 16), leaf-a takes its second cable to the spine. The spine lacks LID 11.
TABLES = """\
Unicast lids [0x0-0x10] of switch Lid 1 guid 0x0000000a00000100 (leaf-a):
0x000b 001
0x000c 003
0x000d 002
0x000e 003
0x000f 003
0x0010 004
Unicast lids [0x0-0x10] of switch Lid 2 guid 0x0000000a00000200 (leaf-b):
0x000b 004
0x000c 001
0x000d 004
0x000e 002
0x000f 003
0x0010 004
Unicast lids [0x0-0x10] of switch Lid 3 guid 0x0000000a00000300 (spine):
0x000c 003
0x000d 001
0x000e 003
0x000f 003
0x0010 004
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "fabric.txt").write_text(SMALL_DUMP.replace("65535", "14"))
    (tmp_path / "tables.txt").write_text(TABLES)
    return f"{tmp_path}/fabric.txt,tables={tmp_path}/tables.txt"


@pytest.fixture
def read_route(capsys):
    def read(*arguments):
        assert dispatch(["topology", "route", *arguments, "--json"]) == 0
        return [(hop["node"], hop["port"]) for hop in json.loads(capsys.readouterr().out)]

    return read


def test_route_follows_the_loaded_tables(source, read_route):
    expected = [("old", 1), ("leaf-a", 4), ("spine", 4)]
    assert read_route(source, "old", "store") == read_route(source, "11", "16") == expected


def test_port_selects_an_adapter(source, read_route):
    assert read_route(source, "old", "big:1") == [
        ("old", 1),
        ("leaf-a", 3),
        ("spine", 3),
        ("leaf-b", 1),
    ]
    assert read_route(source, "old", "big:2") == [("old", 1), ("leaf-a", 2)]
    assert read_route(source, "big", "old:1") == [("big", 2), ("leaf-a", 1)]


def test_text_has_lids_descriptions_and_the_owner_of_the_routes(source, capsys):
    assert dispatch(["topology", "route", source, "old", "store"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[2] == "leaf-a 4 spine:2 100 Gbit/s 1 > 3 MF0;leaf-a:MQM8700/U1"
    assert "tables.txt" in lines[4]


@pytest.mark.parametrize(
    ("ends", "message"),
    [
        ("store old", "no route from store to old: switch spine has no entry for LID 11"),
        ("old spine", "spine is a switch"),
        ("old big:3", "big has no port '3'; it has 1, 2"),
        ("old 3", "0 adapters of hosts have LID 3"),
        ("old stor", "did you mean 'store'"),
    ],
)
def test_error_names_the_cause(source, ends, message, capsys):
    assert dispatch(["topology", "route", source, *ends.split()]) == 2
    output = capsys.readouterr()
    assert message in output.err
    assert not output.out


def test_vms_and_ecmp(read_route):
    assert read_route("fat-tree,k=4,vms=2", "h1-vm1", "h1-vm2") == [("h1", 0)]
    assert read_route("fat-tree,k=4,vms=2", "h1-vm1", "h1-vm1") == []
    path = read_route("fat-tree,k=4,vms=2,routing=ecmp", "h1-vm1", "h16-vm2")
    assert [name.rstrip("0123456789") for name, _ in path] == [
        "h",
        "leaf",
        "agg",
        "core",
        "agg",
        "leaf",
    ]


def test_port_tables_give_the_routes_that_carry_traffic_after_a_failure():
    topology = load("fat-tree,k=4").with_link("leaf1", "agg1", up=False)
    routing = routes(topology)
    for names in permutations(topology.endpoints, 2):
        ends = [RouteEnd(name, topology.get_host_link(name)) for name in names]
        assert trace_route(topology, *ends) == routing.path(*names)


def test_public_tables_give_the_published_path(read_route):
    dump, tables = map(get_public_data, ("ibnetdiscover/plafrim.txt", "forwarding/plafrim/ibroute"))
    path = read_route(f"{dump},tables={tables}", "bonobo020", "mirage008")
    assert [port for _, port in path] == [1, 4, 6, 26, 35, 36, 23]
