"""Interrupt runs whose emulated groups overlap, and then resume each to its end.

Usage: python -m tests.support.interrupted_runs CYCLE_COUNT
The runs are forks of this process, which saves their imports. It prints the path of each result.
"""

import logging
import os
import random
import signal
import sys
import time
from contextlib import suppress
from itertools import batched

import testbed
from testbed.polling import wait_until
from tests.support.leaks import find_processes

GROUP_COUNT = 60
CYCLES_PER_RUN = 10
MAX_DELAY_S = 1.2
EXPERIMENT = {
    "workload": "tests.support.process_probe:ProcessProbe",
    "topology": "leaf-spine,spines=1,leaves=2,hosts=1,vms=0",
    "repeats": GROUP_COUNT,
}


def interrupt_run(output_directory, signal_number, delay_s):
    if not (pid := os.fork()):
        status = 1
        try:
            with suppress(KeyboardInterrupt):
                testbed.run(EXPERIMENT, output_directory, resume=True, jobs=2)
            status = 0
        except BaseException:
            logging.exception("the run has failed")
        finally:
            os._exit(status)
    time.sleep(delay_s)
    os.kill(pid, signal_number)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) in (0, -signal_number)
    marker = os.environ["TMPDIR"]
    assert wait_until(lambda: find_processes(marker) == [os.getpid()], 20, interval_s=0.02)


def main():
    rng = random.Random(1)
    testbed.run(EXPERIMENT | {"repeats": 1}, "warm-up")
    for number, cycles in enumerate(batched(range(int(sys.argv[1])), CYCLES_PER_RUN, strict=False)):
        for _ in cycles:
            signal_number = rng.choice([signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
            interrupt_run(f"run-{number}", signal_number, rng.uniform(0.05, MAX_DELAY_S))
        testbed.run(EXPERIMENT, f"run-{number}", resume=True, jobs=2)
        print(f"run-{number}", flush=True)


if __name__ == "__main__":
    main()
