"""The Dask worker that `run --hosts` starts on each machine."""

import asyncio
import json
import os
import sys
from typing import Any

import distributed


class NoHttpServerMixin:
    """Dask's status pages have no authentication, so their port is closed immediately."""

    http_server: Any

    def start_http_server(self, *_: object, **__: object) -> None:
        """Create the server that Dask expects, without routes, and stop it."""
        super().start_http_server([], "127.0.0.1:0")  # type: ignore[misc]
        self.http_server.stop()


class DaskWorker(NoHttpServerMixin, distributed.Worker):
    """A Dask worker without status pages."""


def main(*_: str) -> int:
    """Run a worker with the configuration on standard input. The SSH client is the scheduler."""
    config = json.load(sys.stdin)
    client_address, _client_port, server_address, _server_port = os.environ[
        "SSH_CONNECTION"
    ].split()
    scheduler_host = f"[{client_address}]" if ":" in client_address else client_address

    async def run_worker() -> None:
        async with DaskWorker(
            f"tls://{scheduler_host}:{config['port']}",
            host=server_address,
            name=config["name"],
            security=distributed.Security(require_encryption=True, **config["keys"]),
            nthreads=1,
            memory_limit=0,
            dashboard=False,
            death_timeout=config["timeout_s"],
        ) as worker:
            await worker.finished()

    asyncio.run(run_worker())
    return 0
