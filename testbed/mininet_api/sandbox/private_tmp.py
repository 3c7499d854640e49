"""A script's own /tmp. Mininet and its scripts write to fixed names there, and delete by pattern."""

import os
from contextlib import suppress
from pathlib import Path
lazy import shutil
lazy import tempfile

from testbed.kernel import syscalls

TMP_DIRECTORY = Path("/tmp")
HIDDEN_SUFFIXES = (".log", ".out", ".err")


class PrivateTmp:
    """A tmpfs on /tmp that shows the existing entries, except files with `HIDDEN_SUFFIXES`."""

    def __init__(self) -> None:
        self._shared_directory = Path(f"/proc/self/fd/{os.open(TMP_DIRECTORY, os.O_PATH)}")
        syscalls.mount("tmpfs", str(TMP_DIRECTORY), "tmpfs", options="mode=1777")
        for source in self._shared_directory.iterdir():
            with suppress(FileNotFoundError, PermissionError):  # deleted meanwhile, or unreadable
                _share_entry(source, TMP_DIRECTORY / source.name)
        self._shared_paths = set(TMP_DIRECTORY.iterdir())

    def save_new_files(self) -> str:
        """Copy the new non-empty files to a new directory in the machine's /tmp, and return its path.

        Return an empty string if there are none.
        """
        new_paths = set(TMP_DIRECTORY.iterdir()) - self._shared_paths
        files = [
            path
            for top in new_paths
            for path in (top, *([] if top.is_symlink() else top.rglob("*")))
            if path.is_file(follow_symlinks=False) and path.stat().st_size
        ]
        if not files:
            return ""
        directory = Path(tempfile.mkdtemp(prefix="testbed-mininet-", dir=self._shared_directory))
        for path in files:
            target = directory / path.relative_to(TMP_DIRECTORY)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, target)
        return str(TMP_DIRECTORY / directory.name)


def _share_entry(source: Path, target: Path) -> None:
    if source.is_dir(follow_symlinks=False):
        target.mkdir()
    elif source.suffix in HIDDEN_SUFFIXES:
        return
    elif source.is_symlink():
        target.symlink_to(source.readlink())
        return
    else:
        target.touch()
    syscalls.mount(str(source), str(target), flags=syscalls.BIND | syscalls.RECURSIVE)
