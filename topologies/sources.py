"""Load a TOPOLOGY argument: a preset, a YAML file, an ibnetdiscover dump, shorthand or a `Topo`.

Each may be followed by options that override its keys: `hadoop-virt,loopback=56Gbit`.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace
lazy from mininet.topo import Topo

from topologies.builders import FatTree, LeafSpine
from topologies.calibration.provenance import MeasuredValues, build_provenance
from topologies.errors import InputError, add_error_context, create_choice_error, format_value
from topologies.graph import MAX_LINKS, MAX_NODES, Fabric, Graph, check_size
from topologies.model import Topology
from topologies.parsing.files import count_items, parse_yaml, read_text
from topologies.parsing.graph_expansion import expand_graph
from topologies.parsing.host_lists import split_outside_brackets
from topologies.parsing.spec import convert, match_choice, normalize_key, normalize_keys
lazy from topologies import mininet_topo
lazy from topologies.infiniband.importing import Dump, DumpOptions
lazy from topologies.infiniband.machines import Site
lazy from topologies.infiniband.reading import is_dump, read_dump
lazy from topologies.infiniband.reading.other_formats import reject_other_formats

DEFAULT_TOPOLOGY = "default"
PRESET_DIRECTORY = Path(__file__).with_name("presets")
KINDS: dict[str, type[Fabric]] = {"fat-tree": FatTree, "leaf-spine": LeafSpine, "graph": Graph}
CALIBRATED_KEYS = ("rate", "loopback", "latency", "mtu", "measured")

MININET_TOPOS = {
    "minimal": "mininet.topo:MinimalTopo",
    "single": "mininet.topo:SingleSwitchTopo",
    "reversed": "mininet.topo:SingleSwitchReversedTopo",
    "linear": "mininet.topo:LinearTopo",
    "tree": "mininet.topolib:TreeTopo",
    "torus": "mininet.topolib:TorusTopo",
}
_CUSTOM_TOPO = r"(.+?\.py(?:,[^:=,]+\.py)*)(?::([^,]*))?(,.*)?"

type TopologySource = str | Path | dict[str, Any] | Topo


class _TopoSource(NamedTuple):
    """The parts of `FILE.py:NAME,ARGS`, or of a built-in `NAME,ARGS`."""

    files: list[str]
    name: str
    arguments: str
    """Each starts with a comma."""


def load(
    source: TopologySource = DEFAULT_TOPOLOGY,
    options: Mapping[str, object] | None = None,
    directory: Path = Path(),
) -> Topology:
    """Return the topology that `source` describes, with its keys overridden by `options`.

    `source` may also be a dict with the keys of a YAML file, or a Mininet `Topo`. A relative path
    starts at `directory`.
    """
    result = read_source(source, options, directory)
    if isinstance(result, Topology):
        return result
    with add_error_context(_split_options(str(source), directory)[0]):
        return result.build()


def read_source(
    source: TopologySource, options: Mapping[str, object] | None = None, directory: Path = Path()
) -> Topology | Dump:
    """Parse `source` with `options` and `directory` as `load` does, but leave a dump unconverted."""
    if not isinstance(source, str | os.PathLike | dict):
        source = mininet_topo.convert_topo(source)
    if isinstance(source, dict):
        with add_error_context("topology"):
            keys = _resolve_files(normalize_keys(source), directory)
            return _build_topology(keys, _resolve_files(options or {}, directory), "topology")
    if topo_source := _parse_topo_source(str(source), directory):
        return _build_topo(topo_source, options or {}, directory)
    base, inline_options = _split_options(str(source), directory)
    overrides = _resolve_files(inline_options, directory)
    overrides |= _resolve_files(options or {}, directory)
    if kind := next((kind for kind in KINDS if normalize_key(kind) == normalize_key(base)), None):
        with add_error_context(kind):
            name = ",".join([kind, *(f"{key}={value}" for key, value in inline_options.items())])
            return _build_topology({"kind": kind}, overrides, name)
    path = locate_file(
        "topology",
        base,
        directory,
        PRESET_DIRECTORY,
        other_choices=("fat-tree", "leaf-spine", *MININET_TOPOS),
    )
    with add_error_context(base):
        text = read_text(path)
        if not text.strip():
            raise InputError("the file is empty; expected an ibnetdiscover dump or YAML")
        if path.parent == PRESET_DIRECTORY:
            return _build_topology(_parse_keys(text), overrides, path.stem, is_preset=True)
        if dump := _parse_dump(text, overrides, path):
            return dump
        keys = _resolve_files(_parse_keys(text), path.parent)
        return _build_topology(keys, overrides, path.stem)


def _parse_topo_source(source: str, directory: Path) -> _TopoSource | None:
    if ".py" in source and (match := re.fullmatch(_CUSTOM_TOPO, source)):
        files, name, arguments = match.groups("")
        return _TopoSource(re.split(r"(?<=\.py),", files), name, arguments)
    name = source.partition(",")[0]
    if name in MININET_TOPOS and not (directory / name).is_file():
        return _TopoSource([], name, source.removeprefix(name))
    return None


def _build_topo(source: _TopoSource, options: Mapping[str, object], directory: Path) -> Topology:
    with add_error_context(",".join(source.files) or source.name):
        files = [directory / file for file in source.files]
        name, factory = mininet_topo.load_factory(files, source.name, MININET_TOPOS)
        keys, overrides = mininet_topo.build_keys(factory, source.arguments, options, not files)
        keys["name"] = name + source.arguments
        return _build_topology(keys, _resolve_files(overrides, directory), name)


def check_listed_size(text: str) -> None:
    """Raise `InputError` if the YAML `text` lists too many nodes or links, without parsing it."""
    node_count = sum(count_items(text, key, MAX_NODES) for key in ("switches", "hosts", "metal"))
    check_size(node_count, count_items(text, "links", MAX_LINKS), is_lower_bound=True)


def _parse_keys(text: str) -> dict[str, Any]:
    """Return the keys in `text`: a topology's YAML, or that of an experiment with an inline one."""
    check_listed_size(text)
    keys = normalize_keys(parse_yaml(text))
    return normalize_keys(keys["topology"]) if isinstance(keys.get("topology"), dict) else keys


