"""Run one group on a Dask worker, in a subprocess that the worker's threads cannot delay."""

import os
import pickle
import subprocess
import sys

from testbed.control import address
from testbed.errors import TestbedError
from testbed.runner.distributed.installation import compute_fingerprint
from topologies.parsing.class_loading import add_working_directory_to_path
lazy from testbed.runner.groups import run_locally

SETUP_FAILED = os.EX_UNAVAILABLE
GROUP_FAILED = os.EX_SOFTWARE


class SetupError(TestbedError):
    """This worker cannot load the group or build its testbed. It may still run other groups."""


class GroupError(TestbedError):
    """The group started, and then raised an exception or terminated its process."""


def run_job(job: bytes, expected_fingerprint: str) -> bytes:
    """Run `job`, a pickled group, and return the pickled GroupResult.

    Any exception other than SetupError and GroupError means that the worker is unusable, as it is
    if its installation does not have `expected_fingerprint`.
    """
    fingerprint = compute_fingerprint()
    if fingerprint != expected_fingerprint:
        raise TestbedError(
            f"the worker runs another version of testbed: its files have the hash"
            f" {fingerprint[:12]}; expected {expected_fingerprint[:12]}"
        )
    result = subprocess.run(address.build_command_line("_group"), input=job, capture_output=True)
    status = result.returncode
    if not status:
        return result.stdout
    last_error_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if status == SETUP_FAILED:
        raise SetupError(last_error_line)
    if status == GROUP_FAILED:
        raise GroupError(last_error_line)
    termination = (
        f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    )
    raise GroupError(f"the group's process {termination}. {last_error_line}".rstrip(". "))


def main(*_: str) -> int:
    """Run the job on standard input. Write its result to standard output, or an error line."""
    add_working_directory_to_path()  # for the user's workload
    result_stream = sys.stdout.buffer
    sys.stdout = sys.stderr  # so that a workload's prints do not corrupt the result
    failure_status = SETUP_FAILED
    try:
        group = pickle.load(sys.stdin.buffer)
        with run_locally([group]) as results:
            failure_status = GROUP_FAILED
            pickle.dump(next(results), result_stream)
    except Exception as error:
        print(f"{type(error).__name__}:", *str(error).splitlines(), file=sys.stderr)
        return failure_status
    result_stream.flush()
    return 0
