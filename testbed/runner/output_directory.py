"""Create, check and lock the output directory of a run."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from analysis.storage.atomic import is_temporary_name
from analysis.storage.directory import open_directory
from topologies.errors import InputError
lazy from analysis.storage.store import MANIFEST_FILE


def check_unused(path: Path) -> None:
    """Raise `InputError` unless `path` is missing or an empty directory."""
    if (path / MANIFEST_FILE).exists():
        raise InputError(
            f"{path} already holds a run, and results are never overwritten: choose another"
            " directory, or add --resume to finish that run"
        )
    if not path.exists():
        return
    if not path.is_dir() or not all(is_temporary_name(entry.name) for entry in path.iterdir()):
        raise InputError(f"{path} is not an empty directory")


def create_output_directory(name: str) -> Path:
    """Create and return a directory under `results/`, named by `name` and the time."""
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    with open_directory(Path("results")) as parent:
        for number in count(1):
            unique_name = stem if number == 1 else f"{stem}-{number}"
            with suppress(FileExistsError):
                parent.create_subdirectory(unique_name)
                break
    return parent.path / unique_name


@contextmanager
def lock_directory(path: Path) -> Iterator[None]:
    """Create `path` if it is missing, and exclude other runs from it during the block."""
    with open_directory(path) as directory:
        try:
            fcntl.flock(directory.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another run is writing to {path}") from None
        yield
