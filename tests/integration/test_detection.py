"""Topology detection in a running testbed."""

import json
import subprocess

import pandas as pd
import pytest

from testbed.backends.emulation.setups import build_interactive_setup
from testbed.capture import run_in_node
from testbed.client import start_testbed
from testbed.control import address
from testbed.detection.inside import detect
from testbed.detection.sshd import HOME, SSH_DIRECTORY
from testbed.polling import wait_until
from tests.support.dumps import HOSTILE_DESCRIPTIONS
from tests.support.ssh_home import build_home_prefix
from topologies.exporters.yaml_graph import FORMATS
from topologies.locations import WorkerLocation, find_misplaced_workers, get_worker_locations
from workloads.detecting import DetectionRequest

MIXED_TOPOLOGY = "leaf-spine,spines=1,leaves=2,hosts=1,metal=1"
METHODS = ("script", "mapreduce")


@pytest.fixture
def client():
    with start_testbed(
        build_interactive_setup(f"{MIXED_TOPOLOGY},vm_discovery=no", None)
    ) as client:
        yield client


def change_topology(client, transform):
    setup = client.get_setup()
    topology = transform(setup.topology)
    client.change(topology, setup.scale)
    return topology


def parse_locations(text):
    return [WorkerLocation(**row) for row in json.loads(text)]


def test_all_methods_before_and_after_migration(client, cli):
    assert run_in_node(client, "h1-vm1", ["ibnetdiscover"], 60).status
    expected = get_worker_locations(client.get_setup().topology)
    assert (
        parse_locations(cli("detect", "--name", client.name, "--json", "--serial").stdout)
        == expected
    )
    expected_after_migration = get_worker_locations(
        change_topology(client, lambda topology: topology.with_vm_on("h1-vm2", "h2"))
    )
    assert expected_after_migration != expected
    for threshold, method in ((6, "script"), (5, "mapreduce")):
        detection = detect(client, DetectionRequest(threshold=threshold))
        assert (detection.method, detection.get_complete_locations()) == (
            method,
            expected_after_migration,
        )


