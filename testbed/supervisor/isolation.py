"""The namespaces that contain a testbed.

The supervisor is process 1 of a new PID namespace, with private mounts and network. When it exits,
for any reason, the kernel kills every process inside and deletes every device.
"""

import os
from pathlib import Path

from testbed.control.paths import PRIVATE_DIRECTORY
from testbed.errors import TestbedError
from testbed.kernel import syscalls
lazy from topologies.model import Topology

KEPT_RUN_SUBDIRECTORIES = ("user", "media")


def isolate() -> None:
    """Enter new namespaces, and return in a child that is their process 1. The parent exits."""
    uid, gid = os.geteuid(), os.getegid()
    flags = os.CLONE_NEWPID | os.CLONE_NEWNS | os.CLONE_NEWNET | os.CLONE_NEWIPC
    try:
        os.unshare(flags | (os.CLONE_NEWUSER if uid else 0))
        if uid:
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"0 {uid} 1")
            Path("/proc/self/gid_map").write_text(f"0 {gid} 1")
        syscalls.mount("none", "/", flags=syscalls.RECURSIVE | syscalls.SLAVE)
    except OSError as error:
        hint = "use sudo" if uid else "a container must be privileged, and a chroot a mount point"
        raise TestbedError(
            f"this user may not create namespaces here ({error.strerror}): {hint}"
        ) from None
    if os.fork():
        os._exit(0)
    os.setsid()
    os.chdir("/")
    syscalls.mount("proc", "/proc", "proc", syscalls.NO_SUID_DEV_EXEC)
    # A private /run also hides the sockets of the machine's daemons, such as nscd.
    mount_tmpfs_over(Path("/run"), KEPT_RUN_SUBDIRECTORIES)
    PRIVATE_DIRECTORY.mkdir()


def mount_tmpfs_over(directory: Path, kept_names: tuple[str, ...]) -> None:
    """Mount an empty tmpfs on `directory`, but keep its subdirectories `kept_names` visible."""
    original_fd = os.open(directory, os.O_PATH)
    syscalls.mount("tmpfs", str(directory), "tmpfs", options="mode=755")
    for name in kept_names:
        source = f"/proc/self/fd/{original_fd}/{name}"
        if Path(source).is_dir():
            (directory / name).mkdir()
            syscalls.mount(source, str(directory / name), flags=syscalls.BIND | syscalls.RECURSIVE)
    os.close(original_fd)


def mount_hosts_file(topology: Topology) -> None:
    """Mount a file with the node addresses of `topology` on /etc/hosts."""
    lines = [f"{node.ip} {node.name}\n" for node in topology.nodes if node.ip]
    hosts = PRIVATE_DIRECTORY / "hosts"
    hosts.write_text("".join(["127.0.0.1 localhost\n", *lines]))
    hosts.chmod(0o644)
    syscalls.mount(str(hosts), "/etc/hosts", flags=syscalls.BIND)
