"""Execute a planned experiment group by group, and store each result as it arrives."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from analysis import Results
from analysis.storage import store
from analysis.storage.table_files import TableSet
from testbed.runner.groups import GroupResult
from testbed.runner.manifest import build_manifest, check_same_experiment
from testbed.runner.output_directory import check_unused, create_output_directory, lock_directory
from testbed.runner.parallel import run_in_parallel
from testbed.runner.planning import plan_experiment, shuffle_groups
from testbed.runner.progress import Progress
from testbed.runner.reporting import write_report
from workloads.experiments.matrix import Group, Matrix
from workloads.experiments.overrides import apply_overrides
from workloads.experiments.spec import DEFAULT_EXPERIMENT

logger = logging.getLogger(__name__)

STORE_INTERVAL_S = 5
"""Storing and merging a short group can take longer than running it, so groups form batches."""

type GroupExecutor = Callable[[list[Group]], AbstractContextManager[Iterator[GroupResult]]]
"""Entering it checks that the groups can run. The iterator gives each as it finishes."""


def run(
    experiment: str | Path | dict[str, Any] = DEFAULT_EXPERIMENT,
    out: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    jobs: int | None = None,
) -> Results:
    """Run `experiment`, a preset, a file or a dict, and write its results and report to `out`.

    `settings` are those of `--set`. With `resume`, finish the run that is in `out`. At most `jobs`
    groups run at once.
    """
    matrix = plan_experiment(experiment, lambda spec: apply_overrides(spec, settings or {}))
    executor = partial(run_in_parallel, max_jobs=jobs)
    output_directory, results = execute_matrix(matrix, Path(out) if out else None, resume, executor)
    write_report(output_directory, results)
    return results


def execute_matrix(
    matrix: Matrix, out: Path | None, resume: bool, executor: GroupExecutor
) -> tuple[Path, Results]:
    """Run `matrix` through `executor`, and return the output directory and the results.

    That directory is `out`, or a new one. With `resume`, groups that are stored there are skipped.
    The finished groups are kept, however the run ends.
    """
    manifest, finished_groups = build_manifest(matrix), set[int]()
    trial_counts = {group.number: len(group.plan.trials) for group in matrix.groups}
    is_resumed = bool(resume and out and (out / store.MANIFEST_FILE).exists())
    if out and is_resumed:
        check_same_experiment(store.read_manifest(out / store.MANIFEST_FILE), manifest)
        stored = store.load_for_resume(out, trial_counts)
        manifest, finished_groups = stored.manifest, set(stored.trials["group"])
    elif out:
        check_unused(out)
    groups = [group for group in shuffle_groups(matrix) if group.number not in finished_groups]
    topologies = matrix.topologies.values()
    for note in dict.fromkeys(note for topology in topologies for note in topology.notes):
        logger.warning(note)
    finished_count = sum(trial_counts[number] for number in finished_groups)
    with executor(groups) as results:
        directory = out or create_output_directory(matrix.name)
        with lock_directory(directory):
            if is_resumed:
                store.replace_pending(directory, store.load_for_resume(directory, trial_counts))
            else:
                check_unused(directory)
                store.write_manifest(directory, manifest)
            _store_results(directory, manifest, results, finished_count)
            return directory, store.merge_pending_groups(directory)


def _store_results(
    directory: Path, manifest: dict[str, Any], results: Iterator[GroupResult], finished_count: int
) -> None:
    batch: list[TableSet] = []
    due_s = time.monotonic()
    try:
        with Progress(manifest["planned_trials"], finished_count) as progress:
            for result in results:
                if result.machine not in manifest["machines"]:
                    manifest["machines"].append(result.machine)
                    store.write_manifest(directory, manifest)
                batch.append(TableSet(result.trials, result.tables))
                if time.monotonic() >= due_s:
                    progress.advance(*_store_batch(directory, batch))
                    due_s = time.monotonic() + STORE_INTERVAL_S
            if batch:
                progress.advance(*_store_batch(directory, batch))
    except BaseException:
        logger.warning(
            "The finished groups are kept. To continue: testbed run --out %s --resume", directory
        )
        with suppress(OSError):
            if batch:
                _store_batch(directory, batch)
        with suppress(OSError):
            store.merge_pending_groups(directory)
        raise


def _store_batch(directory: Path, batch: list[TableSet]) -> tuple[int, str]:
    """Move the groups in `batch` to `directory`. Return their trial count, and the last's part."""
    groups = batch.copy()
    batch.clear()
    store.add_groups(directory, groups)
    return sum(len(trials) for trials, _ in groups), groups[-1].trials["part"].iloc[0]
