"""The paper's second method: a map task in each worker, and one reducer.

The testbed's supervisor replaces the NodeManagers, and starts the tasks. Each task sends one record,
a token that identifies the worker and the probe's output, to the reducer over the emulated fabric.
"""

import secrets
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from testbed.capture import run_in_node
from testbed.client import Client
from testbed.detection.detector import ProbeResults, describe_failure
from workloads.detecting import MAX_CONCURRENCY, DetectionRequest

MAX_RECORD_BYTES = 2**20

# The arguments are the probe, the reducer's host and port, and the token. A task succeeds only once
# the reducer has acknowledged its record.
_MAP_TASK = r"""
answer=$(eval "$1") || exit
{ exec 3<>"/dev/tcp/$2/$3"; } 2>/dev/null || { echo "cannot connect to the reducer on $2" >&2; exit 1; }
printf '%s\n%s\n\0' "$4" "$answer" >&3 && read -r _ <&3
"""


class _ReduceServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, workers: list[str]) -> None:
        super().__init__(("", 0), socketserver.BaseRequestHandler)
        self.workers_by_token = {secrets.token_hex(8): worker for worker in workers}
        self.results = ProbeResults()

    def finish_request(self, request: object, client_address: object) -> None:
        """Read one record from the socket `request`. Store and acknowledge it if it is valid."""
        assert isinstance(request, socket.socket)
        record = b""
        with suppress(OSError):
            while not record.endswith(b"\0") and len(record) < MAX_RECORD_BYTES:
                chunk = request.recv(MAX_RECORD_BYTES)
                if not chunk:
                    return
                record += chunk
            token, _, answer = record.decode(errors="replace").partition("\n")
            if token in self.workers_by_token and answer.endswith("\0"):
                worker = self.workers_by_token[token]
                self.results.addresses[worker] = request.getpeername()[0]
                self.results.answers[worker] = answer[:-1]
                request.sendall(b"\n")

    def serve_until_closed(self) -> None:
        """Accept connections until the listening socket is shut down."""
        with suppress(OSError):
            while True:
                self.process_request(*self.get_request())


@dataclass
class MapReduceMethod:
    """Runs the probe as map tasks in the nodes of a testbed."""

    request: DetectionRequest
    client: Client

    def gather_answers(self, workers: list[str], probe: str) -> ProbeResults:
        """Run the shell command `probe` in all `workers`, and collect its output."""
        with _ReduceServer(workers) as server, ThreadPoolExecutor(MAX_CONCURRENCY) as pool:
            threading.Thread(target=server.serve_until_closed, daemon=True).start()
            run_task = partial(self._run_map_task, server, probe)
            server.results.retry_count = sum(pool.map(run_task, server.workers_by_token))
            server.socket.shutdown(socket.SHUT_RDWR)
        return server.results

    def _run_map_task(self, server: _ReduceServer, probe: str, token: str) -> int:
        """Run the task with `token` until `server` has its record. Return the number of retries."""
        worker, attempts = server.workers_by_token[token], self.request.attempts
        host, port = socket.gethostname(), str(server.server_address[1])
        argv = ["bash", "--norc", "-c", _MAP_TASK, "map", probe, host, port, token]
        for retry_count in range(attempts):
            process = run_in_node(self.client, worker, argv, self.request.timeout)
            if worker in server.results.answers:
                return retry_count
        server.results.failures[worker] = (
            f"the map task failed {attempts} times: {describe_failure(process)}"
        )
        return attempts - 1
