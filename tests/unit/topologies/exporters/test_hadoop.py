import subprocess
from xml.etree import ElementTree

import pytest

from tests.support.dumps import HOSTILE_DESCRIPTIONS
from topologies.exporters import hadoop
from topologies.locations import WorkerLocation

LEAF_SPINE = "leaf-spine,spines=2,leaves=2,hosts=1,metal=1"


def run_script(directory, text, *addresses):
    script = directory / "topology.sh"
    script.write_text(text)
    script.chmod(0o755)
    result = subprocess.run(
        [script, *addresses], capture_output=True, text=True, cwd=directory, check=True
    )
    return result.stdout.split()


def test_table_maps_addresses_to_locations_at_each_depth(cli):
    table = cli("topology", "export", LEAF_SPINE, "--format", "hadoop-table").stdout.splitlines()
    assert (table[0], table[-1], len(table)) == ("10.0.0.2 /leaf1/h1", "10.0.3.1 /leaf2/n2", 6)
    rack_table = cli(
        "topology", "export", LEAF_SPINE, "--format", "hadoop-table", "--depth", "rack"
    ).stdout
    assert set(rack_table.split()[1::2]) == {"/leaf1", "/leaf2"}


def test_script_prints_one_location_per_argument(cli, tmp_path):
    script = cli("topology", "export", LEAF_SPINE, "--format", "hadoop-script").stdout
    default_location = hadoop.DEFAULT_LOCATIONS["host"]
    output_lines = run_script(
        tmp_path, script, "-v", "10.0.3.1", "a=b", "", "h1-vm2", "10.0.0.20", *HOSTILE_DESCRIPTIONS
    )
    assert output_lines == [
        default_location,
        "/leaf2/n2",
        default_location,
        default_location,
        "/leaf1/h1",
        *[default_location] * 5,
    ]
    assert run_script(tmp_path, script) == []


def test_script_escapes_special_characters_in_rack_names(tmp_path):
    racks = [*HOSTILE_DESCRIPTIONS, "a/b", "a b", "\nEND OF TABLE\ntouch pwned"]
    locations = [
        WorkerLocation(f"n{index}", f"10.0.0.{index}", rack, "h")
        for index, rack in enumerate(racks)
    ]
    output_lines = run_script(
        tmp_path, hadoop.format_script(locations, "host"), *(location.ip for location in locations)
    )
    assert len(set(output_lines)) == len(output_lines) == len(racks)
    assert {answer.count("/") for answer in output_lines} == {2}
    assert not (tmp_path / "pwned").exists()


@pytest.mark.parametrize("depth", ["rack", "host"])
def test_node_groups_are_configured_only_at_host_depth(cli, depth):
    options = "--format", "hadoop-config", "--depth", depth, "--folder", "/opt/a&b"
    root = ElementTree.fromstring(cli("topology", "export", LEAF_SPINE, *options).stdout)
    settings = {item.findtext("name"): item.findtext("value") for item in root}
    assert settings["net.topology.script.file.name"] == "/opt/a&b/topology.sh"
    assert ("net.topology.impl" in settings) == (depth == "host")


def test_each_property_is_exported_for_its_site_file(cli):
    def export_properties(format_name):
        xml = cli("topology", "export", LEAF_SPINE, "--format", format_name).stdout
        return {item.findtext("name"): item.findtext("final") for item in ElementTree.XML(xml)}

    hdfs_keys = ["dfs.block.replicator.classname", "dfs.use.dfs.network.topology"]
    core_site = export_properties("hadoop-core-site")
    assert {key.partition(".")[0] for key in core_site} == {"net"}
    assert export_properties("hadoop-hdfs-site") == dict.fromkeys(hdfs_keys)
    assert export_properties("hadoop-config") == core_site | dict.fromkeys(hdfs_keys, "true")
