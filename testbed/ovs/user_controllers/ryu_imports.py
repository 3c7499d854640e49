"""Make each module `ryu.X` an alias of `os_ken.X`, its successor."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

from testbed.ovs.user_controllers import ryu_apps


class MissingRyuModuleError(ModuleNotFoundError):
    """Neither os-ken nor the testbed has the Ryu module `name`."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"the Ryu module {name} is not available: the testbed runs apps on os-ken, which lacks"
            " it. To use it, start Ryu yourself and pass --controller remote",
            name=name,
        )


def install_ryu_imports() -> None:
    """Make `ryu` importable in this process, and add the modules of `ryu_apps` to `ryu.app`."""
    sys.meta_path.insert(0, _AliasImporter())
    sys.meta_path.append(_MissingModuleFinder())
    import_module("os_ken.app").__path__.extend(ryu_apps.__path__)
    # `from ryu.base import app_manager` imports by the package's real name, without the alias.
    for name in ("ryu.base.app_manager", "ryu.exception"):
        import_module(name)


class _AliasImporter(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name.partition(".")[0] == "ryu" else None

    def exec_module(self, module: ModuleType) -> None:
        """Replace `module` with os-ken's, and add the former names of its `OSKen*` classes."""
        successor = import_module("os_ken" + module.__name__.removeprefix("ryu"))
        for name, value in list(vars(successor).items()):
            if name.startswith("OSKen"):
                setattr(successor, name.replace("OSKen", "Ryu"), value)
        sys.modules[module.__name__] = successor


class _MissingModuleFinder(MetaPathFinder):
    """The last finder, so it sees only the modules that do not exist."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> None:
        if name.startswith("os_ken."):
            raise MissingRyuModuleError("ryu" + name.removeprefix("os_ken"))
