"""The `command` workload on a live testbed."""

import json
import sys

import pytest

import analysis

SENT_BYTES = 5_000_000
RECEIVER_SCRIPT = """
import socket
socket.create_server(("", 7000)).accept()[0].makefile("rb").read()
"""
SENDER_SCRIPT = f"""
import socket, time
while (peer := socket.socket()).connect_ex(("h2-vm1", 7000)):
    time.sleep(0.2)
peer.sendall(bytes({SENT_BYTES}))
peer.shutdown(socket.SHUT_WR)
peer.recv(1)
"""


def run_command_workload(cli, tmp_path, status=0, **settings):
    experiment = {
        "topology": "leaf-spine,spines=1,leaves=1,hosts=2,vms=1",
        "repeats": 1,
        "workload": "command",
        "settings": settings,
    }
    (tmp_path / "experiment.yaml").write_text(json.dumps(experiment))
    output = cli("run", "experiment.yaml", "--out", "out", status=status).stdout
    return " ".join(output.split()), analysis.load(tmp_path / "out")


def test_counters_match_bytes_sent_by_program(cli, tmp_path):
    _, results = run_command_workload(
        cli,
        tmp_path,
        before=[{"command": "echo $HOSTNAME $TESTBED_SEED", "nodes": "all"}],
        servers=[
            {"command": [sys.executable, "-Sc", RECEIVER_SCRIPT], "nodes": "h2-vm1"},
            {"command": "sleep 600"},
        ],
        command=[sys.executable, "-Sc", SENDER_SCRIPT],
    )
    before, command = results.trials.itertuples()
    assert before.host_tier_bytes == 0
    assert command.host_tier_bytes == pytest.approx(2 * SENT_BYTES * 1.03, rel=0.03)
    assert list(results.tables["outputs"]["stdout"]) == ["h1-vm1 1001\n", "h2-vm1 1001\n", ""]


def test_cpu_overload_invalidates_time_but_not_bytes(cli, tmp_path):
    busy_loop = (
        "for n in $(seq $((2 * $(nproc)))); do timeout 1 sh -c 'while :; do :; done' & done; wait"
    )
    output, results = run_command_workload(cli, tmp_path, command=busy_loop)
    assert results.trials["valid"].all()
    assert not results.trials["times_valid"].any()
    assert "but the time is not: the CPUs were" in output


@pytest.mark.parametrize(
    ("command", "reason"),
    [("echo no luck >&2; exit 7", "exited with status 7: no luck"), ("sleep 60", "timeout")],
)
def test_failed_program_invalidates_trial(cli, tmp_path, command, reason):
    _, results = run_command_workload(cli, tmp_path, status=3, command=command, timeout="1s")
    assert reason in results.trials["reason"][0]
