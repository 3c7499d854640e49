"""`tests/unit` needs no privileges. The other tests need root, or user namespaces."""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings
from hypothesis.configuration import set_hypothesis_home_dir

HYPOTHESIS_DIRECTORY = TemporaryDirectory()  # or root would leave files in a user's clone
set_hypothesis_home_dir(HYPOTHESIS_DIRECTORY.name)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

TESTBED = [sys.executable, "-m", "testbed"]
UNTIMED_MODULES = [
    "adapters", "arp", "mininet_calls", "mininet_topo", "private_directories", "pytest_plugin",
    "real_hadoop", "remote_controller", "ryu", "ssh", "supervisor", "unprivileged_simulation",
]  # fmt: skip
UNTIMED_PREFIXES = (
    "tests/unit/",
    "tests/integration/mininet_scripts/",
    *(f"tests/integration/test_{name}.py" for name in UNTIMED_MODULES),
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that `./setup test` runs in parallel. All others get the CPUs to themselves."""
    for item in items:
        backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        if item.nodeid.startswith(UNTIMED_PREFIXES) or backend == "simulation":
            item.add_marker("untimed")


@pytest.fixture
def cli(tmp_path):
    """Return a function that runs the command in `tmp_path` and checks `status`, if not None."""

    def run(*arguments, status=0, timeout=150, **options):
        result = subprocess.run(
            [*TESTBED, *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=timeout,
            **{"cwd": tmp_path}
            | ({} if "input" in options else {"stdin": subprocess.DEVNULL})
            | options,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert status in (None, result.returncode), result.stdout + result.stderr
        return result

    return run


@pytest.fixture
def name(cli):
    """Yield a unique testbed name, and stop that testbed after the test."""
    name = f"test-{os.urandom(4).hex()}"
    yield name
    cli("down", "--name", name)
