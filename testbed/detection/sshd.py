"""Start sshd in a testbed's workers on demand. This module runs inside the testbed.

The keys are generated for each testbed and stored in its private /run. The servers listen only in
the nodes' namespaces, and stop with the testbed.
"""

import fcntl
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from testbed.capture import run_in_node
from testbed.client import Client
from testbed.control.paths import PRIVATE_DIRECTORY, SYSTEM_PATH, TOOLS_DIRECTORY
from testbed.detection.detector import describe_failure
from testbed.errors import TestbedError
from testbed.polling import wait_until
from workloads.detecting import MAX_CONCURRENCY

HOME = PRIVATE_DIRECTORY / "home"
SSH_DIRECTORY = HOME / ".ssh"
CLIENT_CONFIG = SSH_DIRECTORY / "config"
USER = "testbed"
NESTED_ID = 1000
"""The user and group ID of sshd in a nested user namespace, in a testbed without root."""
START_TIMEOUT_S = 30
POLL_INTERVAL_S = 0.005

_CLIENT_CONFIG_TEXT = f"""\
Host *
User {USER}
IdentityFile {SSH_DIRECTORY}/id_ed25519
IdentitiesOnly yes
UserKnownHostsFile {SSH_DIRECTORY}/known_hosts
"""
_SERVER_CONFIG_TEXT = f"""\
HostKey {SSH_DIRECTORY}/host_key
AuthorizedKeysFile {SSH_DIRECTORY}/id_ed25519.pub
AllowUsers {USER}
AuthenticationMethods publickey
PermitRootLogin prohibit-password
AddressFamily inet
UsePAM no
StrictModes no
SetEnv PATH={TOOLS_DIRECTORY}:/usr/local/bin:/usr/bin:/bin:{SYSTEM_PATH}
Subsystem sftp internal-sftp
"""
# Each command has its own mount namespace, so only sshd and its sessions see this passwd file.
# The shell stays its parent: as a child of process 1, sshd would not daemonize.
_START_SCRIPT = f'mount --bind {SSH_DIRECTORY}/passwd /etc/passwd && "$@"; exit'
_ALLOW_PRIVILEGED_PORTS = "echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start"


def start_servers(client: Client, workers: list[str]) -> dict[str, str]:
    """Start sshd in those `workers` where it is not running. Return the errors by worker."""
    sshd = shutil.which("sshd")
    if not (sshd and shutil.which("ssh-keygen")):
        raise TestbedError("the script method needs sshd: install openssh-server")
    SSH_DIRECTORY.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (SSH_DIRECTORY / "lock").open("w") as lock, ThreadPoolExecutor(MAX_CONCURRENCY) as pool:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not CLIENT_CONFIG.exists():
            _create_keys_and_config()
        pending_workers = [worker for worker in workers if not _is_running(worker)]
        errors = pool.map(lambda worker: _start_server(client, worker, sshd), pending_workers)
        return {
            worker: error for worker, error in zip(pending_workers, errors, strict=True) if error
        }


def _is_root() -> bool:
    """Distinguish real root from user 0 of a user namespace, where sshd cannot call setgroups."""
    return Path("/proc/self/setgroups").read_text().strip() == "allow"


def _create_keys_and_config() -> None:
    for name in ("host_key", "id_ed25519"):
        (SSH_DIRECTORY / name).unlink(missing_ok=True)
        command = [
            "ssh-keygen",
            "-qt",
            "ed25519",
            "-N",
            "",
            "-C",
            USER,
            "-f",
            f"{SSH_DIRECTORY}/{name}",
        ]
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
    uid = os.geteuid() if _is_root() else NESTED_ID
    entry = f"{USER}:*:{uid}:{uid}::{HOME}:/bin/sh\n"
    (SSH_DIRECTORY / "passwd").write_bytes(entry.encode() + Path("/etc/passwd").read_bytes())
    (SSH_DIRECTORY / "known_hosts").write_text(f"* {(SSH_DIRECTORY / 'host_key.pub').read_text()}")
    (SSH_DIRECTORY / "sshd_config").write_text(_SERVER_CONFIG_TEXT)
    Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
    CLIENT_CONFIG.write_text(_CLIENT_CONFIG_TEXT)


def _is_running(worker: str) -> bool:
    """Check the PID file of the sshd in `worker`, which it writes once it listens."""
    with suppress(OSError, ValueError):
        pid = int((SSH_DIRECTORY / f"{worker}.pid").read_text())
        return Path(f"/proc/{pid}/comm").read_text().startswith("sshd")
    return False


def _start_server(client: Client, worker: str, sshd: str) -> str | None:
    """Run the program `sshd` in `worker`. Return an error message, or None once it listens."""
    log_path = SSH_DIRECTORY / f"{worker}.log"
    log_path.write_text("")
    argv = [
        sshd,
        "-f",
        f"{SSH_DIRECTORY}/sshd_config",
        "-E",
        str(log_path),
        "-o",
        f"PidFile={SSH_DIRECTORY}/{worker}.pid",
    ]
    script = _START_SCRIPT
    if not _is_root():
        script = f"{_ALLOW_PRIVILEGED_PORTS} && {_START_SCRIPT}"
        argv = ["unshare", "-U", f"--map-user={NESTED_ID}", f"--map-group={NESTED_ID}", *argv]
    process = run_in_node(client, worker, ["sh", "-c", script, "sh", *argv], START_TIMEOUT_S)

    def has_failed() -> bool:
        return bool(process.status) or b"Cannot bind any" in log_path.read_bytes()

    wait_until(lambda: _is_running(worker) or has_failed(), START_TIMEOUT_S, POLL_INTERVAL_S)
    if _is_running(worker):
        return None
    stderr = process.stderr + log_path.read_text(errors="replace")
    return f"sshd did not start: {describe_failure(process._replace(stderr=stderr))}"
