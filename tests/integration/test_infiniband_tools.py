"""The emulated InfiniBand tools, with the real tools on ibsim as the reference."""

import os
import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from testbed.backends.emulation.setups import build_interactive_setup
from testbed.capture import run_in_node
from testbed.client import start_testbed
from testbed.polling import wait_until
from tests.support.dumps import SMALL_DUMP, get_cable_set
from tests.support.helpers import get_public_data
from topologies.exporters.yaml_graph import FORMATS
from topologies.infiniband.emulated import Subnet
from topologies.infiniband.reading import read_dump
from topologies.routing import routes
from topologies.sources import load

MIXED_TOPOLOGY = "leaf-spine,spines=2,leaves=2,hosts=1,metal=1"
IMAGE_GUID_PATH = "/sys/class/infiniband/mlx5_0/sys_image_guid"


@pytest.fixture
def client():
    with start_testbed(build_interactive_setup(MIXED_TOPOLOGY, None)) as client:
        yield client


def read_output(client, node, *argv):
    result = run_in_node(client, node, argv, 60)
    assert result.status == 0, result.stderr
    return result.stdout


@pytest.fixture
def start_ibsim(tmp_path):
    """Yield a function that loads a dump into ibsim and returns a runner of the real tools."""
    name, processes = f"test{os.urandom(4).hex()}", []
    env = os.environ | {"IBSIM_SOCKNAME": name, "PATH": f"{os.environ['PATH']}:/usr/sbin"}
    env |= dict.fromkeys(("OSM_CACHE_DIR", "OSM_TMP_DIR"), str(tmp_path))

    def run_real_tool(*argv):
        options = {"env": env, "cwd": tmp_path, "capture_output": True, "text": True, "timeout": 60}
        return subprocess.run(["ibsim-run", *argv], check=True, **options).stdout

    def is_listening():
        assert processes[0].poll() is None, "ibsim rejected the dump"
        return f"@{name}:out9" in Path("/proc/net/unix").read_text(errors="replace")

    def start(dump, host=None):
        (tmp_path / "fabric.txt").write_text(dump)
        argv = ["ibsim", "-s", "-n", "fabric.txt"]
        processes.append(subprocess.Popen(argv, env=env, cwd=tmp_path, stdout=subprocess.DEVNULL))
        assert wait_until(is_listening, 120, 0.02), "ibsim did not listen within 120 s"
        run_real_tool("opensm", "-o", "-f", "osm.log")
        env.update({"SIM_HOST": f"H-{host:016x}"} if host else {})
        return run_real_tool

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.mark.parametrize("source", ["fat-tree,k=4,metal=1", "small.txt"])
def test_real_ibnetdiscover_finds_the_exported_cables(source, start_ibsim, tmp_path):
    (tmp_path / "small.txt").write_text(SMALL_DUMP.replace("65535", "14"))
    dump = FORMATS["ibnetdiscover"](load(source, directory=tmp_path))
    discovered = read_dump(start_ibsim(dump)("ibnetdiscover"))
    assert not discovered.gaps
    assert get_cable_set(discovered) == get_cable_set(read_dump(dump))


def test_output_format_matches_the_real_tools(client, start_ibsim):
    def normalize_lines(text):
        lines = re.sub(r"(0x|(?<=\())[0-9a-f]+", "G", text).splitlines()
        return {re.sub(r" *\d+", "N", line) for line in lines if "generated" not in line}

    def extract_labels(text):
        return [re.match(r"[^:']*:?\.*", line)[0] for line in text.splitlines()]

    host = Subnet(client.get_setup().topology).list_adapters("n1")[0].guid
    run_real_tool = start_ibsim(read_output(client, "n1", "ibnetdiscover"), host)
    for command in (
        "ibnetdiscover",
        "ibnetdiscover -p",
        "ibnetdiscover -l",
        "ibhosts",
        "ibswitches",
    ):
        assert normalize_lines(read_output(client, "n1", *command.split())) == normalize_lines(
            run_real_tool(*command.split())
        )
    for command in ("ibstat", "ibstat -s", "perfquery", "perfquery -x", "perfquery -a 1"):
        assert extract_labels(read_output(client, "n1", *command.split())) == extract_labels(
            run_real_tool(*command.split())
        )


