"""The choice of data plane, and of the OpenFlow apps on it.

An app or a controller is a `Path`, so that it is relative to the experiment's file. The last component
may also be a module name, which is then searched in that directory too, or a remote controller.
"""

import ipaddress
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from topologies.errors import InputError, add_error_context
from topologies.parsing.spec import Spec, convert

EXAMPLE_APP = "reroute"


class DataPlaneSpec(Spec, frozen=True):
    switch: Literal["linux", "ovs"] = "linux"
    app: Path | None = None
    """A Ryu or os-ken app that runs beside the built-in routing app."""
    controller: Path | None = None
    """An app that replaces it, or `remote,ip=IP,port=PORT`."""

    def __post_init__(self) -> None:
        is_remote = self.controller and parse_remote_address(self.controller)
        for path in filter(None, (self.app, self.controller)):
            if self.switch != "ovs":
                raise InputError(
                    f"the OpenFlow app {path.name} needs the switch `ovs`, not `{self.switch}`"
                )
        if self.app and parse_remote_address(self.app):
            raise InputError(f"{self.app.name} is a value for `controller`, not for `app`")
        if self.app and is_remote:
            raise InputError(f"the app {self.app.name} cannot run beside a remote controller")
        for path in filter(None, (self.app, None if is_remote else self.controller)):
            resolve_app(path)


class _RemoteSpec(Spec, frozen=True):
    ip: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] = 6653


def parse_remote_address(controller: Path) -> tuple[str, int] | None:
    """Return the IP address and the port if `controller` is `remote,ip=IP,port=PORT`, else None."""
    kind, *options = controller.name.split(",")
    if kind != "remote":
        return None
    with add_error_context(controller.name):
        pairs = [option.partition("=")[::2] for option in options]
        spec = convert(dict(pairs), _RemoteSpec)
        if len(dict(pairs)) < len(pairs):
            raise InputError("a key is given twice")
        ip = "127.0.0.1" if spec.ip == "localhost" else spec.ip
        if not is_loopback_address(ip):
            raise InputError(
                f"ip={ip} is not an IPv4 loopback address: a testbed reaches only a controller on"
                " this machine, such as ip=127.0.0.1"
            )
    return ip, spec.port


def resolve_app(path: Path) -> str:
    """Return the file or the module that `path` names. Raise `InputError` if it can be neither."""
    if path.name == EXAMPLE_APP:
        return f"testbed.ovs.{EXAMPLE_APP}"
    if path.suffix != ".py" and _is_module(path):
        return str(path)
    if not (path.suffix == ".py" and path.is_file()):
        raise InputError(
            f"{path} is neither a Python file, nor a module, nor the example `{EXAMPLE_APP}`"
        )
    try:
        compile(path.read_bytes(), path.name, "exec")
    except (SyntaxError, ValueError) as error:
        raise InputError(f"the app is not valid Python: {error}") from None
    return str(path)


def _is_module(path: Path) -> bool:
    """Return whether the top-level package of `path.name` is installed or is in `path.parent`."""
    components = path.name.split(".")
    if not all(map(str.isidentifier, components)):
        return False
    package = components[0]
    return bool(
        package == "ryu" or PathFinder.find_spec(package, [str(path.parent)]) or find_spec(package)
    )


def is_loopback_address(ip: str) -> bool:
    try:
        return ipaddress.IPv4Address(ip).is_loopback
    except ValueError:
        return False
