"""Start and stop Hadoop in a lab, with the same program that `testbed hadoop` uses."""

import json

from topologies.parsing.spec import to_builtins
from workloads.detecting import get_coordinator
from workloads.hadoop.apache.settings import HadoopSettings
from workloads.lab import Lab
from workloads.programs import run_checked

CONTROL_PROGRAM = "hadoop-control"
"""On every node's PATH."""


def build_control_command(action: str, settings: HadoopSettings | None = None) -> list[str]:
    """Return the command line that runs `action` in the master node. `start` needs `settings`."""
    argv = [CONTROL_PROGRAM, action]
    if settings:
        argv.append(json.dumps(to_builtins(settings)))
    return argv


async def start_hadoop(lab: Lab, settings: HadoopSettings) -> None:
    """Start Hadoop with `settings` in `lab`, replacing any left by an aborted group of trials."""
    await _run_action(lab, "stop")
    await _run_action(lab, "start", settings)


async def wait_until_idle(lab: Lab) -> None:
    """Wait for all YARN applications in `lab` to finish. Raise if the last one failed."""
    await _run_action(lab, "wait")


async def stop_hadoop(lab: Lab) -> None:
    """Stop Hadoop in `lab` and delete its data."""
    await _run_action(lab, "stop")


async def _run_action(lab: Lab, action: str, settings: HadoopSettings | None = None) -> None:
    argv = build_control_command(action, settings)
    await run_checked(lab, get_coordinator(lab.topology), f"`hadoop {action}`", argv)
