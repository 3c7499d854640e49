"""Build and check `manifest.json`, the record of a run's inputs and environment."""

import hashlib
import json
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from analysis.differences import list_differences
from analysis.results import TOPOLOGY_COLUMN_PREFIX, parse_topologies
from analysis.storage.store import read_manifest
from testbed.backends.emulation.setups import resolve_group_setup
from testbed.backends.emulation.validation import LIMITS
from topologies.calibration.citations import Provenance
from topologies.errors import InputError, add_error_context
from topologies.model import Topology
from topologies.parsing.spec import convert, to_builtins
from workloads.experiments.matrix import Matrix
from workloads.experiments.spec import Experiment
from workloads.inputs.experiment import build_input_entries
from workloads.traces.job_files import list_job_files

VERSIONED_PACKAGES = ("testbed", "mininet", "numpy", "pandas")
DEFINING_KEYS = ("experiment", "parts", "topology", "other_topologies", "files", "planned_trials")
"""Two runs that agree in these have the same trials."""


def build_manifest(matrix: Matrix) -> dict[str, Any]:
    """Return the manifest for a new run of `matrix`."""
    experiment = matrix.experiment
    emulated_groups = [group for group in matrix.groups if group.backend == "emulation"]
    scales = [resolve_group_setup(group).scale for group in emulated_groups]
    topologies = matrix.topologies
    return {
        "title": experiment.title,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "experiment": to_builtins(experiment),
        "folder": str(matrix.directory),
        "files": {
            str(file): _hash_file(file)
            for path in sorted(matrix.files)
            for file in list_job_files(path)
        },
        "inputs": build_input_entries(matrix),
        "parts": matrix.parts,
        "planned_trials": sum(len(group.plan.trials) for group in matrix.groups),
        "seeds": sorted({group.columns["seed"] for group in matrix.groups}, key=str),
        "scale": {
            "automatic": experiment.scale is None,
            "rates": sorted({scale.rate for scale in scales}),
            "bytes": sorted({scale.bytes for scale in scales}),
        },
        "limits": LIMITS,
        "versions": {package: version(package) for package in VERSIONED_PACKAGES},
        "machines": [],  # each is added when it returns its first group
        "topology": _encode_topology(matrix.topology),
        "other_topologies": [
            _encode_topology(other) for other in topologies.values() if other is not matrix.topology
        ],
        "topology_sources": {source: topology.name for source, topology in topologies.items()},
        "topology_provenance": {
            topology.name: to_builtins(topology.provenance) for topology in topologies.values()
        },
    }


def _encode_topology(topology: Topology) -> dict[str, Any]:
    """Return `topology` without its provenance, which is no part of an experiment's definition."""
    return {key: value for key, value in to_builtins(topology).items() if key != "provenance"}


def load_stored_experiment(path: Path) -> tuple[Experiment, Path, dict[str, Topology]]:
    """Return the experiment, its directory and its topologies from the manifest at `path`."""
    manifest = read_manifest(path)
    with add_error_context(path):
        for file, digest in manifest["files"].items():
            if _hash_file(Path(file)) != digest:
                raise InputError(f"the input {file} has changed or is missing")
        by_name = parse_topologies(manifest)
        for name, data in manifest.get("topology_provenance", {}).items():
            if name in by_name:
                by_name[name] = replace(by_name[name], provenance=msgspec.convert(data, Provenance))
        try:
            topologies = {key: by_name[name] for key, name in manifest["topology_sources"].items()}
        except KeyError as name:
            raise InputError(f"the manifest is damaged: it has no topology {name}") from None
        return convert(manifest["experiment"], Experiment), Path(manifest["folder"]), topologies


def check_same_experiment(stored: dict[str, Any], requested: dict[str, Any]) -> None:
    """Raise `InputError` unless the manifests `stored` and `requested` define the same trials."""
    if differences := list_differences(_get_definition(stored), _get_definition(requested)):
        raise InputError(
            f"cannot resume, because the experiment has changed: {'; '.join(differences[:3])}"
        )


def _get_definition(manifest: dict[str, Any]) -> Any:
    """Return the defining keys as JSON data, with the defaults of keys that were added later."""
    definition = {key: manifest[key] for key in DEFINING_KEYS}
    topologies = [_encode_topology(topology) for topology in parse_topologies(manifest).values()]
    definition |= {
        "experiment": to_builtins(convert(manifest["experiment"], Experiment)),
        "parts": [_get_part_definition(part) for part in manifest["parts"]],
        "topology": topologies[0],
        "other_topologies": topologies[1:],
    }
    return json.loads(json.dumps(definition))


def _get_part_definition(part: dict[str, Any]) -> dict[str, Any]:
    """Return `part` without what differs between releases: its notes and its topology's columns."""
    columns = [name for name in part["columns"] if not name.startswith(TOPOLOGY_COLUMN_PREFIX)]
    return part | {"notes": [], "swept": [], "columns": columns}


def _hash_file(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
