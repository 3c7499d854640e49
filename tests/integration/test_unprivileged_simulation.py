"""A simulated run needs no privileges, and writes only to its output directory."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import analysis
from tests.conftest import TESTBED
from tests.support.paths import PROJECT_ROOT

PACKAGES = ["analysis", "testbed", "topologies", "workloads"]


def test_simulation_runs_without_root_from_read_only_installation():
    """numba can then cache its code neither in the installation nor in the home directory."""
    with TemporaryDirectory() as name:  # other users cannot enter pytest's `tmp_path`
        installation, output_directory = Path(name, "installation"), Path(name, "results")
        Path(name).chmod(0o777)
        for package in PACKAGES:
            ignore = shutil.ignore_patterns("__pycache__", "target")
            shutil.copytree(PROJECT_ROOT / package, installation / package, ignore=ignore)
        for path in installation.rglob("*"):
            path.chmod(0o555)
        topology = "leaf-spine,spines=1,leaves=1,hosts=2,vms=0,rate=8Gbit,latency=0"
        argv = ["env", "-C", "/", "HOME=/nonexistent", f"PYTHONPATH={installation}"]
        argv += [*TESTBED, "run", "traffic"]
        argv += ["--backend", "simulation", "--topology", topology, "--out", output_directory]
        if not os.geteuid():
            argv = [sys.executable, "-m", "tests.support.unprivileged", *argv]
        result = subprocess.run(argv, capture_output=True, text=True, timeout=170, cwd=PROJECT_ROOT)
        assert result.returncode == 0, result.stderr
        assert (output_directory / "trials.csv").stat().st_uid != 0
        makespans_s = list(analysis.load(output_directory).trials["makespan_s"])
    assert makespans_s == pytest.approx([0.256 * (4092 + 14) / (4092 - 52)] * 3)
