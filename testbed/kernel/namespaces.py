"""Network namespaces that only descriptors refer to, with no process and no name on disk."""

import fcntl
import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from testbed.errors import TestbedError
from testbed.kernel import syscalls
from testbed.kernel.netlink import Netlink
from testbed.kernel.threads import run_in_thread

_SIOCGSKNS = 0x894C
_FDS_PER_NAMESPACE = 2
_NAMESPACES_PER_PROC_MOUNT = 64


def write_sysctl(path: str, value: object) -> None:
    """Write `value` to the sysctl file `path`, without the cost of a buffered text file."""
    fd = os.open(path, os.O_WRONLY)
    try:
        os.write(fd, str(value).encode())
    finally:
        os.close(fd)


class NetworkNamespace:
    """A reference to the creator's current network namespace. Errors name it by `label`."""

    def __init__(self, label: str) -> None:
        self.netlink = Netlink(label)
        self.fd = fcntl.ioctl(self.netlink.socket, _SIOCGSKNS)

    def enter(self) -> None:
        """Move the calling thread into this namespace."""
        os.setns(self.fd, os.CLONE_NEWNET)

    def create_socket(self, kind: int = socket.SOCK_STREAM) -> socket.socket:
        """Enter this namespace, and return a non-blocking IPv4 socket of type `kind` in it."""
        self.enter()
        return socket.socket(socket.AF_INET, kind | socket.SOCK_NONBLOCK)


class NodeNamespaces(dict[str, NetworkNamespace]):
    """The nodes' namespaces by name, and the supervisor's empty one.

    A private procfs for their sysctls is mounted on the new directory `proc_directory`.
    """

    def __init__(self, proc_directory: str) -> None:
        self.supervisor_namespace = NetworkNamespace("the testbed")
        self._proc_directory = proc_directory
        self._access_count = 0
        os.mkdir(proc_directory)  # noqa: PTH102
        self._mount_proc()

    def create_all(self, names: Sequence[str]) -> None:
        """Create a namespace for each of the nodes `names`, in two threads, and enter one of them."""

        def create_namespaces(share: Sequence[str]) -> None:
            for name in share:
                os.unshare(os.CLONE_NEWNET)
                self[name] = NetworkNamespace(name)

        # Grow the descriptor table now: with two threads, each growth takes an RCU grace period.
        own_fd = self.supervisor_namespace.fd
        os.close(fcntl.fcntl(own_fd, fcntl.F_DUPFD, own_fd + _FDS_PER_NAMESPACE * len(names)))
        with run_in_thread(lambda: create_namespaces(names[1::2])):
            create_namespaces(names[::2])

    @contextmanager
    def restore_on_exit(self) -> Iterator[None]:
        """Re-enter the supervisor's namespace when the block exits."""
        try:
            yield
        finally:
            self.supervisor_namespace.enter()

    def apply_batches(
        self, purpose: str, batches: Mapping[str, Sequence[bytes]], ignored_errno: int = 0
    ) -> None:
        """Send each node its netlink requests from `batches`, then raise the first error.

        A node that fails does not keep the requests from the others, which a rollback relies on.
        """
        errors = []
        for name, requests in batches.items():
            try:
                self[name].netlink.apply(purpose, requests, ignored_errno)
            except TestbedError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def set_sysctls(self, name: str, values: Mapping[str, object]) -> None:
        """Write `values`, by path below /proc/sys/net, in node `name`. Skip absent IPv6 keys."""
        self[name].enter()
        # Lookups in one procfs mount slow down with each namespace that has used it.
        self._access_count += 1
        if self._access_count % _NAMESPACES_PER_PROC_MOUNT == 0:
            self._mount_proc()
        for key, value in values.items():
            try:
                write_sysctl(f"{self._proc_directory}/sys/net/{key}", value)
            except FileNotFoundError:
                if not key.startswith("ipv6"):
                    raise

    def _mount_proc(self) -> None:
        if self._access_count:
            syscalls.unmount(self._proc_directory)
        syscalls.mount("proc", self._proc_directory, "proc", syscalls.NO_SUID_DEV_EXEC)
