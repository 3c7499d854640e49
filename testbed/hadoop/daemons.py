"""Start Hadoop's daemons in their nodes, and wait for them."""

import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from testbed.client import Client, NodeProcess
from testbed.errors import TestbedError
from testbed.hadoop import layout
from testbed.hadoop.launchers import MAIN_CLASSES
from testbed.hadoop.sizing import HEAP_MB
from testbed.polling import wait_until

POLL_INTERVAL_S = 0.25
MAX_QUOTED_LINES, MAX_QUOTED_LINE_LENGTH = 6, 400
_ERROR_LINE = re.compile(
    r" (ERROR|FATAL) |^Caused by|^Error|^Exception|^[\w.$]+(Exception|Error)\b"
)


class HadoopDaemon(NamedTuple):
    kind: str
    node: str

    @property
    def role(self) -> str:
        """The value of `ROLE_VARIABLE` in the daemon's environment."""
        return f"{self.kind}-{self.node}"

    @property
    def log_path(self) -> Path:
        """The file that receives the daemon's output."""
        return layout.LOGS / f"{self.role}.log"

    def describe_failure(self, symptom: str) -> str:
        """Return `symptom` with the log's last errors and causes, or else its last lines."""
        lines = self.log_path.read_text(errors="replace").splitlines()
        error_lines = list(dict.fromkeys(filter(_ERROR_LINE.search, lines)))
        quoted_lines = (error_lines or lines)[-MAX_QUOTED_LINES:]
        excerpt = "".join(f"\n  {line[:MAX_QUOTED_LINE_LENGTH]}" for line in quoted_lines)
        return f"the {self.kind} in {self.node} {symptom}. Its log says:{excerpt}"


class DaemonGroup:
    """Daemons that are killed when this process exits for any reason, unless they are detached."""

    def __init__(self, client: Client, timeout_s: float) -> None:
        self._client, self._timeout_s = client, timeout_s
        self._processes: dict[HadoopDaemon, NodeProcess] = {}

    def start_daemon(self, daemon: HadoopDaemon) -> None:
        """Start `daemon` without waiting for it."""
        self._processes[daemon] = self._spawn(daemon)

    def run_to_completion(self, daemon: HadoopDaemon, *arguments: str) -> None:
        """Run `daemon` with `arguments` that make it exit, such as `-format`. Raise if it fails."""
        if status := self._spawn(daemon, *arguments).wait():
            raise TestbedError(daemon.describe_failure(f"exited with status {status}"))

    def wait_until_ready(self, find_pending: Callable[[], list[HadoopDaemon]]) -> None:
        """Poll until `find_pending` returns no daemon. Raise if one exits, or on timeout."""
        pending: list[HadoopDaemon] = []

        def is_ready() -> bool:
            nonlocal pending
            pending = find_pending()
            if pending:
                self._check_processes()
            return not pending

        if not wait_until(is_ready, self._timeout_s, POLL_INTERVAL_S):
            symptom = f"was not ready after {self._timeout_s:.0f} s"
            raise TestbedError(pending[0].describe_failure(symptom))

    def detach_daemons(self) -> None:
        """Pass the daemons' control channels to a process that outlives this one."""
        subprocess.Popen(
            ["sleep", "infinity"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[process.channel.fileno() for process in self._processes.values()],
            env={"PATH": os.defpath, layout.ROLE_VARIABLE: "keeper"},
            start_new_session=True,
        )

    def _check_processes(self) -> None:
        for daemon, process in self._processes.items():
            status = process.poll()
            if status is not None:
                raise TestbedError(daemon.describe_failure(f"exited with status {status}"))

    def _spawn(self, daemon: HadoopDaemon, *arguments: str) -> NodeProcess:
        program = next(name for name, classes in MAIN_CLASSES.items() if daemon.kind in classes)
        conf_directory = layout.NAMENODE_CONF if daemon.kind == "namenode" else layout.CONF
        environment = {
            "PATH": os.environ.get("PATH", os.defpath),
            "LANG": "C.UTF-8",
            "JAVA_HOME": str(layout.JAVA_HOME),
            "MALLOC_ARENA_MAX": "2",
            "HADOOP_OPTS": f"-Xmx{HEAP_MB[daemon.kind]}m -Dhadoop.log.dir={layout.LOGS}",
            "TESTBED_HADOOP_CONF": str(conf_directory),
            layout.ROLE_VARIABLE: daemon.role,
        }
        argv = [str(layout.BIN / program), daemon.kind, *arguments]
        with Path(os.devnull).open() as null_input, daemon.log_path.open("a") as log:
            streams = [null_input.fileno(), log.fileno(), log.fileno()]
            return self._client.spawn(daemon.node, argv, streams, environment)
