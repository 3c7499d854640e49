"""Read job history and Rumen traces: a file, which may be gzipped, or a directory of history."""

import gzip
import zlib
from collections.abc import Iterable
from pathlib import Path

from topologies.errors import InputError, add_error_context
from workloads.traces.job_history import HISTORY_HEADER, parse_binary_history, parse_json_history
from workloads.traces.job_record import JobRecord
from workloads.traces.rumen import parse_rumen

MAX_FILE_BYTES = 256_000_000
"""After decompression."""
HEAD_BYTES = 1_000_000
GZIP_MAGIC = b"\x1f\x8b"
RUMEN_KEY = b'"jobID"'


def has_job_records(path: Path) -> bool:
    """Return whether `read_job_records` is the reader for `path`."""
    if not path.is_file():
        return path.is_dir()
    with add_error_context(path):
        head = _read_bytes(path, HEAD_BYTES)
    return bool(HISTORY_HEADER.search(head)) or RUMEN_KEY in head


def list_job_files(path: Path) -> list[Path]:
    """Return the history files below the directory `path`, or `path` itself if it is a file."""
    return sorted([*path.rglob("*.jhist"), *path.rglob("*.jhist.gz")]) if path.is_dir() else [path]


def read_job_records(paths: Iterable[Path]) -> list[JobRecord]:
    """Return each job in `paths` once, sorted by submit time."""
    records: dict[str, JobRecord] = {}
    for path in paths:
        files = list_job_files(path)
        if not files:
            raise InputError(f"{path}: the directory has no .jhist file")
        for file in files:
            with add_error_context(file):
                for record in _read_file(file):
                    records.setdefault(record.job_id, record._replace(file=str(file)))
    return sorted(records.values(), key=lambda record: record.submit_ms)


def _read_file(path: Path) -> list[JobRecord]:
    data = _read_bytes(path, MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
    header = HISTORY_HEADER.search(data, endpos=HEAD_BYTES)
    if header and header[1] == b"Binary":
        return [parse_binary_history(data[header.end() :])]
    # Only names and error messages can hold other than ASCII.
    text = data.decode("utf-8-sig", errors="replace")
    records = [parse_json_history(text)] if header else parse_rumen(text)
    if not records:
        raise InputError(
            "expected job history, which starts with `Avro-`, or a Rumen trace in JSON"
        )
    return records


def _read_bytes(path: Path, max_size: int) -> bytes:
    """Return up to `max_size` bytes of `path`, decompressed if it is gzipped."""
    try:
        with path.open("rb") as file:
            is_gzipped = file.peek().startswith(GZIP_MAGIC)
            return gzip.GzipFile(fileobj=file).read(max_size) if is_gzipped else file.read(max_size)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"the gzip data is damaged or truncated: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from None
