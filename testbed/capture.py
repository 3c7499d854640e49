"""Run a command in a node, and capture its output."""

import os
import signal
from collections.abc import Sequence
from contextlib import closing

from testbed.client import Client
from testbed.kernel import syscalls
from workloads.lab import CommandResult


class CapturedCommand:
    """Runs `argv` in `node`. Its streams are in-memory files, so its writes never block."""

    def __init__(self, client: Client, node: str, argv: Sequence[str], stdin: str = "") -> None:
        self._streams = [
            os.fdopen(syscalls.create_memfd("stream"), "w+", errors="replace") for _ in range(3)
        ]
        self._streams[0].write(stdin)
        self._streams[0].seek(0)
        self.process = client.spawn(node, argv, [stream.fileno() for stream in self._streams])

    def wait_for_result(self) -> CommandResult:
        """Wait for the exit, and return the exit status and the output."""
        status = self.process.wait()
        _, stdout, stderr = self._streams
        stdout.seek(0)
        stderr.seek(0)
        return CommandResult(status, stdout.read(), stderr.read())

    def close(self) -> None:
        """Kill the command if it is running, and close its streams."""
        self.process.channel.close()
        for stream in self._streams:
            stream.close()


def run_in_node(
    client: Client, node: str, argv: Sequence[str], timeout_s: float, stdin: str = ""
) -> CommandResult:
    """Run `argv` in `node` of `client` with the input `stdin`, and kill it after `timeout_s`."""
    with closing(CapturedCommand(client, node, argv, stdin)) as command:
        if command.process.poll(timeout_s) is None:
            error = f"{argv[0]} did not finish within {timeout_s:g} s"
            return CommandResult(-signal.SIGKILL, "", error)
        return command.wait_for_result()
