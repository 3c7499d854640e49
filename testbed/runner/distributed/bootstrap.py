"""Install testbed on a remote host that has only Python, run a worker, and uninstall.

Standard input carries a line of JSON and the archive, and then stays open until the run ends.
"""

import io
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import zipfile
from importlib import metadata


def is_installed(name: str, version: str) -> bool:
    """Return whether the distribution `name` is installed at `version`."""
    return any(installed.version == version for installed in metadata.distributions(name=name))


def main() -> int:
    """Run a worker from a temporary directory until it exits or standard input closes."""
    signal.signal(signal.SIGHUP, lambda *_: None)  # exit on EOF instead, after cleaning up
    config = json.loads(sys.stdin.buffer.readline())
    archive = sys.stdin.buffer.read(config["archive_bytes"])
    with tempfile.TemporaryDirectory(prefix="testbed-") as directory:
        zipfile.ZipFile(io.BytesIO(archive)).extractall(f"{directory}/code")
        python, dependencies = sys.executable, config["dependencies"]
        env = os.environ | {"PYTHONPATH": f"{directory}/code", "TMPDIR": directory}
        if not all(is_installed(name, version) for name, version in dependencies.items()):
            pins = [f"{name}=={version}" for name, version in dependencies.items()]
            python = f"{directory}/venv/bin/python"
            pip = [python, "-m", "pip", "install", "--quiet", "--no-cache-dir", "--no-deps", *pins]
            for command in ([sys.executable, "-m", "venv", f"{directory}/venv"], pip):
                if status := subprocess.run(command, stdin=subprocess.DEVNULL, env=env).returncode:
                    return status
        argv = [python, "-P", "-m", "testbed", "_work"]
        # Only the worker keeps the write end open, so the read end reaches EOF when it exits.
        exit_reader, exit_writer = os.pipe()
        with subprocess.Popen(
            argv, stdin=subprocess.PIPE, env=env, start_new_session=True, pass_fds=[exit_writer]
        ) as worker:
            os.close(exit_writer)
            assert worker.stdin
            worker.stdin.write(json.dumps(config["worker"]).encode())
            worker.stdin.close()
            select.select([sys.stdin, exit_reader], [], [])
            os.killpg(worker.pid, signal.SIGKILL)  # includes a running group's process
    return 0


if __name__ == "__main__":
    sys.exit(main())
