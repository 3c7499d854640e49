"""A Dask cluster for one run, on hosts that are reachable over SSH.

The scheduler and the workers accept only TLS, with keys generated for the run. Each worker runs until
its SSH channel closes, and then removes its installation, however the run ends.
"""

import json
import logging
import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import distributed
import paramiko

from testbed.errors import TestbedError
from testbed.polling import wait_until
from testbed.remote import ssh
from testbed.remote.ssh_config import Endpoint, Resolver
from testbed.runner.distributed import installation
from testbed.runner.distributed.scheduling import (
    CONNECT_TIMEOUT_S,
    POLL_INTERVAL_S,
    schedule_groups,
)
from testbed.runner.distributed.worker import NoHttpServerMixin
from testbed.runner.groups import GroupResult
from topologies.units import format_count
from workloads.experiments.matrix import Group

logger = logging.getLogger(__name__)

INSTALL_TIMEOUT_S = 900
UNINSTALL_TIMEOUT_S = 60
PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
"""Dask needs the same Python version on every host."""


class DaskScheduler(NoHttpServerMixin, distributed.Scheduler):
    """A Dask scheduler without status pages."""


@contextmanager
def run_on_hosts(hosts: list[str], groups: list[Group]) -> Iterator[Iterator[GroupResult]]:
    """Start a worker on each of `hosts`, and yield the results of `groups`."""
    endpoints = Resolver().resolve_hosts(hosts)
    security = distributed.Security.temporary()
    options = {
        "protocol": "tls://",
        "host": "",
        "port": 0,
        "dashboard": False,
        "security": security,
    }
    with ExitStack() as stack:
        scheduler = {"cls": DaskScheduler, "options": options}
        cluster = distributed.SpecCluster(
            scheduler=scheduler, security=security, silence_logs=logging.CRITICAL
        )
        stack.enter_context(cluster)
        client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
        keys = {
            key: getattr(security, key)
            for key in ("tls_ca_file", "tls_worker_cert", "tls_worker_key")
        }
        worker_config = {
            "port": int(cluster.scheduler_address.rpartition(":")[2]),
            "keys": keys,
            "timeout_s": CONNECT_TIMEOUT_S,
        }
        logger.info(f"installing on {format_count(len(hosts), 'host')}")
        archive = installation.build_archive()
        config = {
            "archive_bytes": len(archive),
            "dependencies": installation.get_pinned_dependencies(),
        }
        channels = {
            host: stack.enter_context(
                _start_worker(
                    host, endpoint, config | {"worker": worker_config | {"name": host}}, archive
                )
            )
            for host, endpoint in endpoints.items()
        }
        _wait_for_workers(client, channels)
        yield schedule_groups(client, groups, worker_timeout_s=0)


@contextmanager
def _start_worker(
    host: str, endpoint: Endpoint, config: dict[str, Any], archive: bytes
) -> Iterator[paramiko.Channel]:
    """Run bootstrap.py on `host` with `config` and `archive`. On exit, wait for its cleanup."""
    code = Path(__file__).with_name("bootstrap.py").read_text()
    with ExitStack() as stack:
        try:
            connection = stack.enter_context(ssh.connect(endpoint))
            channel: paramiko.Channel = connection.create_session()
            channel.set_combine_stderr(True)
            channel.exec_command(shlex.join([PYTHON, "-c", code]))
        except ssh.CONNECTION_ERRORS as error:
            raise TestbedError(f"cannot reach {host}: {error}") from None
        with suppress(OSError):  # if it has exited, `_wait_for_workers` reports its output
            channel.sendall(json.dumps(config).encode() + b"\n" + archive)
        try:
            yield channel
        finally:
            with suppress(OSError, EOFError):
                channel.shutdown_write()
                channel.status_event.wait(UNINSTALL_TIMEOUT_S)


def _wait_for_workers(client: Any, channels: dict[str, paramiko.Channel]) -> None:
    def has_all_workers() -> bool:
        if len(client.nthreads()) >= len(channels):
            return True
        for host, channel in channels.items():
            if channel.exit_status_ready():
                output = channel.makefile().read().decode(errors="replace").strip().splitlines()
                raise TestbedError("\n  ".join([f"no worker started on {host}:", *output[-3:]]))
        return False

    if not wait_until(has_all_workers, INSTALL_TIMEOUT_S, POLL_INTERVAL_S):
        raise TestbedError(
            f"only {len(client.nthreads())} of {len(channels)} workers started"
            f" within {INSTALL_TIMEOUT_S} s"
        )
