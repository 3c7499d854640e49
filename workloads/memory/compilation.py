"""Compile the simulator's entry points with numba, and cache the machine code on disk."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba


def compile_function[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on first use, as part of the compiled function that calls it."""
    return numba.njit(function)  # type: ignore[no-any-return]


def compile_inline[F: Callable[..., Any]](function: F) -> F:
    """Like `compile_function`, but inline `function`: a call copies all arrays of a `State`."""
    return numba.njit(function, inline="always")  # type: ignore[no-any-return]


def compile_entry_point[F: Callable[..., Any]](function: F) -> F:
    """Compile `function`, which Python calls, and cache it where numba finds a writable directory."""
    # numba notices changes only in the function's own file, and names its cache after the function.
    function.__qualname__ += f"_{_hash_sources():08x}"
    try:
        return numba.njit(function, cache=True, nogil=True)  # type: ignore[no-any-return]
    except RuntimeError:  # neither the installation nor the home directory is writable
        return compile_function(function)


@cache
def _hash_sources() -> int:
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    return zlib.crc32(b"".join(path.read_bytes() for path in paths))