def test_perfquery_selects_the_same_ports_as_the_real_tool(start_ibsim, tmp_path):
    def parse_ports(text):
        return re.findall(r"Lid (\d+) port (\d+)", text)

    dump = SMALL_DUMP.replace("65535", "14")
    (path := tmp_path / "small.txt").write_text(dump)
    run_real_tool = start_ibsim(dump, 0xB00600000)
    with start_testbed(build_interactive_setup(str(path), None)) as client:
        # LID 1 is a switch with an enhanced port 0, and LID 16 is the adapter of `store`.
        for options in (
            *("-a 1 2", "-l 1 2", "-x -a 1 2", "-a 1 0", "-a 16 1"),
            *("-a 1", "-l 1", "-a -l 1", "-a -l 1 2", "-l 1 255", "-a", "-l"),
        ):
            argv = "perfquery", *options.split()
            expected = parse_ports(run_real_tool(*argv))
            assert expected
            assert parse_ports(read_output(client, "store", *argv)) == expected, options


def test_ibroute_and_ibtracert_print_what_the_real_tools_print(start_ibsim, tmp_path):
    def keep_emulated_entries(table):
        """Remove the trailer, and the routes to other switches and to the SHARP node (LID 19)."""
        return re.sub(r"(?m)^(0x000[123] (?!000)|0x0013|\d+ (valid )?lids).*\n", "", table)

    run_real_tool = start_ibsim(SMALL_DUMP.replace("65535", "14"), 0xB00600000)
    dump, tables = tmp_path / "real.txt", tmp_path / "tables.txt"
    dump.write_text(run_real_tool("ibnetdiscover"))
    tables.write_text("".join(run_real_tool("ibroute", lid) for lid in "123"))
    with start_testbed(build_interactive_setup(f"{dump},tables={tables}", None)) as client:
        for command in (
            *("ibroute -G 0xa00000100", "ibroute -a 3 4 16", "ibroute -n -D 0,1,3"),
            *("ibtracert 11 12", "ibtracert -n 3 13"),
        ):
            # The real `-G` needs a running subnet manager.
            real_argv = command.replace("-G 0xa00000100", "1").split()
            expected = keep_emulated_entries(run_real_tool(*real_argv))
            actual = read_output(client, "store", *command.split())
            assert keep_emulated_entries(actual) == expected, command


def test_ibroute_follows_a_link_change_and_loads_again(client, tmp_path):
    setup = client.get_setup()
    subnet = Subnet(setup.topology)
    lids = {port.node: str(end.lid) for port, end in subnet.ends.items()}
    first_spine = routes(setup.topology).path("n1", "n2")[2].node
    client.change(setup.topology.with_link("leaf1", first_spine, up=False), setup.scale)
    trace = read_output(client, "n1", "ibtracert", lids["n1"], lids["n2"])
    (other_spine,) = {"spine1", "spine2"} - {first_spine}
    assert re.findall(r'-> .* "(\w+)', trace) == ["leaf1", other_spine, "leaf2", "n2"]

    script = "; ".join(f"ibroute {lids[name]}" for name in setup.topology.list_names("switch"))
    (tmp_path / "tables.txt").write_text(read_output(client, "n1", "sh", "-ec", script))
    (tmp_path / "fabric.txt").write_text(FORMATS["ibnetdiscover"](setup.topology))
    loaded = load("fabric.txt,tables=tables.txt", directory=tmp_path)
    assert not loaded.tables.faults
    assert routes(loaded).path("n1", "n2")[2].node == other_spine
    for argv, message in (
        (["ibroute", lids["n2"]], "not a switch"),
        (["ibroute", "-M", "1"], "option -M is not emulated"),
        (["ibtracert", lids["n1"], lids["leaf2"]], "routes to a switch are not emulated"),
    ):
        result = run_in_node(client, "n1", argv, 60)
        assert result.status and message in result.stderr


