"""Topologies with the option `tables`: their routes, their faults and their stored form."""

import shutil
from itertools import permutations

import pytest

import analysis
import testbed
from tests.support.dumps import SMALL_DUMP, build_dump, build_planes
from tests.support.forwarding import (
    FABRIC,
    PORTS,
    SWITCHES,
    format_path,
    format_tables,
    get_plafrim_source,
    write_fabric,
)
from topologies.errors import InputError
from topologies.exporters.yaml_graph import format_yaml
from topologies.routing import routes
from topologies.sources import load, make_source_absolute
from topologies.summary import describe_topology, summarize_topology
from workloads.replay.client import attach_client

DETOUR = "a:6 s2:4 x:2 b:2"
B2 = "LID 10 (0x000a, b2)"


def test_paths_follow_the_tables(tmp_path):
    topology = load(write_fabric(tmp_path))
    assert format_path(topology, "a1", "b2") == DETOUR
    assert format_path(topology, "b2", "a1") == "b:5 s1:1 a:1"
    assert format_path(topology, "c1", "dual", 0) == "c:5 s1:1 a:3"
    assert format_path(topology, "c1", "dual", 1) == "c:6 s2:2 b:3"
    assert format_path(topology, "b1", "dual", None) == "b:5 s1:1 a:3"  # to the first adapter
    assert not topology.notes


def test_vm_is_reached_by_the_routes_to_its_adapter(tmp_path):
    topology = load(write_fabric(tmp_path), {"vms": 2})
    assert format_path(topology, "c1-vm1", "dual-vm2") == "c:6 s2:2 b:3"
    assert format_path(topology, "dual-vm1", "b2-vm1") == DETOUR
    assert format_path(topology.with_vm_on("c1-vm1", "b2"), "a1-vm1", "c1-vm1") == DETOUR


@pytest.mark.parametrize(
    ("tables", "fault"),
    [
        (format_tables({("s2", "b2"): None}), f"switch s2 has no entry for {B2}"),
        (format_tables({("s2", "b2"): 255}), f"switch s2 has no route to {B2}"),
        (format_tables({("s2", "b2"): 9}), f"switch s2 sends {B2} to port 9, which has no cable"),
        (format_tables({("x", "b2"): 1}), f"switch s2 sends {B2} into the loop s2 > x > s2"),
        (
            format_tables({("s2", "b2"): 3, ("c", "b2"): 1}),
            f"switch c sends {B2} to the wrong adapter, with LID 11 at port 1",
        ),
        (
            format_tables() + format_tables({("s2", "b2"): 2}, switches=["s2"]),
            f"switch s2 lists both ports 2 and 4 for {B2}",
        ),
        (
            format_tables(switches=list(PORTS)[:-1]),
            f"switch x has no table, and so no entry for {B2}",
        ),
        (format_tables().rpartition("0x000a")[0], f"switch x has no entry for {B2}"),
    ],
    ids=["missing", "255", "uncabled", "loop", "adapter", "repeated", "no table", "cut off"],
)
def test_fault_is_named_and_leaves_its_pairs_unrouted(tmp_path, tables, fault):
    """The adapters a1, a2, dual:1 and c1 reach b2 through s2 and x."""
    topology = load(write_fabric(tmp_path, tables))
    assert "4 of 42 ordered pairs of adapters have no route" in topology.notes[0]
    assert topology.notes[1] == f"Fault: {fault}."
    assert summarize_topology(topology)["table_faults"][0]["lids"] == [10]
    routing = routes(topology)
    pairs = permutations(["a1", "a2", "b1", "b2", "c1"], 2)
    assert [src for src, dst in pairs if not routing.path(src, dst)] == ["a1", "a2", "c1"]
    assert routing.find_table_fault("a1", "b2", 0) == fault
    assert routing.find_table_fault("b2", "a1", 0) == f"for the acknowledgements, {fault}"
    assert routing.find_table_fault("a1", "b1", 0) == ""


def test_every_switch_of_a_loop_is_on_its_routes(tmp_path):
    faults = load(write_fabric(tmp_path, format_tables({("x", "b2"): 1}))).tables.faults
    assert [(fault.switch, fault.is_on_route) for fault in faults] == [("s2", True), ("x", True)]


def test_missing_entry_does_not_lead_to_another_adapter_of_the_host(tmp_path):
    topology = load(write_fabric(tmp_path, format_tables({("c", "dual:2"): None})))
    assert format_path(topology, "c1", "dual", 1) is None
    assert "LID 13" in routes(topology).find_table_fault("c1", "dual", 1)


def test_tables_with_other_lids_are_matched_by_port_guid(tmp_path):
    topology = load(write_fabric(tmp_path, format_tables(lid_offset=1)))
    assert format_path(topology, "a1", "b2") == DETOUR
    assert "Matched 7 adapters by port GUID" in topology.notes[0]


def test_tables_with_other_lids_and_no_guids_are_rejected(tmp_path):
    source = write_fabric(tmp_path, format_tables(form="dump_fts -n", lid_offset=1))
    with pytest.raises(InputError, match="switch a has port 1 for LID 8, which is at port 2"):
        load(source)


