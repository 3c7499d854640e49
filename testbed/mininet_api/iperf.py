"""Run iperf3 between two Mininet nodes."""

from collections.abc import Sequence
from typing import Any

from testbed.errors import TestbedError


def run_iperf(client: Any, server: Any, port: int, options: Sequence[object]) -> str:
    """Run iperf3 with `options` from `client` to `port` of `server`, and return its output."""
    for node in (client, server):
        if not node.intfs or node.IP() in (None, "127.0.0.1"):
            raise TestbedError(f"iperf needs two hosts with IP addresses, and {node} is not one")
    with server.popen(
        ["iperf3", "-s", "--one-off", "--forceflush", "-i0", f"-p{port}"]
    ) as listener:
        try:
            listener.stdout.readline()  # it listens once it has printed
            stdout, stderr, status = client.pexec(
                ["iperf3", "-c", server.IP(), f"-p{port}", *map(str, options)]
            )
        finally:
            listener.kill()
    if status and stderr.strip():
        raise TestbedError(f"iperf3 failed: {stderr.strip()}")
    return str(stdout)
