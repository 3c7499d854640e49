"""Let a program drop root privileges in a user namespace that maps only one user.

There the system calls that change user and groups fail, and programs such as tcpdump then refuse to
run. They have no privileges to drop, so a seccomp filter skips those calls and returns success.
"""

import ctypes
import os
import struct

from testbed.kernel import syscalls

_SYSCALL_NUMBERS = {"x86_64": (105, 106, 116), "aarch64": (146, 144, 159)}
"""Of setuid, setgid and setgroups."""
_BPF_LOAD, _BPF_JUMP_IF_EQUAL, _BPF_RETURN = 0x20, 0x15, 0x06
_SECCOMP_RET_ERRNO, _SECCOMP_RET_ALLOW = 0x00050000, 0x7FFF0000
_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 22, 2


def skip_credential_changes() -> None:
    """Make setuid, setgid and setgroups succeed with no effect, here and in child processes."""
    numbers = _SYSCALL_NUMBERS.get(os.uname().machine, ())
    instructions = [
        (_BPF_LOAD, 0, 0, 0),
        *((_BPF_JUMP_IF_EQUAL, len(numbers) - i, 0, number) for i, number in enumerate(numbers)),
        (_BPF_RETURN, 0, 0, _SECCOMP_RET_ALLOW),
        (_BPF_RETURN, 0, 0, _SECCOMP_RET_ERRNO),  # with errno 0
    ]
    bytecode = b"".join(struct.pack("HBBI", *instruction) for instruction in instructions)
    buffer = ctypes.create_string_buffer(bytecode)
    program = struct.pack("HP", len(instructions), ctypes.addressof(buffer))
    syscalls.call_prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, program)
