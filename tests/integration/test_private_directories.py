"""Directories that the processes of one node share, and nothing else sees."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.paths import PROJECT_ROOT
from topologies.errors import InputError

TOPOLOGY = "leaf-spine,spines=0,leaves=1,hosts=2,vms=0"
pytestmark = pytest.mark.testbed(TOPOLOGY)

ROOTLESS_SCRIPT = f"""
import testbed
directories = ["/var/log", "/var/lib/testbed-test/data", "/testbed-test"]
with testbed.up({TOPOLOGY!r}, private_directories=directories) as net:
    for directory in directories:
        net["n1"].cmd(f"touch {{directory}}/file")
        print([node.pexec(["ls", directory])[0] for node in net.hosts])
    print(net["n1"].pexec("unshare -U test -d /var/lib/dpkg")[2], net.pingAll(timeout=5))
"""


def test_tmpfs_is_shared_only_within_node(net, cli, tmp_path):
    (tmp_path / "machine").touch()
    net.add_private_directories("n1", [tmp_path / "inner", tmp_path])
    net["n1"].cmd(f"echo secret > {tmp_path}/inner/file")
    assert net["n1"].pexec(f"cat {tmp_path}/inner/file")[0] == "secret\n"
    assert cli("exec", "--name", net.client.name, "n1", "--", "ls").stdout == "inner\n"
    assert net["n2"].pexec(f"ls {tmp_path}")[0] == "machine\n"
    assert net["n2"].pexec("grep -rsl secret /run/testbed --exclude-dir=proc")[0] == ""
    assert os.listdir(tmp_path) == ["machine"]


def test_bind_mount_with_source_and_working_directory_below_it(net, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    for node in net.hosts:
        net.add_private_directories(node, [(tmp_path, "%(name)s")])
        assert node.pexec(["sh", "-c", f"hostname > {tmp_path}/name; pwd"])[0] == "/\n"
    assert [Path(name, "name").read_text() for name in ("n1", "n2")] == ["n1\n", "n2\n"]


def test_private_run_directory_keeps_tools(net):
    net.add_private_directories("n1", ["/var/run"])
    net.add_private_directories("n1", ["/run/app"])
    assert net["n1"].pexec("ls /run")[0] == "app\ntestbed\n"
    assert net["n1"].pexec("ibstat -l")[0] == "mlx5_0\n"


def test_invalid_request_mounts_nothing(net, tmp_path):
    (tmp_path / "file").touch()
    for directories, message in [
        ("/run/app", "must be a list"),
        ([tmp_path, ("/a", "/b", "/c")], "a pair of mount point and source"),
        ([tmp_path, "/"], "the testbed needs /"),
        ([tmp_path, "/proc/sys"], "the testbed needs /proc/sys"),
        ([tmp_path, tmp_path], "given twice"),
        ([tmp_path, tmp_path / "file"], "is a file"),
    ]:
        with pytest.raises(InputError, match=message):
            net.add_private_directories("n1", directories)
    assert net["n1"].pexec(f"ls {tmp_path}")[0] == "file\n"
    with pytest.raises(InputError, match="n1 has already run a process"):
        net.add_private_directories("n1", [tmp_path])


def test_missing_mount_points_need_no_root():
    argv = [sys.executable, "-c", ROOTLESS_SCRIPT]
    if not os.geteuid():
        argv = [sys.executable, "-m", "tests.support.unprivileged", *argv]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=60, cwd=PROJECT_ROOT)
    assert result.stdout.splitlines() == [r"['file\n', '']"] * 3 + ["0 0.0"], result.stderr
    assert not Path("/testbed-test").exists() and not Path("/var/lib/testbed-test").exists()
