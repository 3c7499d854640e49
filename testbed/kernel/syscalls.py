"""System calls that `os` lacks on some CPython builds, or on all.

Portable builds are compiled against an old C library. They have no `os.pidfd_open` or
`os.memfd_create`, and their `os.closerange` closes descriptors one by one.
"""

import ctypes
import os

NO_SUID_DEV_EXEC, READ_ONLY, BIND, RECURSIVE, SLAVE = 0xE, 0x1, 0x1000, 0x4000, 0x80000

_PIDFD_SEND_SIGNAL, _PIDFD_OPEN, _CLOSE_RANGE = 424, 434, 436  # the same on all architectures
_MFD_CLOEXEC, _MNT_DETACH, _PR_SET_PDEATHSIG, _MAX_FD = 1, 2, 1, 2**31 - 1
_libc = ctypes.CDLL(None, use_errno=True)


def _check_result(result: int, call: str) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{call}: {os.strerror(number)}")
    return result


def _invoke(name: str, number: int, *arguments: int) -> int:
    return _check_result(_libc.syscall(*map(ctypes.c_long, (number, *arguments))), name)


def open_pidfd(pid: int) -> int:
    """Return a descriptor that becomes readable when process `pid` exits."""
    return _invoke("pidfd_open", _PIDFD_OPEN, pid, 0)


def send_pidfd_signal(pidfd: int, signal_number: int) -> None:
    """Send `signal_number` to the process that `pidfd` refers to."""
    _invoke("pidfd_send_signal", _PIDFD_SEND_SIGNAL, pidfd, signal_number, 0, 0)


def close_descriptors_from(first_fd: int) -> None:
    """Close `first_fd` and every higher descriptor."""
    _invoke("close_range", _CLOSE_RANGE, first_fd, _MAX_FD, 0)


def create_memfd(name: str) -> int:
    """Return a descriptor of a new anonymous in-memory file. `name` only appears in /proc."""
    return _check_result(_libc.memfd_create(name.encode(), _MFD_CLOEXEC), "memfd_create")


def call_prctl(option: int, mode: int, data: bytes) -> None:
    """Call prctl(2) with `option`, `mode` and a pointer to `data`."""
    _check_result(_libc.prctl(option, ctypes.c_ulong(mode), data), "prctl")


def set_parent_death_signal(signal_number: int) -> None:
    """Have the kernel send `signal_number` to this process when its parent thread exits."""
    _check_result(_libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal_number)), "prctl")


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    """Mount `source`, a file system of type `kind`, on `target` with `flags` and `options`."""
    paths = map(os.fsencode, (source, target, kind))
    _check_result(_libc.mount(*paths, ctypes.c_ulong(flags), options.encode()), f"mount {target}")


def mount_sysfs() -> None:
    """Mount a sysfs on /sys. It shows the devices of the caller's network namespace."""
    mount("sysfs", "/sys", "sysfs", NO_SUID_DEV_EXEC | os.statvfs("/sys").f_flag & READ_ONLY)


def unmount(target: str) -> None:
    """Detach the file system at `target`, even if it is busy."""
    _check_result(_libc.umount2(os.fsencode(target), _MNT_DETACH), f"umount {target}")
