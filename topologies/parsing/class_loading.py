"""Load a user-defined class, named as `module:Class`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path

from topologies.errors import InputError, add_error_context
from topologies.parsing.import_safety import (
    check_declares_subclass,
    exclude_results_from_sys_path,
    find_results_directory,
)

_is_restricted = ContextVar("is_restricted", default=False)


class ClassLoadError(InputError):
    """A class that is named as `module:Class` cannot or may not be loaded."""


def load_class[T](subject: str, name: str, base: type[T]) -> type[T]:
    """Import the subclass of `base` that `name` gives as `module:Class`. Errors call it a `subject`."""
    module, _, attribute = name.partition(":")
    add_working_directory_to_path()
    try:
        if _is_restricted.get() and not _is_loaded(module, attribute):
            with add_error_context("not imported"):
                check_declares_subclass(module, attribute, base)
        loaded_class = getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError, SyntaxError, NameError) as error:
        raise ClassLoadError(f"cannot load the {subject} {name!r}: {error}") from None
    if not (isinstance(loaded_class, type) and issubclass(loaded_class, base)):
        raise ClassLoadError(f"{name!r} is not a subclass of {base.__module__}.{base.__name__}")
    return loaded_class


def add_working_directory_to_path() -> None:
    """Append the working directory to `sys.path`, unless it holds results that we only read."""
    with suppress(FileNotFoundError):
        directory = Path.cwd()
        is_excluded = _is_restricted.get() and find_results_directory(directory)
        if not is_excluded and str(directory) not in sys.path:
            sys.path.append(str(directory))


@contextmanager
def restrict_class_loading() -> Iterator[None]:
    """Make `load_class` check a module's source before importing it, for names in stored results."""
    with exclude_results_from_sys_path(), _is_restricted.set(True):
        yield


def _is_loaded(module: str, attribute: str) -> bool:
    # `getattr` could trigger a lazy import.
    return module in sys.modules and isinstance(vars(sys.modules[module]).get(attribute), type)
