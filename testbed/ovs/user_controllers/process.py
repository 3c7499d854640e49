"""The entry point of a controller that runs a user's app.

Ryu apps assume green threads, which switch only where they block: they share state without locks, and
spawn threads before `__init__` has finished. os-ken's native threads break both. They also cannot be
killed, and ignore the timeout of `hub.Event.wait`.
"""

import os
from typing import NoReturn

from gevent import monkey, sleep, spawn

from testbed.control.launch import read_log
lazy from testbed.ovs import controller
lazy from testbed.ovs.user_controllers.green_hub import patch_hub
lazy from testbed.ovs.user_controllers.ryu_imports import install_ryu_imports

MAX_LOG_BYTES = 2**22
LOG_CHECK_INTERVAL_S = 1


def main() -> NoReturn:
    """Run the controller on green threads, with `ryu` importable."""
    monkey.patch_all()  # before the lazy imports, which bind the standard library's functions
    patch_hub()
    install_ryu_imports()
    spawn(_limit_log_size, 1)
    controller.main()


def _limit_log_size(log_fd: int) -> NoReturn:
    """Keep only the end of a long log. It is in memory, and an app may log every packet."""
    while True:
        sleep(LOG_CHECK_INTERVAL_S)
        if os.fstat(log_fd).st_size > MAX_LOG_BYTES:
            last_lines = read_log(log_fd).partition("\n")[2]
            os.ftruncate(log_fd, 0)
            os.lseek(log_fd, 0, os.SEEK_SET)
            os.write(log_fd, f"[earlier lines were deleted]\n{last_lines}\n".encode())
