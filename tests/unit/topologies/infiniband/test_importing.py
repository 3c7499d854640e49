import json
import re

import pytest

from tests.support.dumps import (
    HOSTILE_DESCRIPTIONS,
    SMALL_DUMP,
    assert_report_matches_show,
    build_dump,
    build_planes,
    parse_dump,
)
from topologies.errors import InputError
from topologies.exporters.yaml_graph import FORMATS
from topologies.infiniband.emulated import Subnet
from topologies.infiniband.importing import Dump, DumpOptions
from topologies.infiniband.machines import Site
from topologies.infiniband.reading import read_dump
from topologies.infiniband.status import build_sysfs_files
from topologies.infiniband.writing import format_dump, format_port_rows
from topologies.sources import load


def test_import_keeps_names_rates_and_parallel_cables(small_dump_path):
    topology = load(small_dump_path)
    unnamed = ["localhost-0000000b00400000", "localhost-0000000b00500000"]
    assert topology.racks == {"leaf-a": ["old"], "leaf-b": ["big", *unnamed], "spine": ["store"]}
    assert [port.peer for port in topology.ports_of["big"].values()] == ["leaf-b", "leaf-a"]
    assert [port.peer for port in topology.ports_of["spine"].values()].count("leaf-a") == 2
    assert topology.get_host_link("old").rate_bps == 32e9
    assert topology.ports_of["spine"][3].rate_bps == 25e9  # its slower end
    assert re.search("1 SHARP.*1 cable from a switch to itself", " ".join(topology.notes))


def test_options_add_vms_and_select_racks(small_dump_path, tmp_path):
    topology = load(f"{small_dump_path},vms=2,racks=LEAF-A+spine,rate=1Gbit")
    assert topology.workers == ["old-vm1", "old-vm2", "store-vm1", "store-vm2"]
    assert {link.rate_bps for link in topology.links} == {1e9}
    assert topology.list_names("switch") == ["leaf-a", "spine"]
    (path := tmp_path / "tree.txt").write_text(FORMATS["ibnetdiscover"](load("fat-tree,k=4")))
    assert load(f"{path},racks=2").list_names("switch") == ["leaf1", "leaf2", "agg1", "agg2"]
    assert len(load(f"{path},racks=leaf1+leaf8").list_names("switch")) == 2 + 4 + 4
    for option, message in (("racks=9", "from 1 to 3"), ("racks=leaf", "rack"), ("k=4", "key")):
        with pytest.raises(InputError, match=message):
            load(f"{small_dump_path},{option}")


def test_incomplete_dump_is_shown_but_not_run(cli, small_dump_path):
    small_dump_path.write_text(SMALL_DUMP[: SMALL_DUMP.rindex("vendid")])
    assert json.loads(cli("topology", "show", small_dump_path, "--json").stdout)["incomplete"]
    refusal = cli("run", "locality", "--topology", small_dump_path, status=2).stderr
    assert "incomplete: 'store HCA-1' is cabled but not described" in refusal
    assert load(f"{small_dump_path},incomplete=yes").name == "small (incomplete dump)"


def test_host_to_host_cable_of_unknown_speed_is_omitted():
    forward_row = (
        "CA 11 2 0xb00100001 4x ??? - CA 16 2 0xb00600000 ( 'old mlx4_0' - 'store HCA-1' )\n"
    )
    reverse_row = (
        "CA 16 2 0xb00600000 4x ??? - CA 11 2 0xb00100001 ( 'store HCA-1' - 'old mlx4_0' )\n"
    )
    site = Site(read_dump(format_port_rows(read_dump(SMALL_DUMP)) + forward_row + reverse_row))
    topology = Dump("direct", site, DumpOptions()).build()
    assert "1 cable without a switch" in " ".join(topology.notes)
    assert build_sysfs_files(Subnet(topology).list_adapters("old")[0])["ports/2/rate"].startswith(
        "0 Gb"
    )


@pytest.mark.parametrize("format_inventory", [format_dump, format_port_rows])
@pytest.mark.parametrize("text", HOSTILE_DESCRIPTIONS)
def test_hostile_descriptions_stay_text(text, format_inventory, tmp_path):
    dump = SMALL_DUMP.replace('"spine"', f'"{text}"').replace("old mlx4_0", text)
    (path := tmp_path / "odd.txt").write_text(format_inventory(read_dump(dump)))
    topology = load(path)
    assert [node.description for node in topology.nodes].count(text) == 2
    assert all(re.fullmatch(r"\w[\w.-]*", node.name) for node in topology.nodes)
    assert "<script" not in FORMATS["svg"](topology)
    (path := tmp_path / "odd.yaml").write_text(FORMATS["yaml"](topology))
    assert load(path).nodes == topology.nodes


def test_unreachable_host_does_not_remove_other_planes():
    text = build_dump(*build_planes(4, "1xXDR"), {1: (9, "yew9 mlx5_0", "4xNDR")})
    dump = parse_dump(text, incomplete=True)
    assert dump.site.inventory.gaps == ("the fabric has 2 disconnected parts",)
    assert len(dump.build().links) == 3 * 4
    assert_report_matches_show(dump)
