"""Turn an experiment and its overrides into the groups to run."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

from analysis.storage.store import MANIFEST_FILE
from testbed.runner.manifest import load_stored_experiment
from workloads.experiments.matrix import Group, Matrix
from workloads.experiments.spec import Experiment, read_experiment


def plan_experiment(
    source: str | Path | dict[str, Any], apply_overrides: Callable[[Experiment], Experiment]
) -> Matrix:
    """Plan `source` (a preset, a file, a manifest or a dict) after `apply_overrides`."""
    if not isinstance(source, dict) and Path(source).name == MANIFEST_FILE:
        experiment, directory, topologies = load_stored_experiment(Path(source))
        return Matrix(apply_overrides(experiment), directory, topologies)
    experiment, directory = read_experiment(source)
    return Matrix(apply_overrides(experiment), directory)


def shuffle_groups(matrix: Matrix) -> list[Group]:
    """Return the groups of `matrix` in seeded random order, so that drift biases no setting."""
    return random.Random(matrix.experiment.seed).sample(matrix.groups, len(matrix.groups))
