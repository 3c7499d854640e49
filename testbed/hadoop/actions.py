"""Run the actions of `hadoop-control` from outside a testbed, for the command and the Python API."""

import json
import sys
from contextlib import closing
from typing import Any

from testbed.capture import CapturedCommand
from testbed.client import Client
from testbed.errors import TestbedError
from testbed.exit_status import BAD_INPUT
from testbed.hadoop.sizing import check_memory
from topologies.errors import InputError
from workloads.detecting import get_coordinator
from workloads.hadoop.apache.control import build_control_command
from workloads.hadoop.apache.distribution import find_distribution
from workloads.hadoop.apache.settings import HadoopSettings
from workloads.workload import NotApplicableError


def run_action(
    client: Client, action: str, settings: HadoopSettings | None = None
) -> dict[str, Any]:
    """Run `action` in the master node of `client`, and return its result. `start` needs `settings`."""
    topology = client.get_setup().topology
    if settings:
        try:
            check_memory(settings.create_deployment(topology))
        except NotApplicableError as error:
            raise InputError(str(error)) from None
        find_distribution()  # It may download, and nodes have no route out.
    argv = build_control_command(action, settings)
    with closing(CapturedCommand(client, get_coordinator(topology), argv)) as command:
        process = command.wait_for_result()
    if process.status < 0:
        raise TestbedError(
            f"`hadoop {action}` was killed by signal {-process.status}: the testbed has stopped,"
            " or is out of memory"
        )
    if process.status:
        reason = process.stderr.strip().removeprefix("testbed: ")
        raise InputError(reason) if process.status == BAD_INPUT else TestbedError(reason)
    sys.stderr.write(process.stderr)  # warnings
    return dict(json.loads(process.stdout.strip() or "{}"))
