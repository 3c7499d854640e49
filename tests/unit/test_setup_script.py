"""`./setup`, with stubs for the programs that would change the machine."""

import os
import subprocess

import pytest

from tests.support.paths import PROJECT_ROOT

SETUP = PROJECT_ROOT / "setup"


def run_setup(stub_directory, stubs, **variables):
    """Run `./setup` with the shell scripts in `stubs` first on PATH, and return its exit status."""
    for program, script in stubs.items():
        (stub_directory / program).write_text(f"#!/bin/sh\n{script}\n")
        (stub_directory / program).chmod(0o755)
    environment = os.environ | {"PATH": f"{stub_directory}:{os.environ['PATH']}"} | variables
    return subprocess.run([SETUP], env=environment, timeout=60).returncode


@pytest.mark.parametrize("failure", ["exit 100", "kill -TERM $PPID"])
def test_interrupted_install_leaves_new_daemons_disabled_and_unmasked(tmp_path, failure):
    stubs = {
        "id": "echo 0",
        "dpkg": "",
        "dpkg-query": "exit 1",
        "systemctl": f'echo "$@" >>{tmp_path}/systemctl.log',
        "apt-get": f'case "$*" in *install*) echo $SYSTEMD_OFFLINE >{tmp_path}/offline; {failure};; esac',
    }
    assert run_setup(tmp_path, stubs) != 0
    assert (tmp_path / "offline").read_text() == "1\n"
    assert (tmp_path / "systemctl.log").read_text().splitlines() == [
        f"disable --quiet {unit}"
        for unit in ("openvswitch-switch.service", "ssh.service", "ssh.socket")
    ]


def test_proxy_reaches_apt_when_sudo_resets_environment(tmp_path):
    proxy_url = "http://user:secret $'word@127.0.0.1:3128"
    temporary_directory = tmp_path / "tmp"
    temporary_directory.mkdir()
    stubs = {
        "id": "echo 1000",
        "sudo": f'echo "$@" >>{tmp_path}/sudo.log; exec env -i "PATH=$PATH" "$@"',
        "dpkg": "",
        "dpkg-query": "exit 1",
        "systemctl": "",
        "apt-get": f'printf %s "$http_proxy,$HOME" >{tmp_path}/apt-environment; exit 100',
    }
    assert run_setup(tmp_path, stubs, http_proxy=proxy_url, TMPDIR=str(temporary_directory)) == 100
    assert (tmp_path / "apt-environment").read_text() == f"{proxy_url},"
    assert "secret" not in (tmp_path / "sudo.log").read_text()
    assert not any(temporary_directory.iterdir())
