"""Atomic file replacement. The supervisor uses it too, so it imports little."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_TEMPORARY_NAME = re.compile(r"\.testbed-[0-9a-f]{16}\.tmp")


def write_atomically(
    path: Path,
    content: bytes,
    prepare: Callable[[int], object] | None = None,
    dir_fd: int | None = None,
) -> None:
    """Replace `path` with a new file with `content`. A link there is replaced, not followed.

    `prepare` gets the new file's descriptor, to set its mode or owner. With `dir_fd`, `path` is
    relative to that directory.
    """
    temporary_path = path.with_name(create_temporary_name())
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        with os.fdopen(os.open(temporary_path, flags, 0o666, dir_fd=dir_fd), "wb") as file:
            if prepare:
                prepare(file.fileno())
            file.write(content)
            file.flush()
            os.fsync(file)
        os.replace(temporary_path, path, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary_path, dir_fd=dir_fd)


def create_temporary_name() -> str:
    """Return an unpredictable name for a hidden temporary file or directory."""
    return f".testbed-{os.urandom(8).hex()}.tmp"


def is_temporary_name(name: str) -> bool:
    """Return whether `name` has the form that `create_temporary_name` gives."""
    return bool(_TEMPORARY_NAME.fullmatch(name))