def test_unusual_descriptions_and_multiple_adapters_with_survey_on_host(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = {
        "vm_discovery": "no",
        "switches": [{"name": name, "description": HOSTILE_DESCRIPTIONS[1]} for name in "ab"],
        "hosts": [
            {"name": f"h{n}", "switch": [*leaves], "description": text}
            for n, (leaves, text) in enumerate(
                zip(["a", "ba", "ab", "b"], HOSTILE_DESCRIPTIONS, strict=True)
            )
        ],
        "links": [["a", "b"]],
    }
    with start_testbed(build_interactive_setup(source, None)) as client:
        for method in METHODS:
            detection = detect(client, DetectionRequest(method=method)).get_complete_locations()
            assert (
                find_misplaced_workers(detection, get_worker_locations(client.get_setup().topology))
                == []
            )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("method", METHODS)
def test_failover_when_coordinator_host_is_down(client, cli, method):
    expected = get_worker_locations(
        change_topology(client, lambda topology: topology.with_nodes_down("h1"))
    )
    result = cli("detect", "--name", client.name, "--method", method, "--json", status=1)
    assert parse_locations(result.stdout) == [
        location for location in expected if location.host != "h1"
    ]
    assert "cannot locate h1-vm1" in result.stderr


def test_failover_when_bare_metal_coordinator_is_down():
    with start_testbed(
        build_interactive_setup("leaf-spine,spines=0,leaves=1,hosts=3,vms=0", None)
    ) as client:
        expected = get_worker_locations(
            change_topology(client, lambda topology: topology.with_nodes_down("n1"))
        )
        detection = detect(client, DetectionRequest(method="mapreduce"))
    assert (detection.places, list(detection.failures)) == (expected[1:], ["n1"])


def test_failed_map_tasks_of_user_plugin_are_retried(client, tmp_path, monkeypatch):
    (tmp_path / "flaky.py").write_text(
        "class Letters:\n"
        "    probe = 'mkdir tried-$(hostname) && exit 1; hostname'\n"
        "    survey = 'echo room'\n"
        "    def may_survey(self, answer): return True\n"
        "    def locate(self, survey, answers):\n"
        "        return {name: (survey.strip(), text[0]) for name, text in answers.items()}\n"
    )
    monkeypatch.chdir(tmp_path)
    detection = detect(client, DetectionRequest(method="mapreduce", plugin="flaky:Letters"))
    assert detection.retries == 6
    assert {(location.rack, location.host) for location in detection.get_complete_locations()} == {
        ("room", "h"),
        ("room", "n"),
    }


def test_real_cluster_with_user_ssh_configuration(client, tmp_path):
    """The testbed acts as the real cluster, and the command runs in one of its nodes."""

    def detect_over_ssh(hosts, *options, home=HOME):
        (tmp_path / "hosts").write_text(hosts)
        command = address.build_command_line(
            "detect", "--hosts", f"{tmp_path}/hosts", "--json", *options
        )
        return run_in_node(
            client, "n1", [*build_home_prefix(home, tmp_path / "passwd"), *command], 100
        )

    expected = {
        location.name: location
        for location in detect(client, DetectionRequest(method="script")).get_complete_locations()
    }
    topology = change_topology(client, lambda topology: topology.with_nodes_down("h2"))
    result = detect_over_ssh("h1-vm1\nh2-vm1\nn2\n")
    assert (result.status, parse_locations(result.stdout)) == (
        1,
        [expected["h1-vm1"], expected["n2"]],
    )
    assert "cannot locate h2-vm1" in result.stderr

    assert "--dump FILE" in detect_over_ssh("h1-vm1").stderr
    (tmp_path / "dump").write_text(FORMATS["ibnetdiscover-ports"](topology))
    key = run_in_node(client, "n1", ["cat", f"{SSH_DIRECTORY}/host_key.pub"], 60).stdout
    wrong_key = run_in_node(client, "n1", ["cat", f"{SSH_DIRECTORY}/id_ed25519.pub"], 60).stdout
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/known_hosts").write_text(f"h1-vm1,n1 {key}h1-vm2 {wrong_key}")
    (tmp_path / ".ssh/config").write_text(
        "Host via-known\nHostName h1-vm1\nProxyJump n1\n"
        "Host via-unknown\nHostName h1-vm1\nProxyJump n2\n"
        f"Host *\nUser testbed\nIdentityFile {SSH_DIRECTORY}/id_ed25519\n"
    )
    hosts = "via-known, via-unknown, h1-vm2, n2"
    result = detect_over_ssh(hosts, "--dump", f"{tmp_path}/dump", home=tmp_path)
    assert parse_locations(result.stdout) == [
        WorkerLocation("via-known", "10.0.0.2", "leaf1", "h1")
    ]
    assert "via-unknown, n2: Server 'n2' not found in known_hosts" in result.stderr
    assert "h1-vm2: the host key of 'h1-vm2' is not the one" in result.stderr


@pytest.mark.parametrize("mode", ["requests", "idle"])
def test_dynamic_mode_refreshes_after_migration(client, tmp_path, mode):
    script = tmp_path / "topology.sh"
    options = "--mode", mode, "--requests", "3", "--period", "0.2s", "--method", "mapreduce"

    def query_script():
        return subprocess.check_output([script, "10.0.0.2"], text=True).strip()

    def wait_for(condition):
        wait_until(lambda: condition() or service.poll() is not None, timeout_s=60, interval_s=0.05)
        assert condition() and service.poll() is None

    argv = address.build_command_line(
        "detect", "--name", client.name, "--out", str(tmp_path), *options
    )
    with subprocess.Popen(argv) as service:
        try:
            wait_for(script.exists)
            assert query_script() == "/leaf1/h1"
            change_topology(client, lambda topology: topology.with_vm_on("h1-vm1", "h2"))
            if mode == "requests":
                assert [query_script(), query_script()] == ["/leaf1/h1"] * 2
            wait_for(lambda: "10.0.0.2 /leaf2/h2" in script.read_text())
            assert query_script() == "/leaf2/h2"
        finally:
            service.kill()


@pytest.mark.slow
def test_preset_measures_detection_time_and_stale_topology_traffic(cli, tmp_path):
    settings = ("repeats=1", "nodes=4", "jobs=4", "size=3GB")
    cli("run", "detection", *(f"--set={setting}" for setting in settings), "--out", "run")
    trials = pd.read_csv(tmp_path / "run" / "trials.csv")
    timed = trials[trials["part"] == "detection"]
    assert len(timed) == 4 and (timed["critical_path_s"] <= timed["detection_s"] + 1e-9).all()
    stale = trials[trials["part"] == "stale-topology"].set_index("view")
    assert list(stale["stale_jobs"][["current", "requests", "static"]]) == [0, 2, 4]
    off_host_bytes = stale["off_host_bytes"]
    assert off_host_bytes["current"] < off_host_bytes["requests"] < off_host_bytes["static"]
