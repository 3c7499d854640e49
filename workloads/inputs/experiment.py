"""List the inputs of a planned experiment, for its manifest."""

from collections.abc import Iterable, Iterator
from typing import Any

from topologies.calibration.citations import USER_ASSUMPTION, Basis, Input
from topologies.calibration.provenance import list_topology_inputs
from topologies.parsing.spec import normalize_keys
from workloads.experiments.events import describe_events, parse_events
from workloads.experiments.matrix import Matrix
from workloads.experiments.spec import PartSpec
from workloads.hadoop.deployment import Config
from workloads.inputs.settings import format_setting, list_setting_inputs, resolve_settings
from workloads.registry import get_workload_class
lazy from workloads.inputs.hadoop import list_hadoop_inputs

TOPOLOGY_SCOPE = "Topology"


def build_input_entries(matrix: Matrix) -> list[dict[str, Any]]:
    """Return an entry for each input of `matrix` and each basis, with all its values."""
    # A workload may run on a variant of its topology, such as one with another loopback rate.
    topologies = {
        id(group.topology): group.topology
        for group in matrix.groups
        if group.plan.demand.needs_network
    }
    inputs = (item for topology in topologies.values() for item in list_topology_inputs(topology))
    entries = _merge_values(TOPOLOGY_SCOPE, inputs)
    for part in matrix.experiment.parts:
        entries += _merge_values(part.name, _list_part_inputs(matrix, part))
    return entries


def _list_part_inputs(matrix: Matrix, part: PartSpec) -> Iterator[Input]:
    workload_class = get_workload_class(part.workload)
    settings = resolve_settings(workload_class, part, matrix.directory)
    if issubclass(workload_class, Config):
        yield from list_hadoop_inputs(settings)
    else:
        yield from list_setting_inputs(settings)
    background = normalize_keys(part.background or matrix.experiment.background or {})
    values_by_key = {f"background.{key}": [value] for key, value in background.items()}
    values_by_key["events"] = [matrix.experiment.events]
    values_by_key |= {key: [value] for key, value in normalize_keys(part.settings).items()}
    for key, values in (values_by_key | normalize_keys(part.matrix)).items():
        if key.startswith("background."):
            yield from (Input(key, format_setting(value), USER_ASSUMPTION) for value in values)
        elif key == "events":
            for events in filter(None, map(parse_events, values)):
                yield Input(key, describe_events(events), USER_ASSUMPTION)


def _merge_values(scope: str, inputs: Iterable[Input]) -> list[dict[str, Any]]:
    values_by_key: dict[tuple[str, Basis], dict[str, None]] = {}
    for item in inputs:
        values_by_key.setdefault((item.name, item.basis), {})[item.value] = None
    return [
        {"scope": scope, "name": name, "values": list(values), **basis._asdict()}
        for (name, basis), values in values_by_key.items()
    ]
