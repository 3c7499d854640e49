"""Concurrent and failing changes, failing commands, and the supervisor's log."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest

import testbed
from testbed.backends.emulation.setups import build_interactive_setup
from testbed.cli.dispatch import dispatch
from testbed.client import Client
from testbed.control import address
from testbed.control.channel import Channel, SuccessReply
from testbed.control.launch import Launcher
from testbed.errors import TestbedError
from testbed.kernel.scheduling import use_real_time_priority
from topologies.errors import InputError

TOPOLOGY = "leaf-spine,spines=2,leaves=4,hosts=1,vms=2,rate=10Mbit"

FAILING_APP = """
from testbed.ovs.app import FabricApp

class FailOnMigration(FabricApp):
    def prune(self):
        if self.fabric.topology.host_of("h1-vm1") != "h1":
            raise RuntimeError("planted")
"""


def get_status(cli, name):
    return json.loads(cli("status", "--json", "--name", name, status=None).stdout)


def test_concurrent_changes_all_take_effect(cli, name):
    cli("up", TOPOLOGY, "--name", name)
    commands = [["link", "down", f"leaf{number}", "spine1"] for number in (1, 2, 3, 4)]
    commands += [["migrate", "h1-vm1", "h3"], ["migrate", "h2-vm1", "h4"]]
    barrier = Barrier(len(commands))

    def run_command(arguments):
        barrier.wait(20)
        return dispatch([*arguments, "--name", name])

    with ThreadPoolExecutor(len(commands)) as pool:
        assert list(pool.map(run_command, commands)) == [0] * len(commands)
    status = get_status(cli, name)
    hosts = {node["name"]: node["host"] for node in status["nodes"]}
    assert sorted(status["links_down"]) == [[f"leaf{n}", "spine1"] for n in (1, 2, 3, 4)]
    assert (hosts["h1-vm1"], hosts["h2-vm1"]) == ("h3", "h4")


def test_failed_rate_change_is_rolled_back(cli, name):
    with testbed.up(TOPOLOGY, name=name) as net:
        assert net["spine1"].pexec("tc qdisc del dev port1 root")[2] == 0
        failure = cli("link", "rate", "leaf1", "spine1", "2Mbit", "--name", name, status=1)
        assert "spine1" in failure.stderr
        assert {link.rate_bps for link in net.topology.links} == {10e6}
        classes = net["leaf1"].pexec("tc class show dev port2")[0]
        assert "rate 10Mbit" in classes
        assert "2Mbit" not in classes
        cli("link", "down", "leaf2", "spine1", "--name", name)
        assert net.ping([net["h2-vm1"], net["h3-vm1"]], timeout=5) == 0


def test_migration_that_kills_the_controller_is_rolled_back(cli, name, tmp_path, capsys):
    (tmp_path / "app.py").write_text(FAILING_APP)
    with testbed.up(TOPOLOGY, name=name, switch="ovs", app=tmp_path / "app.py") as net:
        assert dispatch(["migrate", "h1-vm1", "h3", "--name", name]) == 1
        assert "planted" in capsys.readouterr().err
        assert net.topology.host_of("h1-vm1") == "h1"
        assert "vf1" in net["h1"].pexec("ls /sys/class/net")[0].split()
        cli("controller", "restart", "--name", name)
        assert net.pingAll(timeout=5) == 0


@pytest.mark.parametrize("argv", [["sleep", 1], [], "true"])
def test_malformed_command_is_rejected(argv):
    with testbed.up(TOPOLOGY) as net, pytest.raises(InputError, match="list of strings"):
        net.client.spawn("h1-vm1", argv, [0, 1, 2])


def test_command_that_cannot_start_exits_126():
    with testbed.up(TOPOLOGY) as net, open(os.devnull, "r+") as null:
        assert net.client.spawn("h1-vm1", ["true"], [null.fileno()] * 3, {"A": 1}).wait() == 126


def test_engine_exception_is_added_to_the_error():
    with pytest.raises(TestbedError) as raised, testbed.up(TOPOLOGY) as net:
        with closing(net.client.open_engines(1)[0]) as engine, pytest.raises(EOFError):
            engine.send_messages(SuccessReply())
            engine.receive_messages()
        raise TestbedError("an engine has ended")
    assert "TypeError: unexpected request" in raised.value.__notes__[0]


def test_malformed_request_is_logged_and_the_testbed_survives(cli, name):
    cli("up", TOPOLOGY, "--name", name)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address.get_socket_address(name))
        Channel(connection).send(42)
        connection.settimeout(20)
        with pytest.raises(TestbedError, match="internal error"):
            Channel(connection).receive_message(SuccessReply)
    assert "TypeError" in Client(name).read_log()
    cli("exec", "--name", name, "h1-vm1", "--", "true")


@pytest.mark.parametrize("switch", ["linux", "ovs"])
def test_supervisor_imports_nothing_after_its_namespace_change(
    cli, name, tmp_path, monkeypatch, switch
):
    """Its mounts may hide the installation. A fork of `up` has these modules and more."""
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "def log_import(event, arguments):\n"
        "    if event == 'import' and os.getpid() != pid:\n"
        "        os.write(log_fd, f'{arguments[0]}\\n'.encode())\n"
        "if '_supervise' in sys.orig_argv:\n"
        "    pid, log_fd = os.getpid(), 1\n"
        "    os.write(log_fd, b'audited\\n')\n"
        "    sys.addaudithook(log_import)\n"
    )
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        with Launcher(name) as launcher:
            launcher.build(build_interactive_setup(TOPOLOGY, None, switch=switch), detach=True)
    assert cli("exec", "--name", name, "h1-vm1", "--", "true").stdout == ""
    cli("exec", "--name", name, "h1-vm9", "--", "true", status=2)
    cli("migrate", "h1-vm1", "h2", "--name", name)
    cli("link", "rate", "leaf1", "spine1", "2Mbit", "--name", name)
    cli("counters", "--name", name)
    Client(name).open_engines(1)[0].close()
    assert Client(name).read_log() == "audited"


def test_linux_plane_does_not_import_open_vswitch(cli, name):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    cli("up", TOPOLOGY, "--name", name, env=environment)
    import_log = Client(name).read_log()
    assert "testbed.supervisor.engine.server" in import_log
    assert "testbed.ovs" not in import_log


def test_up_does_not_import_unused_modules(cli, name):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    import_log = cli("up", TOPOLOGY, "--name", name, env=environment).stderr
    import_log += Client(name).read_log()
    modules = {line.rpartition("|")[2].strip() for line in import_log.splitlines()}
    assert {"topologies.sources", "testbed.supervisor.server"} <= modules
    assert not modules & {"pandas", "topologies.infiniband.importing"}


def test_drops_under_the_shaper_are_counted_once():
    with testbed.up("leaf-spine,spines=0,leaves=1,hosts=2,vms=0") as net:
        assert net["leaf1"].pexec("tc qdisc add dev port2 parent 1:3 bfifo limit 10")[2] == 0
        assert "7 packets transmitted, 0 received" in net["n1"].cmd("ping -qc7 -i.01 -W.1 n2")
        assert sum(row["drops"] for row in net.counters()) == 7


def test_real_time_priority_ends_with_its_block_and_is_not_inherited():
    argv = [sys.executable, "-c", "import os; print(os.sched_getscheduler(0))"]
    is_permitted = not subprocess.run(["chrt", "--rr", "1", "true"], check=False).returncode
    with use_real_time_priority():
        policy, child_policy = os.sched_getscheduler(0), int(subprocess.check_output(argv))
    assert bool(policy & os.SCHED_RR) == is_permitted
    assert os.SCHED_RR not in (child_policy, os.sched_getscheduler(0) & ~os.SCHED_RESET_ON_FORK)