def test_tables_of_another_fabric_are_rejected(tmp_path):
    source = write_fabric(tmp_path)
    (tmp_path / "fabric.txt").write_text(SMALL_DUMP)
    message = rf"another fabric: .* 6 of their 6 switches, {SWITCHES['a'].guid:#018x} \(LID 1\)"
    with pytest.raises(InputError, match=message):
        load(source)


def test_table_of_an_unknown_switch_is_named(tmp_path):
    foreign_table = "Unicast lids [0x0-0xd] of switch Lid 99 guid 0x00000000000000ab (old):\n"
    (note,) = load(write_fabric(tmp_path, format_tables() + foreign_table)).notes
    assert "0x00000000000000ab (LID 99)" in note


def test_planes_need_no_entries_for_each_other(tmp_path):
    (tmp_path / "fabric.txt").write_text(build_dump(*build_planes(2, "4xEDR")))
    table = "0x0065 002\n0x0066 004\n0x0067 006\n"
    (tmp_path / "tables").write_text(
        "".join(f"dump_ucast_routes: Switch 0xa00{n}00000\n{table}" for n in (1, 2))
    )
    topology = load("fabric.txt,tables=tables", directory=tmp_path)
    assert not topology.tables.faults
    assert [row.hex(" ") for row in topology.tables.ports.rows] == [
        "02 00 04 00 06 00",
        "00 02 00 04 00 06",
    ]


def test_selected_racks_keep_their_routes(tmp_path):
    source = write_fabric(tmp_path)
    assert format_path(load(source, {"racks": "b+c"}), "c1", "b2") == "c:6 s2:4 x:2 b:2"
    topology = load(source, {"racks": "c"})
    assert topology.list_names("switch") == ["c"] and not topology.tables.faults


def test_selected_public_racks_keep_their_routes():
    full = load(get_plafrim_source())
    racks = f"{full.rack_of('bonobo020')}+{full.rack_of('mirage008')}"
    part = load(get_plafrim_source(), {"racks": racks})
    full_routes, part_routes = routes(full), routes(part)
    for pair in permutations(part.endpoints, 2):
        expected = [port[:2] for port in full_routes.path(*pair)]
        assert [port[:2] for port in part_routes.path(*pair)] == expected


def test_added_endpoint_gets_shortest_paths(tmp_path):
    topology = attach_client(load(write_fabric(tmp_path)), "core", 1, None).topology
    assert format_path(topology, "a1", "replay-client1") == "a:5 s1:4"
    assert format_path(topology, "a1", "b2") == DETOUR


def test_path_is_relative_to_the_yaml_file(tmp_path):
    write_fabric(tmp_path)
    (tmp_path / "fabric.yaml").write_text(format_yaml(FABRIC) + "tables: tables.txt\n")
    assert format_path(load(tmp_path / "fabric.yaml"), "a1", "b2") == DETOUR


@pytest.mark.parametrize("source", ["default", "tree,2,2"])
def test_path_on_the_command_line_is_made_absolute(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    assert make_source_absolute(f"{source},tables=t") == f"{source},tables={tmp_path}/t"


def test_tables_exclude_other_routing_and_yaml_export(tmp_path):
    source = write_fabric(tmp_path)
    with pytest.raises(InputError, match="`tables` and `routing=ecmp` both set the routes"):
        load(source, {"routing": "ecmp"})
    with pytest.raises(InputError, match="the routes would change"):
        format_yaml(load(source))


def test_description_says_whose_routes_apply(tmp_path):
    own = dict(describe_topology(load(write_fabric(tmp_path))))["Routes"]
    assert "the fabric's own, from the forwarding tables in tables.txt" in own
    assert "only the broken ones" in own
    assert "testbed's own" in dict(describe_topology(load(tmp_path / "fabric.txt")))["Routes"]


def build_experiment(source, pair):
    settings = {"pattern": "pairs", "pairs": [pair]}
    return {
        "topology": source,
        "backend": "simulation",
        "workload": "traffic",
        "settings": settings,
    }


def test_planned_transfer_without_a_route_is_rejected(tmp_path):
    source = write_fabric(tmp_path, format_tables({("s2", "b2"): None}))
    with pytest.raises(InputError, match=r"from a1 to b2: switch s2 has no entry for LID 10"):
        testbed.run(build_experiment(source, ["a1", "b2"]), tmp_path / "results")
    assert not (tmp_path / "results").exists()


def test_results_hold_the_tables(tmp_path):
    (inputs := tmp_path / "inputs").mkdir()
    source = write_fabric(inputs, format_tables({("s2", "b2"): None}))
    expected = load(source).tables
    testbed.run(build_experiment(source, ["a1", "b1"]), tmp_path / "first", {"repeats": 1})
    shutil.rmtree(inputs)
    testbed.run(str(tmp_path / "first" / "manifest.json"), tmp_path / "second")
    results = analysis.load(tmp_path / "second")
    assert [topology.tables for topology in results.topologies.values()] == [expected]
    report = (tmp_path / "second" / "report.html").read_text()
    assert "forwarding tables in tables.txt" in report
    assert f"switch s2 has no entry for {B2}" in report
