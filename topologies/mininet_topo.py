"""Convert a Mininet `Topo` to the keys of an explicit graph, and build one as `mn --topo` does."""

import inspect
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any
lazy from pkgutil import resolve_name

from mininet.topo import Topo
from mininet.util import splitArgs

from topologies.errors import InputError, add_error_context, create_choice_error, format_value
from topologies.graph import MAX_LOSS, Fabric, check_size
from topologies.parsing.files import read_text
from topologies.parsing.spec import normalize_key
from topologies.units import Duration

DEFAULT_KEYS = frozendict(rate="1Gbit", mtu=1500, auto_scale=False)
GENERAL_KEYS = (*Fabric.__struct_fields__, "auto_scale", "name", "calibration")
"""Arguments that are keys of the graph, unless the `Topo` has a parameter of that name."""
BASE_ADDRESS, DEFAULT_PREFIX_LENGTH = IPv4Address("10.0.0.0"), 8

_HOST_OPTIONS = ("ip", "mac")
_SWITCH_OPTIONS = ("dpid", "protocols")  # a switch offers every OpenFlow version
_LINK_OPTIONS = (
    "bw", "delay", "loss", "use_htb", "port1", "port2", "intfName1", "intfName2",
    "addr1", "addr2", "params1", "params2",
)  # fmt: skip
_IMPLICIT_OPTIONS = ("isSwitch", "node1", "node2")
_STOCK_CLASSES = {
    "mininet.node.Host", "mininet.node.OVSSwitch",
    "mininet.link.Link", "mininet.link.TCLink", "mininet.link.TCULink",
}  # fmt: skip
_CUSTOM_MODULE_NAME = "custom_topo"
_SCRIPT_HINT = "`testbed mininet SCRIPT` runs Mininet's own classes"

type Factory = Callable[..., object]


def load_factory(files: list[Path], name: str, builtins: Mapping[str, str]) -> tuple[str, Factory]:
    """Return the entry `name` of the `topos` that `files` define, or else of `builtins`.

    An empty `name` selects the only entry of `files`.
    """
    factories: dict[str, Factory] = {}
    for file in files:
        read_text(file)  # raises if the file is unreadable
        with _run_user_code():
            factories |= runpy.run_path(str(file), run_name=_CUSTOM_MODULE_NAME).get("topos", {})
    if not name:
        if len(factories) != 1:
            raise InputError(
                "expected one entry in the dictionary `topos`, or --topo NAME;"
                f" found: {', '.join(factories) or 'none'}"
            )
        return next(iter(factories.items()))
    if name in factories:
        return name, factories[name]
    if name not in builtins:
        raise create_choice_error("topo", name, [*factories, *builtins])
    return name, _limit_size(resolve_name(builtins[name]))


