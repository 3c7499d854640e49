"""A testbed's life cycle, through the command line."""

import csv
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import testbed
from testbed.backends.emulation import capacity
from testbed.cli.dispatch import dispatch
from testbed.control import address, machine
from testbed.control.channel import Channel
from testbed.errors import TestbedError
from tests.conftest import TESTBED
from tests.support.leaks import assert_processes_exit, find_processes, read_machine_state
from tests.support.paths import PROJECT_ROOT
from topologies.units import Size

SMALL_TOPOLOGY = "leaf-spine,spines=1,leaves=2,hosts=1,vms=2,rate=100Mbit"
NOBODY_UID = 65534


def test_status_exec_counters_cli_and_link(cli, name, tmp_path):
    assert cli("up", SMALL_TOPOLOGY, "--scale", "2", "--name", name).stdout == ""
    assert "already running" in cli("up", SMALL_TOPOLOGY, "--name", name, status=1).stderr
    status = json.loads(cli("status", "--json", "--name", name).stdout)
    assert status["scale"] == 2
    assert {
        "name": "h2-vm1",
        "kind": "vm",
        "ip": "10.0.1.2",
        "host": "h2",
        "rack": "leaf2",
    } in status["nodes"]

    def exec_in_node(node, *argv, **options):
        return cli("exec", "--name", name, node, "--", *argv, **options)

    result = exec_in_node(
        "h1-vm1",
        "sh",
        "-c",
        'cat; pwd; echo "$1" >&2; exit 7',
        "-",
        "$(x) --",
        input="in\n",
        status=7,
    )
    assert (result.stdout, result.stderr) == (f"in\n{tmp_path}\n", "$(x) --\n")
    assert exec_in_node("h1-vm1", "printf", "%s,", "--name", "--", "-h").stdout == "--name,--,-h,"
    assert "cannot run" in exec_in_node("h1-vm1", "no-such-program", status=127).stderr
    assert "did you mean 'h1-vm1'" in exec_in_node("h1vm1", "true", status=2).stderr
    exec_in_node("h1-vm1", "sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)
    assert (
        "unreachable" in exec_in_node("h1-vm1", "ip", "route", "get", "192.0.2.1", status=2).stderr
    )

    exec_in_node("h1-vm1", "ping", "-c1", "-s958", "h2-vm1")
    rows = list(csv.DictReader(cli("counters", "--csv", "--name", name).stdout.splitlines()))
    assert {(row["tier"], row["tx_bytes"], row["rx_bytes"], row["drops"]) for row in rows} == {
        ("loopback", "0", "0", "0"),
        ("host", "1000", "1000", "0"),
        ("rack", "1000", "1000", "0"),
    }

    result = cli(
        "cli",
        "--name",
        name,
        input="iperf h1-vm1 spine1\nh1-vm1 ping -c1 h2-vm2\nlink h1 spine1 down\npingall\nnet\n",
    )
    assert "1 received" in result.stdout
    assert "no link joins" in result.stderr
    assert "0% dropped (12/12 received)" in result.stdout + result.stderr

    assert "cannot reach 1" in cli("link", "down", "h2", "leaf2", "--name", name).stderr
    exec_in_node("h1-vm1", "ping", "-c1", "-W1", "h2-vm1", status=1)
    cli("link", "up", "h2", "leaf2", "--name", name)
    cli("link", "rate", "h2", "leaf2", "20Mbit", "--name", name)
    assert (
        "rate 10Mbit ceil 10Mbit" in exec_in_node("h2", "tc", "class", "show", "dev", "ib0").stdout
    )
    exec_in_node("h1-vm1", "ping", "-c1", "h2-vm1")
    delay = cli("link", "delay", "h2", "leaf2", "1ms", "--name", name, status=None)
    has_netem = delay.returncode == 0
    assert ("netem" in exec_in_node("h2", "tc", "qdisc").stdout) == has_netem
    assert ("netem" in delay.stderr) != has_netem


def test_tcpdump_captures_on_switch_port(cli, name):
    cli("up", SMALL_TOPOLOGY, "--name", name)
    argv = [
        *TESTBED,
        "exec",
        "--name",
        name,
        "spine1",
        "--",
        "tcpdump",
        "-lnc1",
        "-i",
        "port1",
        "icmp",
    ]
    with subprocess.Popen(
        argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as tcpdump:
        assert any("listening" in line for line in tcpdump.stderr)
        cli("exec", "--name", name, "h1-vm1", "--", "ping", "-c1", "h2-vm1")
        assert "10.0.0.2 > 10.0.1.2" in tcpdump.stdout.read()


def test_interactive_exec_has_controlling_terminal(cli, name):
    cli("up", SMALL_TOPOLOGY, "--name", name)
    master_fd, slave_fd = os.openpty()
    argv = [
        "setsid",
        "--ctty",
        "--wait",
        *TESTBED,
        "exec",
        "--name",
        name,
        "h1-vm1",
        "--",
        "bash",
        "--norc",
    ]

    def read_until(expected, output=b""):
        while expected not in output:
            output += os.read(master_fd, 1024)
        return output

    with subprocess.Popen(argv, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd) as shell:
        assert b"no job control" not in read_until(b"# ")
        os.write(master_fd, b"sh -c 'hostname >/dev/tty; exec sleep 1000'\n")
        read_until(b"h1-vm1")
        os.write(master_fd, b"\x03")
        read_until(b"# ")
        os.write(master_fd, b"exit 5\n")
        assert shell.wait(20) == 5


def test_two_testbeds_run_concurrently(cli, name):
    try:
        cli("up", SMALL_TOPOLOGY, "--name", name)
        cli("up", "fat-tree,k=2,vms=0", "--name", f"{name}-2")
        cli("exec", "--name", f"{name}-2", "n1", "--", "ping", "-c1", "n2")
    finally:
        cli("down", "--name", f"{name}-2")
    cli("exec", "--name", name, "h1-vm1", "--", "ping", "-c1", "h2-vm1")
    assert name in cli("status", "--name", f"{name}-2", status=1).stderr


def test_topology_above_available_memory_is_rejected(monkeypatch):
    monkeypatch.setattr(machine, "get_available_memory", lambda: Size(1e8))
    with (
        pytest.raises(TestbedError, match=r"needs an estimated [\d.]+ GB of memory, but 100 MB"),
        testbed.up("fat-tree,k=16"),
    ):
        pass


def test_supervisor_rejects_other_users(cli, name):
    if os.geteuid():
        pytest.skip("switching to a second user needs root")
    cli("up", SMALL_TOPOLOGY, "--name", name)
    socket_address = address.get_socket_address(name)
    with socket.socket(socket.AF_UNIX) as connection:
        os.seteuid(NOBODY_UID)
        try:
            connection.connect(socket_address)
        finally:
            os.seteuid(0)
        with pytest.raises((EOFError, ConnectionError)):
            Channel(connection).send(("setup", {}))
            Channel(connection).receive()


def test_commands_run_without_root(name):
    """The user can read this installation, and has no other privileges."""
    script = f'"$@" up {SMALL_TOPOLOGY} --name {name} && "$@" exec --name {name} h1-vm1 -- ping -c1 h2-vm2; "$@" exec --name {name} h1-vm1 -- setsid -f ping -qc50 -i.2 h2-vm1 >/dev/null 2>&1; "$@" exec --name {name} spine1 -- tcpdump -nc1 -i port1; "$@" down --name {name}'
    argv = ["sh", "-c", script, "-", *TESTBED]
    if not os.geteuid():
        argv = [sys.executable, "-m", "tests.support.unprivileged", *argv]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=60, cwd=PROJECT_ROOT)
    if "may not create namespaces" in result.stderr:
        pytest.skip("user namespaces are disabled on this machine")
    assert "1 received" in result.stdout, result.stderr
    assert "ICMP echo" in result.stdout, result.stderr
    assert "is down" in result.stderr


def start_and_interrupt(cli, name, switch, signal_number, delay_s):
    """Start `up`, send it `signal_number` after `delay_s`, and stop any remaining testbed."""
    argv = [*TESTBED, "up", SMALL_TOPOLOGY, "--switch", switch, "--name", name]
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as up:
        with suppress(subprocess.TimeoutExpired):
            up.wait(delay_s)
        up.send_signal(signal_number)
    # A testbed that remains must be fully functional.
    ping = cli("exec", "--name", name, "h1-vm1", "--", "ping", "-c1", "-W5", "h2-vm1", status=None)
    assert ping.returncode == 0 or "is running" in ping.stderr or "has ended" in ping.stderr
    cli("down", "--name", name)


@pytest.mark.parametrize("switch", ["linux", "ovs"])
@pytest.mark.parametrize(
    "cycle_count", [8, pytest.param(100, marks=[pytest.mark.slow, pytest.mark.timeout(900)])]
)
def test_interrupted_up_leaks_no_resources(cli, name, monkeypatch, tmp_path, switch, cycle_count):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # also the marker of our processes
    initial_state, descriptors, rng = (
        read_machine_state(),
        os.listdir("/proc/self/fd"),
        random.Random(1),
    )
    start_time = time.monotonic()
    cli("up", SMALL_TOPOLOGY, "--switch", switch, "--name", name)
    up_s = time.monotonic() - start_time
    cli(
        "exec",
        "--name",
        name,
        "h1-vm1",
        "--",
        "setsid",
        "-f",
        "sh",
        "-c",
        "exec sleep 1000 >&- 2>&-",
    )
    assert len(find_processes(str(tmp_path))) >= 2
    assert read_machine_state() == initial_state
    cli("down", "--name", name)
    assert find_processes(str(tmp_path)) == []
    for _ in range(cycle_count):
        start_and_interrupt(
            cli,
            name,
            switch,
            rng.choice([signal.SIGKILL, signal.SIGINT]),
            rng.uniform(0, 1.5 * up_s),
        )
    cli("up", SMALL_TOPOLOGY, "--switch", switch, "--name", name)
    cli("down", "--name", name)
    assert_processes_exit(str(tmp_path))
    assert (read_machine_state(), os.listdir("/proc/self/fd"), os.listdir(tmp_path)) == (
        initial_state,
        descriptors,
        [],
    )


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_run_keeps_results_and_leaks_no_processes(
    cli, monkeypatch, tmp_path, signal_number
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    argv = [*TESTBED, "run", "locality", "--topology", SMALL_TOPOLOGY, "--out", tmp_path / "r"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as run:
        assert any(" trials " in line for line in run.stderr)
        time.sleep(0.1)
        run.send_signal(signal_number)
        assert "Traceback" not in run.stderr.read()
    assert run.returncode == (130 if signal_number == signal.SIGINT else -signal_number)
    assert_processes_exit(str(tmp_path))
    assert "The run is incomplete" in cli("report", "r").stdout


def test_doctor_reports_highest_valid_throughput(monkeypatch, capsys):
    """The probes are real. Which of them are valid depends on the load, so none has to be."""
    measure_throughput, probes = capacity.measure_throughput, []

    def record_probe(session, link_bps, duration_s):
        result = measure_throughput(session, link_bps, duration_s)
        probes.append((link_bps, result.goodput_ratio, not result.validation.reasons))
        return result

    monkeypatch.setattr(capacity, "measure_throughput", record_probe)
    assert dispatch(["doctor"]) == 0
    output = capsys.readouterr().out
    assert "a testbed starts" in output
    assert len(probes) >= 2
    for _, goodput_fraction, is_valid in probes:
        assert (0.5 if is_valid else 0) < goodput_fraction < 1.1, probes
    valid_rates_bps = [link_bps for link_bps, _, is_valid in probes if is_valid]
    if valid_rates_bps:
        expected = (
            f"maximum throughput of a valid trial: {16 * max(valid_rates_bps) / 1e9:g} Gbit/s"
        )
    else:
        expected = "no valid trial at 2 Gbit/s"
    assert expected in output.splitlines()[-1]


@pytest.mark.slow
def test_installed_wheel_runs_outside_project(tmp_path):
    uv = shutil.which("uv", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    target = tmp_path / "site"
    install = [uv, "pip", "install", "-q", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", target, PROJECT_ROOT], check=True, timeout=120)
    code = "import testbed; print(testbed.__file__); testbed.run('locality', 'r', dict(parts='locality', pairs=1, loopback=2, repeats=1))"
    result = subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(target)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.stdout.startswith(str(target)), result.stderr
    assert (tmp_path / "r" / "report.html").exists()


@pytest.mark.slow
def test_run_resumes_after_full_disk(tmp_path):
    script = """
        mkdir disk; mount -t tmpfs -o size=60k disk disk
        "$@" --out disk/r; echo "first: $?"
        mount -o remount,size=50m disk
        "$@" --out disk/r --resume; echo "second: $?"
    """
    argv = [
        *TESTBED,
        "run",
        "locality",
        "--topology",
        SMALL_TOPOLOGY,
        "--set=parts=locality",
        "--set=loopback=[null,0.5,2,4]",
        "--set=pairs=1",
        "--scale=0.4",
    ]
    result = subprocess.run(
        ["unshare", "-rm" if os.geteuid() else "-m", "sh", "-c", script, "-", *argv],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=150,
    )
    assert "No space left" in result.stderr
    assert "Traceback" not in result.stderr
    assert "first: 1" in result.stdout
    assert "24 trials" in result.stdout
    assert "incomplete" not in result.stdout
