"""Run a command as an ordinary user who can read this installation, even under root's home.

Its parent directories are made searchable in a private mount namespace. Nothing changes outside it.
"""

import os
import sys
from pathlib import Path

from testbed.kernel import syscalls
from testbed.supervisor.isolation import mount_tmpfs_over

NOBODY_ID = 65534

os.unshare(os.CLONE_NEWNS)
syscalls.mount("none", "/", flags=syscalls.RECURSIVE | syscalls.SLAVE)
for required_path in (Path(sys.base_prefix), Path(sys.prefix), Path(__file__).parent):
    # A symbolic link on the way, as pyenv has, must be reachable too.
    for directory in (*reversed(required_path.parents), *reversed(required_path.resolve().parents)):
        if not directory.stat().st_mode & 0o001:
            mount_tmpfs_over(directory, tuple(os.listdir(directory)))
os.chdir("/")
os.setgroups([])
os.setgid(NOBODY_ID)
os.setuid(NOBODY_ID)
os.execvpe(sys.argv[1], sys.argv[1:], os.environ | {"HOME": "/nonexistent"})
