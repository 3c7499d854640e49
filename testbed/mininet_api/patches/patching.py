"""Replace attributes of Mininet's classes and modules."""

import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from types import SimpleNamespace
from typing import Any, cast

type Method = Callable[..., Any]


def patch(owner: Any, name: str) -> Callable[[Method], Method]:
    """Return a decorator that replaces the function, method or class method `name` of `owner`.

    The decorated function receives the original as its first argument. Objects with a false
    `is_sandboxed` belong to a supervisor's testbed, and keep the original behaviour.
    """
    is_class_method = isinstance(vars(owner).get(name), classmethod)
    original = vars(owner)[name].__func__ if is_class_method else getattr(owner, name)

    def replace_attribute(function: Method) -> Method:
        @wraps(original)
        def call_replacement(*args: Any, **kwargs: Any) -> Any:
            if args and not getattr(args[0], "is_sandboxed", True):
                return original(*args, **kwargs)
            return function(original, *args, **kwargs)

        setattr(owner, name, classmethod(call_replacement) if is_class_method else call_replacement)
        return function

    return replace_attribute


def import_mininet() -> None:
    """Import Mininet without `distutils`, which takes two thirds of the time.

    Mininet uses it only to compare the version of Open vSwitch.
    """
    if "distutils.version" in sys.modules:
        return
    stub = SimpleNamespace(StrictVersion=lambda text: tuple(map(int, text.split("."))))
    sys.modules["distutils.version"] = cast(Any, stub)
    try:
        import_module("mininet.node")
    finally:
        del sys.modules["distutils.version"]