def build_keys(
    factory: Factory, arguments: str, options: Mapping[str, object], is_builtin: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Call `factory` with `arguments` and `options`. Return its graph, and the general keys.

    `arguments` is what follows the name in `--topo`. If `is_builtin`, unknown keywords are errors.
    """
    _, positional, keywords = splitArgs(arguments)
    parameters = {normalize_key(name): name for name in _list_parameters(factory)}
    factory_keywords, general_keys = {}, {}
    for key, value in (keywords | dict(options)).items():
        if normalize_key(key) in parameters:
            factory_keywords[parameters[normalize_key(key)]] = value
        elif normalize_key(key) in GENERAL_KEYS:
            general_keys[normalize_key(key)] = value
        elif is_builtin:
            raise create_choice_error("key", key, [*parameters, *GENERAL_KEYS])
        else:
            factory_keywords[key] = value
    with _run_user_code():
        topo = factory(*positional, **factory_keywords)
    return convert_topo(topo), general_keys


def convert_topo(topo: object) -> dict[str, Any]:
    """Return `topo` as the keys of an explicit graph. Raise `InputError` for unsupported options."""
    if not isinstance(topo, Topo):
        raise InputError(f"expected an instance of mininet.topo.Topo, got {format_value(topo)}")
    hosts = {}
    for number, name in enumerate(topo.hosts(), 1):
        with add_error_context(f"host {name}"):
            hosts[name] = {"ip": str(BASE_ADDRESS + number)} | topo.nodeInfo(name)
            _check_options(hosts[name], _HOST_OPTIONS)
    links, interfaces = [], {}
    for a, b, options in topo.links(sort=True, withInfo=True):
        with add_error_context(f"link {a} to {b}"):
            links.append(_convert_link(topo, options))
        for end, interface in zip(links[-1]["ends"], links[-1]["interfaces"], strict=True):
            interfaces[end] = interface
    metal = []
    for name, options in hosts.items():
        with add_error_context(f"host {name}"):
            if not topo.ports.get(name):
                raise InputError("it has no link")
            first_interface = interfaces[f"{name}:{min(topo.ports[name]) + 1}"]
            metal.append({"name": name, "ip": _configure_host(options, first_interface)})
    graph = {"switches": _convert_switches(topo), "metal": metal, "links": links}
    return {"name": type(topo).__name__, **DEFAULT_KEYS, **graph}


def _configure_host(options: Mapping[str, Any], first_interface: dict[str, str]) -> str:
    """Return a host's address. As in Mininet, its `options` override those of `first_interface`."""
    if options.get("mac"):
        first_interface["mac"] = options["mac"]
    interface_ip = first_interface.pop("ip", None)
    if not (ip := options["ip"] or interface_ip):
        raise InputError(f"ip=None is not supported: every host has an address; {_SCRIPT_HINT}")
    return _add_prefix_length(ip)


def _convert_switches(topo: Topo) -> list[dict[str, Any]]:
    """Without `dpid`, a switch's ID is the first number in its name, unless an earlier one has it."""
    switches: dict[str, dict[str, Any]] = {name: {"name": name} for name in topo.switches()}
    for name, switch in switches.items():
        with add_error_context(f"switch {name}"):
            _check_options(topo.nodeInfo(name), _SWITCH_OPTIONS)
            if dpid := topo.nodeInfo(name).get("dpid"):
                digits = dpid.replace(":", "") if isinstance(dpid, str) else ""
                if not re.fullmatch(r"[0-9a-fA-F]{1,16}", digits):
                    raise InputError(f"dpid={dpid!r}: expected a string of 1 to 16 hex digits")
                switch["datapath_id"] = int(digits, 16)
    used_ids = {0, *(switch.get("datapath_id") for switch in switches.values())}
    for name in topo.switches(sort=False):
        switch, number = switches[name], re.search(r"[0-9]+", name)
        if "datapath_id" not in switch and number and int(number[0]) not in used_ids:
            switch["datapath_id"] = int(number[0])
            used_ids.add(int(number[0]))
    return list(switches.values())


def _convert_link(topo: Topo, options: Mapping[str, Any]) -> dict[str, Any]:
    _check_options(options, _LINK_OPTIONS)
    link: dict[str, Any] = {"ends": [], "interfaces": []}
    for side in "12":
        node, port = options[f"node{side}"], options[f"port{side}"]
        if node not in topo.g.node:
            raise create_choice_error("node", node, topo.nodes())
        first_port = 1 if topo.isSwitch(node) else 0
        if not isinstance(port, int) or port < first_port:
            raise InputError(f"port{side}={port!r}: the ports of {node} count from {first_port}")
        link["ends"].append(f"{node}:{port + 1 - first_port}")
        parameters = options.get(f"params{side}") or {}
        with add_error_context(f"params{side}"):
            _check_options(parameters, _HOST_OPTIONS)
        interface = {"name": options.get(f"intfName{side}") or f"{node}-eth{port}"}
        if mac := parameters.get("mac") or options.get(f"addr{side}"):
            interface["mac"] = mac
        if parameters.get("ip"):
            interface["ip"] = _add_prefix_length(parameters["ip"])
        link["interfaces"].append(interface)
    if not (topo.isSwitch(options["node1"]) or topo.isSwitch(options["node2"])):
        raise InputError(f"a link between two hosts is not supported: add a switch; {_SCRIPT_HINT}")
    return link | _convert_shaping(options)


def _convert_shaping(options: Mapping[str, Any]) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    if (bandwidth := options.get("bw")) is not None:
        if not isinstance(bandwidth, int | float) or not bandwidth > 0:
            raise InputError(f"bw={bandwidth!r}: expected a positive number of Mbit/s")
        keys["rate"] = f"{bandwidth}Mbit"
    if (delay := options.get("delay")) is not None:
        # As for `tc`, a plain number is microseconds, and `ms` may be written `msec`.
        text = re.sub(r"secs?$", "s", re.sub(r"(?<=[0-9.])$", "us", str(delay)))
        with add_error_context("delay"):
            keys["delay"] = Duration.parse(text).format_exact()
    if loss := options.get("loss"):
        if not isinstance(loss, int | float) or not 0 <= loss <= 100 * MAX_LOSS:
            raise InputError(f"loss={loss!r}: expected a percentage from 0 to {100 * MAX_LOSS:g}")
        keys["loss"] = loss / 100
    return keys


def _check_options(options: Mapping[str, Any], supported: tuple[str, ...]) -> None:
    for key, value in options.items():
        if key == "cls" and isinstance(value, type):
            value = f"{value.__module__}.{value.__name__}"
            if value in _STOCK_CLASSES:
                continue
        if value is not None and key not in (*supported, *_IMPLICIT_OPTIONS):
            raise InputError(
                f"{key}={format_value(value)} is not supported in a Topo"
                f" (supported: {', '.join(supported)}); {_SCRIPT_HINT}"
            )


def _add_prefix_length(ip: object) -> str:
    return str(ip) if "/" in str(ip) else f"{ip}/{DEFAULT_PREFIX_LENGTH}"


def _list_parameters(factory: Factory) -> list[str]:
    """Return the named parameters of `factory`, and of its `build` method if it has one."""
    with _run_user_code():
        functions = [factory, getattr(factory, "build", factory)]
        return [
            name
            for function in functions
            for name, parameter in inspect.signature(function).parameters.items()
            if name != "self"
            and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        ]


def _limit_size(topo_class: Any) -> Factory:
    """Return a subclass of `topo_class` that stops at the node limit: `tree,30` would never end."""

    def add_node(topo: Topo, name: str, **options: object) -> object:
        check_size(len(topo.g.node) + 1, 0)
        return topo_class.addNode(topo, name, **options)

    return type(topo_class.__name__, (topo_class,), {"addNode": add_node})


@contextmanager
def _run_user_code() -> Iterator[None]:
    """Send the block's output to stderr, and raise its exceptions as `InputError`."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        lines = [
            f"line {line_number}: "
            for frame, line_number in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__") == _CUSTOM_MODULE_NAME
        ]
        raise InputError(f"{''.join(lines[-1:])}{type(error).__name__}: {error}") from None
