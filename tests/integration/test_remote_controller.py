"""Controllers outside the testbed. Each test has a network namespace in place of the machine's."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pandas as pd
import pytest

from testbed.polling import wait_until
from tests.support.paths import PROJECT_ROOT

TREE = "leaf-spine,spines=1,leaves=2,hosts=1,vms=0,rate=20Mbit"
OPTIONS = ["--switch", "ovs", "--controller", "remote,ip=127.0.0.2,port=6633"]
CONTROLLER = """
from testbed.ovs.user_controllers.ryu_imports import install_ryu_imports
install_ryu_imports()
from ryu.base.app_manager import AppManager
from ryu.cfg import CONF
CONF(args=["--ofp-listen-host=127.0.0.2", "--ofp-tcp-listen-port=6633"])
print(flush=True)
AppManager.run_apps(["learning_switch"])
"""


class Machine:
    """Runs Python in the user and network namespaces of process `pid`."""

    def __init__(self, pid, directory):
        self._prefix = ["nsenter", f"-t{pid}", "-U", "-n", "--preserve-credentials", sys.executable]
        self.directory = directory

    def run_testbed(self, *arguments, status=0):
        argv = [*self._prefix, "-m", "testbed", *arguments]
        result = subprocess.run(
            argv, capture_output=True, text=True, timeout=150, cwd=self.directory
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stderr if status else result.stdout

    @contextmanager
    def start_controller(self, version):
        with subprocess.Popen(
            [*self._prefix, "-Bc", CONTROLLER],
            cwd=PROJECT_ROOT / "tests/support/ryu_apps",
            env=os.environ | {"OPENFLOW_VERSION": version},
            stdout=subprocess.PIPE,
        ) as controller:
            try:
                assert controller.stdout.readline()
                yield
            finally:
                controller.kill()

    def count_other_sockets(self):
        """Return the number of open TCP sockets that the controller does not own."""
        argv = [*self._prefix[:-1], "ss", "-Htan", "exclude", "time-wait", "not sport = :6633"]
        return len(subprocess.check_output(argv, timeout=30).splitlines())


@pytest.fixture
def machine(tmp_path):
    argv = ["unshare", "-rn", "sh", "-c", "ip link set lo up && echo && read line"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        machine = Machine(holder.pid, tmp_path)
        yield machine
        machine.run_testbed("down")


def check_ping(machine):
    machine.run_testbed("exec", "n1", "--", "ping", "-c1", "-w20", "n2")


def test_switches_use_the_remote_controller(machine):
    with machine.start_controller("1.0"):
        machine.run_testbed("up", TREE, *OPTIONS)
        check_ping(machine)
        rows = json.loads(machine.run_testbed("counters", "--json"))
        assert all(row["tx_bytes"] >= 42 + 98 for row in rows)  # ARP and ICMP, in each direction
        assert "remote controller at 127.0.0.2:6633" in machine.run_testbed(
            "controller", "log", status=2
        )
        assert machine.count_other_sockets() == 3  # one for each switch, and no listener
        machine.run_testbed("down")
        assert wait_until(lambda: machine.count_other_sockets() == 0, 10, 0.05)


@pytest.mark.slow
def test_switches_reconnect_after_a_restart(machine):
    with machine.start_controller("1.3"):
        machine.run_testbed("up", TREE, *OPTIONS)
    assert "0 of 3 switches are connected" in machine.run_testbed("status", status=1)
    machine.run_testbed("counters")
    with machine.start_controller("1.3"):
        check_ping(machine)
        for state in ("down", "up"):
            machine.run_testbed("link", state, "leaf1", "spine1")
        machine.run_testbed("status")
        check_ping(machine)


@pytest.mark.slow
def test_up_fails_if_nothing_listens(machine):
    error = machine.run_testbed("up", TREE, *OPTIONS, status=1)
    assert "127.0.0.2:6633 after 10 s: Connection refused" in error
    assert "no testbed named" in machine.run_testbed("status", status=1)


@pytest.mark.slow
def test_experiment_runs_with_the_remote_controller(machine):
    (machine.directory / "flows.csv").write_text("src,dst,bytes\nn1,n2,2000000\n")
    settings = ["pattern=csv", "file=flows.csv", "repeats=1", "byte_scale=1"]
    arguments = [f"--set={setting}" for setting in settings]
    with machine.start_controller("1.3"):
        machine.run_testbed(
            "run", "traffic", "--topology", TREE, "--out", "out", *OPTIONS, *arguments
        )
    trials = pd.read_csv(machine.directory / "out/trials.csv")
    assert list(trials["makespan_s"]) == pytest.approx([8 * 2e6 / 20e6], rel=0.1)