def test_real_iblinkinfo_gives_the_same_fabric_as_ibnetdiscover(start_ibsim):
    def get_cables(*argv):
        inventory = read_dump(run_real_tool(*argv))
        assert not inventory.gaps
        devices = inventory.by_guid
        return {
            frozenset(
                (
                    devices[end.guid].kind,
                    devices[end.guid].description,
                    end.lid,
                    end.port,
                    end.speed,
                )
                for end in cable
            )
            for cable in inventory.cables
        }

    run_real_tool = start_ibsim(SMALL_DUMP.replace("65535", "14"))
    expected = get_cables("ibnetdiscover")
    for options in ("", "-l", "--switches-only", "-l -p --switches-only"):
        assert get_cables("iblinkinfo", *options.split()) == expected, options


def test_sweep_reflects_current_link_state(client):
    setup = client.get_setup()
    before = read_dump(read_output(client, "h1-vm1", "ibnetdiscover"))
    assert get_cable_set(before) == get_cable_set(Subnet(setup.topology).inventory)
    assert not any("vm" in device.description for device in before.devices)
    client.change(
        setup.topology.with_nodes_down("h2").with_link("n1", "leaf1", rate_bps=14e9), setup.scale
    )
    after = read_output(client, "h1-vm1", "ibnetdiscover")
    assert "h2 mlx5_0" not in after
    assert re.search(r'"n1 mlx5_0" lid \d+ 1xFDR', after)
    assert "State: Down" in read_output(client, "h2-vm1", "ibstat")
    assert run_in_node(client, "h2-vm1", ["ibnetdiscover"], 60).status == 255


def test_perfquery_reads_and_resets_the_live_counters(client):
    def read_counter(name, *options):
        return int(
            re.search(rf"{name}:\.+(\d+)", read_output(client, "n1", "perfquery", *options))[1]
        )

    read_output(client, "n1", "ping", "-c", "3", "-i", "0.2", "-s", "1000", "n2")
    sent_bytes = next(row["tx_bytes"] for row in client.read_counter_rows() if row["node"] == "n1")
    assert read_counter("PortXmitData") == sent_bytes // 4 > 750
    assert read_counter("PortRcvData", "-x", "1", "2") == sent_bytes // 4  # leaf1's port to n1
    assert read_counter("PortRcvData", "-a", "1", "2") == sent_bytes // 4
    assert (read_counter("PortXmitPkts", "-r"), read_counter("PortXmitPkts")) == (3, 0)


def test_unsupported_option_is_rejected_by_name(client):
    for tool, option in (("ibnetdiscover", "--cache"), ("perfquery", "-X"), ("ibstat", "-v")):
        result = run_in_node(client, "n1", [tool, option], 60)
        assert result.status and f"option {option} is not emulated" in result.stderr


def test_migrated_vm_keeps_address_and_gets_new_system_image_guid(client, cli):
    destination_guid = read_output(client, "h2", "cat", IMAGE_GUID_PATH)
    assert read_output(client, "h1-vm1", "cat", IMAGE_GUID_PATH) == read_output(
        client, "h1", "cat", IMAGE_GUID_PATH
    )
    cli("migrate", "h1-vm1", "h2", "--name", client.name)
    assert read_output(client, "h1-vm1", "cat", IMAGE_GUID_PATH) == destination_guid
    read_output(client, "h2-vm1", "ping", "-c", "1", "10.0.0.2")
    assert {row["tier"] for row in client.read_counter_rows() if row["tx_packets"]} == {"loopback"}
    assert "not a host" in cli("migrate", "h1-vm1", "n1", "--name", client.name, status=2).stderr


@pytest.mark.slow
def test_locality_runs_on_a_public_dump(cli, tmp_path):
    dump = get_public_data("ibnetdiscover/loginoff.txt")
    settings = "--set", "repeats=1", "--set", "size=16MB", "--set", "pairs=1", "--set", "loopback=2"
    cli("run", "locality", "--topology", f"{dump},vms=2", *settings, "--out", "run")
    trials = pd.read_csv(tmp_path / "run" / "trials.csv")
    assert set(trials["locality"].dropna()) == {"host", "rack", "off-rack"}
