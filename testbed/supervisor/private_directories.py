"""Directories that only the processes of one node see.

A node that has any gets a mount namespace, which only the supervisor's descriptor refers to. Each
process of the node starts from a copy of it, so they all share its file systems.
"""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from testbed.control.paths import PRIVATE_DIRECTORY
from testbed.errors import TestbedError
from testbed.kernel import syscalls
from testbed.supervisor.isolation import mount_tmpfs_over
from topologies.errors import InputError

ROOT = Path("/")
RESERVED_DIRECTORIES = (Path("/proc"), Path("/sys"), PRIVATE_DIRECTORY)

type Mount = tuple[str, str | None]
"""A mount point, with the directory to bind there, or None for a tmpfs."""


class MountNamespace:
    """A reference to the creator's current mount namespace and root directory."""

    def __init__(self) -> None:
        self._namespace_fd = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        self._root_fd = os.open(ROOT, os.O_PATH)

    def enter(self) -> None:
        """Move this process into the namespace, and into its root directory."""
        os.setns(self._namespace_fd, os.CLONE_NEWNS)
        os.fchdir(self._root_fd)  # setns leaves a chroot
        os.chroot(".")

    def close(self) -> None:
        """Drop this reference."""
        os.close(self._namespace_fd)
        os.close(self._root_fd)


class PrivateDirectories:
    """The private directories of all nodes."""

    def __init__(self) -> None:
        self._namespaces: dict[str, MountNamespace] = {}
        self._started_nodes: set[str] = set()

    def add_mounts(self, node: str, mounts: Sequence[Mount]) -> None:
        """Add all of `mounts` to `node`, or raise and add none."""
        if node in self._started_nodes:
            raise InputError(
                f"{node} has already run a process: add its private directories before the first one"
            )
        previous_namespace = self._namespaces.get(node)
        with closing(MountNamespace()) as supervisor_namespace:
            try:
                if previous_namespace:
                    previous_namespace.enter()
                os.unshare(os.CLONE_NEWNS)
                _mount_directories(mounts)
                self._namespaces[node] = MountNamespace()
            except OSError as error:
                raise TestbedError(f"cannot mount a private directory in {node}: {error}") from None
            finally:
                supervisor_namespace.enter()
        if previous_namespace:
            previous_namespace.close()

    def acquire_namespace(self, node: str) -> MountNamespace | None:
        """Return the namespace for a new process of `node`, if any. Its mounts are now final."""
        self._started_nodes.add(node)
        return self._namespaces.get(node)


def _mount_directories(mounts: Sequence[Mount]) -> None:
    """Apply `mounts` to the current mount namespace, parent directories first."""
    sources = {_resolve_mount_point(target): source for target, source in mounts}
    if len(sources) < len(mounts):
        raise InputError(f"a private directory is given twice in {[path for path, _ in mounts]}")
    with ExitStack() as stack:

        def open_directory(path: Path) -> str:
            """Create `path`, and return an alias of it that no later mount hides."""
            path.mkdir(parents=True, exist_ok=True)
            fd = os.open(path, os.O_PATH)
            stack.callback(os.close, fd)
            return f"/proc/self/fd/{fd}"

        testbed_alias = open_directory(PRIVATE_DIRECTORY)
        aliases = {path: open_directory(Path(source)) for path, source in sources.items() if source}
        for target in sorted(sources):
            _create_mount_point(target)
            if target in aliases:
                _bind(aliases[target], target)
            else:
                syscalls.mount("tmpfs", str(target), "tmpfs")
            if PRIVATE_DIRECTORY.is_relative_to(target):  # the node's tools need it
                PRIVATE_DIRECTORY.mkdir(exist_ok=True)
                _bind(testbed_alias, PRIVATE_DIRECTORY)


def _resolve_mount_point(path: str) -> Path:
    target = Path(path).resolve()
    if target == ROOT or any(map(target.is_relative_to, RESERVED_DIRECTORIES)):
        raise InputError(f"{path} cannot be a private directory: the testbed needs {target}")
    if target.exists() and not target.is_dir():
        raise InputError(f"{path} cannot be a private directory: it is a file")
    return target


def _create_mount_point(target: Path) -> None:
    """Create `target`: on the machine if this user may, and otherwise only in this namespace."""
    ancestor = next(path for path in (target, *target.parents) if path.exists())
    if ancestor != target and not os.access(ancestor, os.W_OK):
        _replace_with_tmpfs(ancestor)
    target.mkdir(parents=True, exist_ok=True)


def _replace_with_tmpfs(directory: Path) -> None:
    """Mount a tmpfs on `directory`, with a bind mount or a symlink for each of its entries."""
    with ExitStack() as stack:
        fd = os.open(directory, os.O_RDONLY)
        stack.callback(os.close, fd)
        mount_tmpfs_over(directory, ())
        # A lookup does not enter a mount on the root directory, except through "..".
        replacement = ROOT / ".." if directory == ROOT else directory
        for entry in os.scandir(fd):
            path = replacement / entry.name
            if entry.is_symlink():
                path.symlink_to(os.readlink(entry.name, dir_fd=fd))
                continue
            if entry.is_dir():
                path.mkdir()
            else:
                path.touch()
            _bind(f"/proc/self/fd/{fd}/{entry.name}", path)
    if directory == ROOT:
        os.chroot(replacement)


def _bind(source: str, target: Path) -> None:
    syscalls.mount(source, str(target), flags=syscalls.BIND | syscalls.RECURSIVE)
