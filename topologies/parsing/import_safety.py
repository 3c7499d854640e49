"""Decide, without running any code, whether a module named in stored results may be imported."""

import ast
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from topologies.errors import InputError

MAX_RESOLUTION_DEPTH = 16


def find_results_directory(path: Path) -> Path | None:
    """Return the results directory that is or contains `path` or its link target, if any."""
    for absolute_path in (path.absolute(), path.resolve()):
        for directory in (absolute_path, *absolute_path.parents):
            manifest = directory / "manifest.json"
            if manifest.is_file() and _is_run_manifest(manifest):
                return directory
    return None


def _is_run_manifest(path: Path) -> bool:
    """Check the keys in `path`, because other tools use the same file name."""
    try:
        return {"format_version", "planned_trials"} <= set(json.loads(path.read_bytes()))
    except OSError, ValueError, TypeError:
        return False


@contextmanager
def exclude_results_from_sys_path() -> Iterator[None]:
    """Remove results directories from `sys.path`, which the optional imports of libraries search."""
    original_path = sys.path
    sys.path = [entry for entry in original_path if not find_results_directory(Path(entry))]
    try:
        yield
    finally:
        sys.path = original_path


def check_declares_subclass(module: str, class_name: str, base: type) -> None:
    """Raise `InputError` unless the source of `module` declares a subclass of `base` as `class_name`."""
    if not _find_module_spec(module):
        raise InputError(
            f"no module {module!r} outside results directories; run the command in the directory"
            " that holds your copy of it"
        )
    base_name = f"{base.__module__}.{base.__name__}"
    if not _derives_from(f"{module}.{class_name}", base_name, MAX_RESOLUTION_DEPTH):
        raise InputError(f"the source of {module!r} declares no such subclass of {base_name}")


def _find_module_spec(module: str) -> ModuleSpec | None:
    """Unlike `find_spec`, import no parent package. Raise `InputError` for a results directory."""
    names = module.split(".")
    if not all(names):
        return None
    top_level, *submodules = names
    specs = [find_spec(top_level)]
    for name in submodules:
        search_path = specs[-1] and specs[-1].submodule_search_locations
        specs.append(PathFinder.find_spec(name, list(search_path)) if search_path else None)
    for spec in specs:
        if spec and spec.origin and (directory := find_results_directory(Path(spec.origin))):
            raise InputError(
                f"{spec.origin} is in the results directory {directory}; review it and copy it to"
                " your working directory"
            )
    return specs[-1]


def _derives_from(qualified_name: str, base_name: str, depth: int) -> bool:
    """Follow `class` and `import` statements from `qualified_name` to `base_name`."""
    if qualified_name == base_name:
        return True
    module, _, name = qualified_name.rpartition(".")
    spec = _find_module_spec(module) if depth else None
    if not (spec and spec.origin and spec.origin.endswith(".py")):
        return False
    package = module if spec.submodule_search_locations else module.rpartition(".")[0]
    nodes = list(ast.walk(ast.parse(Path(spec.origin).read_bytes(), spec.origin)))
    imports = list(_list_imports(nodes, package))
    references = [
        ast.unparse(base)
        for node in nodes
        if isinstance(node, ast.ClassDef) and node.name == name
        for base in node.bases
    ]
    candidates = {f"{module}.{reference}" for reference in references if reference != name}
    for reference in references or [name]:
        first, dot, rest = reference.partition(".")
        candidates |= {
            target.replace("*", first) + dot + rest
            for bound_name, target in imports
            if bound_name in (first, "*")
        }
    return any(_derives_from(candidate, base_name, depth - 1) for candidate in sorted(candidates))


def _list_imports(nodes: list[ast.AST], package: str) -> Iterator[tuple[str, str]]:
    """Yield each name that an import statement binds, with its qualified target."""
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                top_level = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top_level, top_level)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield alias.asname or alias.name, f"{source}.{alias.name}"
