"""Import apps by file or by module name, with the services that they need."""

import importlib.util
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from os_ken import utils
from os_ken.base.app_manager import AppManager
from os_ken.ofproto import ofproto_protocol, ofproto_v1_3

from testbed.errors import TestbedError
from testbed.ovs.user_controllers.ryu_imports import MissingRyuModuleError

_SERVICES_BY_MODULE = {
    "os_ken.topology.switches": "os_ken.topology.switches",
    "os_ken.topology.api": "os_ken.topology.switches",
    "os_ken.app.ofctl.api": "os_ken.app.ofctl.service",
}
"""os-ken looks for the importer of such a module on the stack, and misses all but the first."""


def load_apps(manager: AppManager, apps: list[str]) -> None:
    """Load the classes of `apps` into `manager`, and select the OpenFlow version."""
    utils.import_module = _import_app  # os-ken's cannot load a file on Python 3.15
    try:
        for app in apps:
            if not manager.load_app(app):
                raise TestbedError(f"{app} defines no subclass of OSKenApp or RyuApp")
        services = [name for module, name in _SERVICES_BY_MODULE.items() if module in sys.modules]
        # `AppManager.load_apps` splits at commas, which a path may contain.
        manager.load_apps([*(_import_app(app).__name__ for app in apps), *services])
    except MissingRyuModuleError as error:
        raise TestbedError(str(error)) from None
    # An app may be required under its `ryu` and its `os_ken` name, and also as a context.
    manager.applications_cls = {
        app_class.__module__: app_class
        for app_class in manager.applications_cls.values()
        if app_class not in manager.contexts_cls.values()
    }
    _select_openflow_version([*manager.applications_cls.values(), *manager.contexts_cls.values()])


def _import_app(app: str) -> ModuleType:
    """Import `app`: a file, a module, or a module name below the directory to search for it."""
    path = Path(app)
    if path.suffix == ".py":
        path = path.absolute()
    if path.is_absolute() and str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    return _import_file(path) if path.suffix == ".py" else import_module(path.name)


def _import_file(path: Path) -> ModuleType:
    """Import `path` under its own name, by which its siblings import it, unless that is taken."""
    spec = importlib.util.find_spec(path.stem) if path.stem.isidentifier() else None
    if spec and spec.origin == str(path):
        return import_module(path.stem)
    name = f"app_{hash(path) % 2**64:x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _select_openflow_version(app_classes: list[type]) -> None:
    """Use OpenFlow 1.3 if all `app_classes` support it, and otherwise the latest that they do."""
    versions_by_app = {
        app_class.__name__: set(versions)
        for app_class in app_classes
        if (versions := getattr(app_class, "OFP_VERSIONS", None))
    }
    if not versions_by_app:
        versions_by_app = {"": {ofproto_v1_3.OFP_VERSION}}
    common_versions = set.intersection(*versions_by_app.values())
    if not common_versions:
        descriptions = [
            f"{name} supports {', '.join(f'1.{version - 1}' for version in sorted(versions))}"
            for name, versions in versions_by_app.items()
        ]
        raise TestbedError(
            f"the apps have no OpenFlow version in common: {'; '.join(descriptions)}."
            " --controller replaces the built-in RoutingApp"
        )
    preferred_versions = common_versions & {ofproto_v1_3.OFP_VERSION}
    ofproto_protocol.set_app_supported_versions(preferred_versions or common_versions)
