"""The plug-in, as pytest loads it from its entry point in a user's project."""

import subprocess
import sys

TOPOLOGY = "leaf-spine,spines=0,leaves=1,hosts=2,vms=0"

USER_TESTS = f"""
import os, sys
import pytest

def test_imports():
    packages = ("testbed", "topologies", "mininet", "msgspec", "numpy")
    loaded = sorted(name for name in sys.modules if name.startswith(packages))
    assert loaded == ["testbed", "testbed.pytest_plugin"]

@pytest.mark.testbed({TOPOLOGY!r})
def test_failure(net):
    global name, process
    name, process = net.client.name, net["n1"].popen("sleep 60")
    raise RuntimeError

def test_cleanup():
    from testbed.control.address import list_running_testbeds
    assert (os.geteuid(), name) not in list_running_testbeds()
    assert process.wait(10) != 0

def test_no_mark(net): ...

@pytest.mark.testbed("leaf-spin")
def test_bad_topology(net): ...

@pytest.mark.testbed(swich="ovs")
def test_bad_option(net): ...
"""


def run_pytest(directory, *arguments, prefix=()):
    (directory / "test_user.py").write_text(USER_TESTS)
    argv = [*prefix, sys.executable, "-m", "pytest", "--strict-markers", "-rA", *arguments]
    return subprocess.run(argv, cwd=directory, capture_output=True, text=True, timeout=60).stdout


def test_fixture_stops_testbed_and_explains_errors(tmp_path):
    output = run_pytest(tmp_path)
    assert "1 failed, 2 passed" in output and "3 errors" in output, output
    assert "FAILED test_user.py::test_failure - RuntimeError" in output
    assert "\ntest_no_mark uses the fixture `net`, but has no topology" in output
    assert "\ncannot start the testbed: " in output
    assert "\nthe mark `testbed` has invalid arguments: " in output
    assert "pytest_plugin.py" not in output and "During handling" not in output


def test_missing_privileges_are_an_error(tmp_path):
    """A user namespace without an ID mapping may not create further namespaces."""
    output = run_pytest(tmp_path, "-k", "test_failure", prefix=["unshare", "--user"])
    assert "cannot start the testbed: this user may not create namespaces" in output
    assert "1 error" in output
