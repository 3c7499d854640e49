"""The paper's first method: one node queries every worker over SSH."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from invoke.exceptions import CommandTimedOut, ThreadException

from testbed.detection.detector import ProbeResults, describe_failure
from testbed.remote.ssh import CONNECTION_ERRORS, connect
from testbed.remote.ssh_config import Resolver
from workloads.detecting import MAX_CONCURRENCY, DetectionRequest
from workloads.lab import CommandResult

SSH_ERROR_STATUS = 255
_OUTPUT_MARKER = "@@detect"
"""Separates a command's output from what the login scripts print."""


class ScriptMethod:
    """Runs the probe and the survey over SSH."""

    def __init__(
        self, request: DetectionRequest, workers: list[str], config_file: Path | None = None
    ):
        """Resolve `workers` now, so that the timed steps start no ssh or ssh-keygen process."""
        self.request = request
        self.endpoints = Resolver(config_file).resolve_hosts(workers)

    def gather_answers(self, workers: list[str], probe: str) -> ProbeResults:
        """Run the shell command `probe` in all `workers`, and collect its output."""

        def run_probe(worker: str) -> CommandResult:
            command = f'echo "$SSH_CONNECTION"; {probe}'
            return self.run_command(worker, command, self.request.timeout)

        results = ProbeResults()
        pool = ThreadPoolExecutor(1 if self.request.serial else MAX_CONCURRENCY)
        try:
            for worker, process in zip(workers, pool.map(run_probe, workers), strict=True):
                ssh_connection, _, answer = process.stdout.partition("\n")
                match ssh_connection.split():
                    case [_, _, server_address, _] if not process.status:
                        results.addresses[worker] = server_address
                        results.answers[worker] = answer
                    case _:
                        results.failures[worker] = describe_failure(process)
        finally:
            pool.shutdown(cancel_futures=True)
        return results

    def run_command(self, node: str, command: str, timeout_s: float) -> CommandResult:
        """Run the shell `command` in `node`. An SSH error or `timeout_s` gives status 255."""
        command_line = shlex.join(["sh", "-c", f"echo {_OUTPUT_MARKER}; {command}"])
        try:
            with connect(self.endpoints[node], self.request.timeout) as connection:
                process = connection.run(
                    command_line,
                    hide=True,
                    warn=True,
                    in_stream=False,
                    timeout=timeout_s,
                    encoding="utf-8",
                )
        except CommandTimedOut:
            reason = f"the command timed out after {timeout_s:g} s"
        except (*CONNECTION_ERRORS, ThreadException) as error:
            reason = getattr(error, "strerror", None) or str(error) or "the connection was closed"
        else:
            output = process.stdout.partition(f"{_OUTPUT_MARKER}\n")[2]
            return CommandResult(process.exited, output, process.stderr)
        return CommandResult(SSH_ERROR_STATUS, "", reason)
