"""A testbed's private Open vSwitch daemons and controller. They see only its /run and network."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from testbed.errors import TestbedError
from testbed.kernel import syscalls
from testbed.kernel.namespaces import NetworkNamespace
from testbed.polling import wait_readable

RUN_DIRECTORY = Path("/run/openvswitch")
"""The default of Open vSwitch's tools."""
DATABASE_SOCKET = RUN_DIRECTORY / "db.sock"
PROGRAMS = ("ovsdb-tool", "ovsdb-server", "ovs-vswitchd")
TUN_DEVICE = "/dev/net/tun"
START_TIMEOUT_S = 120
MAX_LOG_LINES_IN_ERROR = 12


def find_program(name: str) -> str | None:
    """Return the path of the program `name`, on PATH or in the system directories."""
    # Importing `shutil` for `which` would take as long as starting a daemon.
    paths = (Path(directory, name) for directory in (*os.get_exec_path(), "/usr/sbin", "/usr/bin"))
    return next((str(path) for path in paths if path.is_file() and os.access(path, os.X_OK)), None)


def list_missing_requirements(in_kernel: bool) -> list[str]:
    """Return each missing requirement with its fix. `in_kernel` selects the kernel datapath."""
    missing = []
    if not all(map(find_program, PROGRAMS)):
        missing.append("Open vSwitch: sudo apt-get install openvswitch-switch")
    if not in_kernel and not os.access(TUN_DEVICE, os.R_OK | os.W_OK):
        missing.append(
            f"access to {TUN_DEVICE}: use sudo, or sudo modprobe tun; sudo chmod 666 {TUN_DEVICE}"
        )
    return missing


class OvsDaemon:
    """A child process that runs `argv` in `namespace`, and logs to a file named after `name`."""

    def __init__(
        self,
        name: str,
        namespace: NetworkNamespace,
        argv: Sequence[str],
        stdin: int = subprocess.DEVNULL,
        working_directory: str = "/",
    ) -> None:
        self._name, self._log_path = name, RUN_DIRECTORY / f"{name}.log"
        env = {key: value for key, value in os.environ.items() if not key.startswith("OVS_")}
        namespace.enter()
        with self._log_path.open("w+") as log:
            self._process = subprocess.Popen(
                argv, stdin=stdin, stdout=log, stderr=log, env=env, cwd=working_directory
            )
        # The supervisor reaps all children, so `Popen.poll` cannot detect the exit.
        self._pidfd = syscalls.open_pidfd(self._process.pid)

    def check_running(self, timeout_s: float = 0) -> None:
        """Raise `TestbedError` with the end of the log if the daemon exits within `timeout_s`."""
        if wait_readable(self._pidfd, timeout_s):
            message = f"the {self._name} has exited"
            if lines := self.read_log().splitlines()[-MAX_LOG_LINES_IN_ERROR:]:
                message = "\n  ".join([f"{message}; its log ends with:", *lines])
            raise TestbedError(message)

    def read_log(self) -> str:
        """Return the daemon's output."""
        return self._log_path.read_text(errors="replace")

    def read_cpu_time_s(self) -> float:
        """Return the CPU time of the main thread."""
        return int(Path(f"/proc/{self._process.pid}/schedstat").read_text().split()[0]) / 1e9

    def kill(self) -> None:
        """Kill the daemon if it is running, and wait for its exit."""
        if not wait_readable(self._pidfd, 0):
            self._process.kill()
            wait_readable(self._pidfd, START_TIMEOUT_S)
        os.close(self._pidfd)


def start_ovs_daemon(program: str, namespace: NetworkNamespace, *arguments: str) -> OvsDaemon:
    """Start Open vSwitch's `program` with `arguments` in `namespace`."""
    options = [f"--pidfile={RUN_DIRECTORY}/{program}.pid", "-vsyslog:off", "-vconsole:warn"]
    return OvsDaemon(program, namespace, [str(find_program(program)), *arguments, *options])


def run_ovsdb_tool(*arguments: str) -> str:
    """Run `ovsdb-tool` with `arguments`, and return its output."""
    argv = [str(find_program("ovsdb-tool")), *arguments]
    process = subprocess.run(argv, capture_output=True, text=True)
    if process.returncode:
        raise TestbedError(f"ovsdb-tool failed: {process.stderr.strip()}")
    return process.stdout


def start_ovsdb_server(namespace: NetworkNamespace, initial_transaction: str = "") -> OvsDaemon:
    """Start `ovsdb-server` in `namespace`, on a new database with the JSON `initial_transaction`."""
    path = str(RUN_DIRECTORY / "conf.db")
    run_ovsdb_tool("create", path)
    if initial_transaction:
        run_ovsdb_tool("transact", path, initial_transaction)
    return start_ovs_daemon("ovsdb-server", namespace, path, f"--remote=punix:{DATABASE_SOCKET}")


def start_vswitchd(namespace: NetworkNamespace, *options: str) -> OvsDaemon:
    """Start `ovs-vswitchd` in `namespace` with `options`, on the running database."""
    return start_ovs_daemon("ovs-vswitchd", namespace, f"unix:{DATABASE_SOCKET}", *options)
