"""Writing into a directory that may belong to another user.

Every call is relative to a directory descriptor, and no symbolic link below the opened directory is
followed. An inode gets its owner through its own descriptor when it is created, and never later.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from analysis.storage.atomic import is_temporary_name, write_atomically


@dataclass
class Directory:
    """An open directory descriptor."""

    path: Path
    """For error messages only."""
    fd: int

    def write_atomically(self, name: str, content: bytes) -> None:
        """Replace `name` with a new file of `content`. A link is replaced, not followed."""
        with self._add_path_to_error(name):
            write_atomically(Path(name), content, _chown_to_sudo_user, self.fd)

    def create_subdirectory(self, name: str) -> None:
        """Create the directory `name`. Raise `FileExistsError` if it exists."""
        with self._add_path_to_error(name):
            os.mkdir(name, dir_fd=self.fd)
        with self._open_existing(name) as created:
            # If it has entries, another directory was renamed to `name` in the meantime.
            if not list(os.scandir(created.fd)):
                _chown_to_sudo_user(created.fd)

    @contextmanager
    def open_subdirectory(self, name: str) -> Iterator[Directory]:
        """Open `name`, creating it if missing. Raise `NotADirectoryError` for a symbolic link."""
        with suppress(FileExistsError):
            self.create_subdirectory(name)
        with self._open_existing(name) as subdirectory:
            yield subdirectory

    def rename(self, old_name: str, new_name: str) -> None:
        """Rename `old_name` to `new_name` atomically, replacing an existing entry."""
        os.replace(old_name, new_name, src_dir_fd=self.fd, dst_dir_fd=self.fd)

    def remove_temporary_entries(self) -> None:
        """Delete temporary files and directories. The caller must hold this directory's lock."""
        for entry in list(os.scandir(self.fd)):
            if not is_temporary_name(entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                shutil.rmtree(entry.name, dir_fd=self.fd)
            else:
                os.unlink(entry.name, dir_fd=self.fd)

    @contextmanager
    def _open_existing(self, name: str) -> Iterator[Directory]:
        with self._add_path_to_error(name):
            fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=self.fd)
        try:
            yield Directory(self.path / name, fd)
        finally:
            os.close(fd)

    @contextmanager
    def _add_path_to_error(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path / name)) from None


@contextmanager
def open_directory(path: Path) -> Iterator[Directory]:
    """Open `path`, creating it and its parents if they are missing."""
    if not path.exists():
        with open_directory(path.parent) as parent, parent.open_subdirectory(path.name) as created:
            yield created
        return
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield Directory(path, fd)
    finally:
        os.close(fd)


def _chown_to_sudo_user(fd: int) -> None:
    """Change the owner of `fd` to SUDO_UID:SUDO_GID. Do nothing outside sudo."""
    uid, gid = os.environ.get("SUDO_UID", ""), os.environ.get("SUDO_GID", "")
    if os.geteuid() == 0 and uid.isdecimal() and gid.isdecimal() and os.fstat(fd).st_uid == 0:
        os.fchown(fd, int(uid), int(gid))
