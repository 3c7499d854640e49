"""Overlap the kernel's work with the interpreter's: system calls release the GIL.

`concurrent.futures` would take longer to import than that saves on a small fabric.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Thread


@contextmanager
def run_in_thread(function: Callable[[], object]) -> Iterator[None]:
    """Call `function` in a thread during the block. Then wait for it, and raise its exception."""
    errors: list[Exception] = []

    def call_function() -> None:
        try:
            function()
        except Exception as error:
            errors.append(error)

    thread = Thread(target=call_function)
    thread.start()
    try:
        yield
    finally:
        thread.join()
    if errors:
        raise errors[0]
