"""Check whether a cluster is idle, for the refresh mode `idle`."""

import shlex
import subprocess
import time
from collections.abc import Callable

from testbed.client import Client
from testbed.control.counters import UtilizationMeter
from testbed.errors import TestbedError
from topologies.errors import InputError

JOB_COUNT_TIMEOUT_S = 120
MAX_IDLE_UTILIZATION = 0.01


def create_job_count_check(command: str) -> Callable[[], bool]:
    """Return a function that runs `command`, and returns whether it printed 0."""
    try:
        argv = shlex.split(command) or [""]
    except ValueError as error:
        raise InputError(f"--jobs {command!r}: {error}") from None

    def is_idle() -> bool:
        try:
            process = subprocess.run(argv, stdout=subprocess.PIPE, timeout=JOB_COUNT_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            return False
        if not process.stdout.strip().isdigit():
            raise TestbedError(f"--jobs must print a number, not {process.stdout[:80]!r}")
        return int(process.stdout) == 0

    return is_idle


def is_network_idle(client: Client, interval_s: float) -> bool:
    """Return whether all ports of `client` average below MAX_IDLE_UTILIZATION for `interval_s`."""
    meter = UtilizationMeter(client.read_counter_rows(), client.get_setup().scale)
    time.sleep(interval_s)
    utilizations = meter.add_sample(client.read_counter_rows(), interval_s)
    return max(utilizations) < MAX_IDLE_UTILIZATION