def _resolve_files(keys: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """Make `tables` in `keys` absolute, and replace `calibration` by that file's `CALIBRATED_KEYS`.

    Both paths start at `directory`.
    """
    keys = dict(keys)
    if keys.get("tables") is not None:
        keys["tables"] = convert(keys["tables"], Path, directory)
    if "calibration" not in keys:
        return keys
    path = convert(keys.pop("calibration"), Path, directory)
    with add_error_context(f"calibration: {path}"):
        file_keys = _parse_keys(read_text(path))
        if "measured" not in file_keys:
            raise InputError("expected the output of `calibrate` for at least one benchmark log")
    return {key: file_keys[key] for key in CALIBRATED_KEYS if key in file_keys} | keys


def _parse_dump(text: str, options: dict[str, object], path: Path) -> Dump | None:
    if not is_dump(text):
        reject_other_formats(text)
        return None
    name, measured = _pop_name(options, path.stem), _pop_measured(options)
    site = Site(read_dump(text))
    return Dump(name, site, convert(options, DumpOptions), path.name, options, measured)


def locate_file(
    subject: str,
    name: str,
    directory: Path,
    preset_directory: Path,
    other_choices: tuple[str, ...] = (),
) -> Path:
    """Return the path of the preset `name` in `preset_directory`, or of that file in `directory`.

    The error for an unknown `name` calls it a `subject`, and lists the presets and `other_choices`.
    """
    presets = {path.stem: path for path in sorted(preset_directory.glob("*.yaml"))}
    for preset, path in presets.items():
        if normalize_key(preset) == normalize_key(name):
            return path
    if os.path.isfile(directory / name) or re.search(r"[./]", name):  # noqa: PTH113 (never raises)
        return directory / name
    raise create_choice_error(subject, name, [*presets, *other_choices])


def make_source_absolute(source: str) -> str:
    """Return `source` with its file paths made absolute, so that it loads from any directory."""
    source = re.sub(
        r"(?i)(,\s*(?:calibration|tables)\s*=)([^,]+)",
        lambda match: f"{match[1]}{convert(match[2].strip(), Path)}",
        source,
    )
    if topo := _parse_topo_source(source, Path()):
        files = ",".join(str(Path.cwd() / file) for file in topo.files)
        return files + source.removeprefix(",".join(topo.files))
    base, _ = _split_options(source, Path())
    is_file = os.path.isfile(base) and not (PRESET_DIRECTORY / f"{base}.yaml").exists()  # noqa: PTH113
    return str(Path.cwd() / source) if is_file else source


def _split_options(source: str, directory: Path) -> tuple[str, dict[str, object]]:
    if os.path.isfile(directory / source):  # noqa: PTH113 (never raises; the name may hold a comma)
        return source, {}
    base, *assignments = (assignment.strip() for assignment in split_outside_brackets(source))
    options: dict[str, object] = {}
    for assignment in filter(None, assignments):
        key, has_value, value = assignment.partition("=")
        if not has_value and list(options)[-1:] == ["racks"]:  # the host list continues
            options["racks"] = f"{options['racks']},{assignment}"
            continue
        if not value:
            raise InputError(f"{base}: write options as KEY=VALUE, not {format_value(assignment)}")
        if normalize_key(key) in options:
            raise InputError(f"{base}: the option {format_value(key)} is given twice")
        options[normalize_key(key)] = value.strip()
    return base, options


def _build_topology(
    keys: dict[str, Any], overrides: dict[str, Any], name: str, is_preset: bool = False
) -> Topology:
    data = keys | overrides
    if "kind" not in data and data.keys() & {"k", "spines", "leaves"}:
        raise InputError("the key `kind` is missing: add `kind: fat-tree` or `kind: leaf-spine`")
    kind = match_choice("kind", data.pop("kind", "graph"), list(KINDS))
    name, measured = _pop_name(data, name), _pop_measured(data)
    topology = expand_graph(convert(data, KINDS[kind]).graph()).build(name)
    provenance = build_provenance(topology, overrides if is_preset else data, measured)
    return replace(topology, provenance=provenance)


def _pop_measured(keys: dict[str, Any]) -> tuple[MeasuredValues, ...]:
    with add_error_context("measured"):
        return convert(keys.pop("measured", ()), tuple[MeasuredValues, ...])


def _pop_name(keys: dict[str, Any], default: str) -> str:
    with add_error_context("name"):
        return convert(keys.pop("name", default), str)
