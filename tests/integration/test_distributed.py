"""Distributed runs with real sshd and real Dask, in the nodes of a testbed."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest

import analysis
import testbed
from testbed.runner.distributed.installation import get_pinned_dependencies
from tests.conftest import TESTBED
from tests.support.ssh_home import build_home_prefix

WORKERS = ("n2", "n3")
RUN_ARGUMENTS = [
    "locality",
    "--topology=leaf-spine,spines=1,leaves=2,hosts=1",
    "--set=parts=locality",
    "--set=pairs=1,2",
    "--set=loopback=2",
    "--set=repeats=2",
]
IDENTITY_COLUMNS = ["trial", "group", "pairs", "seed", "locality", "payload_bytes"]
CONNECT_WITHOUT_KEYS = """
import socket, ssl, sys
context = ssl.create_default_context()
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
for wrap in (lambda plain: plain, context.wrap_socket):
    try:
        print(wrap(socket.create_connection((sys.argv[1], sys.argv[2]), 3)).recv(99) or "refused")
    except OSError:
        print("refused")
"""


@pytest.fixture
def cluster(tmp_path, request):
    """n1 reaches the workers over SSH. The fixture's parameter is the prefix of their Python."""
    if os.geteuid():
        pytest.skip("an SSH login needs root")
    home, temporary_directory = tmp_path / "home", tmp_path / "tmp"
    (home / ".ssh").mkdir(parents=True)
    temporary_directory.mkdir()
    for key in (tmp_path / "host", home / ".ssh" / "id_ed25519"):
        subprocess.run(["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", key], check=True)
    (home / ".ssh" / "known_hosts").write_text(f"n2,n3 {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "hosts").write_text("\n".join(WORKERS))
    variables = (
        f"TMPDIR={temporary_directory} PIP_NO_INDEX=1 PIP_FIND_LINKS={tmp_path}/wheels HOME={home}"
    )
    (tmp_path / "sshd_config").write_text(
        f"HostKey {tmp_path}/host\nAuthorizedKeysFile {home}/.ssh/id_ed25519.pub\nStrictModes no\nPidFile none\n"
        f'ForceCommand cd {tmp_path} && eval "$SSH_ORIGINAL_COMMAND"\n'
        f"SetEnv PATH={getattr(request, 'param', sys.prefix)}/bin:/usr/bin:/bin {variables}\n"
    )
    with (
        testbed.up("leaf-spine,spines=0,leaves=1,hosts=3,vms=0,rate=1Gbit") as net,
        ExitStack() as stack,
    ):
        net["n1"].cmd("mkdir -p /run/sshd")
        for name in WORKERS:
            sshd = stack.enter_context(
                net[name].popen(["/usr/sbin/sshd", "-De", "-f", str(tmp_path / "sshd_config")])
            )
            stack.callback(sshd.kill)
            assert b"listening" in sshd.stderr.readline()

        def start_run(*argv):
            process = net["n1"].popen(
                [*build_home_prefix(home, tmp_path / "passwd"), *TESTBED, "run", *argv],
                cwd=tmp_path,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield net, start_run


@pytest.mark.slow
def test_run_survives_lost_worker_and_rejects_clients_without_keys(cluster, cli, tmp_path):
    net, start_run = cluster
    run = start_run(*RUN_ARGUMENTS, "--hosts=hosts", "--out=distributed")
    stderr_lines = [next(line for line in run.stderr if " trials " in line or "testbed:" in line)]
    assert " trials " in stderr_lines[0]
    # Suspend one worker, so that the run does not finish during the checks.
    net["n2"].cmd("kill -STOP $(pgrep --ns $$ --nslist net -f 'testbed _[w]ork')")
    for name in ("n1", "n3"):
        sockets = [line.split()[3] for line in net[name].cmd("ss -Hltn").splitlines()]
        (port,) = {socket_address.rpartition(":")[2] for socket_address in sockets} - {"22"}
        answers = net["n2"].pexec([sys.executable, "-c", CONNECT_WITHOUT_KEYS, name, port])[0]
        assert answers.split() == ["refused", "refused"]
    net["n2"].cmd("kill -KILL $(pgrep --ns $$ --nslist net -f 'testbed _[w]ork')")
    stderr_lines += run.stderr
    assert run.wait() in (0, 3), stderr_lines  # the workers share CPUs, so trials may be invalid
    assert any("the worker was lost" in line for line in stderr_lines)

    cli("run", *RUN_ARGUMENTS, "--out=local", status=None)
    distributed, local = (analysis.load(tmp_path / out).trials for out in ("distributed", "local"))
    pd.testing.assert_frame_equal(distributed[IDENTITY_COLUMNS], local[IDENTITY_COLUMNS])
    assert {"n3"} <= set(distributed["machine"]) <= set(WORKERS)
    assert distributed["scale"].notna().all()
    assert os.listdir(tmp_path / "tmp") == []
    assert net["n1"].cmd("pgrep -cf 'testbed _[w]ork'").strip() == "0"


def test_unknown_host_key_is_rejected(cluster, tmp_path):
    (tmp_path / "home" / ".ssh" / "known_hosts").unlink()
    _, start_run = cluster
    run = start_run(*RUN_ARGUMENTS, "--hosts=hosts", "--out=distributed")
    assert "cannot reach n2" in run.stderr.read()
    assert (run.wait(), (tmp_path / "distributed").exists()) == (1, False)


def test_run_on_existing_scheduler(cluster, tmp_path):
    net, start_run = cluster
    dask = str(Path(sys.executable).with_name("dask"))
    with ExitStack() as stack:
        for node, argv in (
            ("n1", ["scheduler", "--no-dashboard"]),
            ("n2", ["worker", "n1:8786", "--no-nanny"]),
        ):
            process = stack.enter_context(
                net[node].popen([dask, *argv], env=os.environ | {"TMPDIR": str(tmp_path)})
            )
            stack.callback(process.kill)
        run = start_run(
            *RUN_ARGUMENTS,
            "--set=repeats=1",
            "--set=pairs=1",
            "--scheduler=tcp://n1:8786",
            "--out=distributed",
        )
        assert run.wait(120) in (0, 3), run.stderr.read()
    assert set(analysis.load(tmp_path / "distributed").trials["machine"]) == {"n2"}


FAILING_WORKLOAD = """
import os, socket
from workloads.workload import Demand, Outcome, Plan, Trial, Workload

class Failing(Workload, frozen=True, kw_only=True):
    fault: str = "none"

    def plan(self, topology, seed):
        async def run(lab):
            if self.fault == "crash" or self.fault == "host" and socket.gethostname() == "n2":
                os._exit(7)
            return Outcome({"value": 1}, {"rows": {"a": [1], "b": [1, 2]}} if self.fault == "table" else {})

        return Plan([Trial({}, run)], Demand(0, 0, None))
"""


@pytest.mark.slow
def test_failing_groups_are_reported_after_the_other_groups_finish(cluster, tmp_path):
    (tmp_path / "failing.py").write_text(FAILING_WORKLOAD)
    (tmp_path / "failing.yaml").write_text("workload: failing:Failing\nrepeats: 1\n")
    faults = "--set=fault=none,crash,host,table"
    _, start_run = cluster
    run = start_run("failing.yaml", faults, "--hosts=hosts", "--out=distributed")
    stderr = run.stderr.read()
    assert run.wait() == 1 and "Traceback" not in stderr, stderr
    trials = analysis.load(tmp_path / "distributed").trials
    assert sorted(trials["fault"]) == ["host", "none"], stderr
    first_number = trials["group"].min()
    assert stderr.splitlines()[-3:] == [
        "testbed: 2 groups did not finish:",
        f"  group {first_number + 1}: the group's process exited with status 7",
        f"  group {first_number + 3}: ValueError: All arrays must be of the same length",
    ]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("cluster", [sys.base_prefix], indirect=True)
def test_dependencies_are_installed_on_host_with_only_python(cluster, tmp_path):
    pins = [f"{name}=={version}" for name, version in get_pinned_dependencies().items()]
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "pip"], check=True)
    subprocess.run(
        [tmp_path / "pip/bin/pip", "wheel", "-q", "--no-deps", "-w", tmp_path / "wheels", *pins],
        check=True,
    )
    (tmp_path / "hosts").write_text("n2")
    _, start_run = cluster
    run = start_run(
        *RUN_ARGUMENTS, "--set=repeats=1", "--set=pairs=1", "--hosts=hosts", "--out=distributed"
    )
    assert run.wait(800) in (0, 3), run.stderr.read()
    assert os.listdir(tmp_path / "tmp") == []
