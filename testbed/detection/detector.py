"""The steps that all detection methods share: gather, survey and join."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from testbed.detection.plugin import Plugin, PluginResult
from topologies.errors import InputError
from topologies.locations import WorkerLocation
from workloads.detecting import DetectionResult
from workloads.lab import CommandResult

MAX_SURVEY_WORKERS = 4
SURVEY_TIMEOUT_S = 300
MAX_ERROR_LENGTH = 200


@dataclass
class ProbeResults:
    """The outcome of running the probe. Each dictionary is keyed by worker name."""

    answers: dict[str, str] = field(default_factory=dict)
    addresses: dict[str, str] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    retry_count: int = 0


@dataclass
class Detector:
    """Applies a plug-in through the functions of a detection method."""

    plugin: Plugin
    method_name: str
    gather_answers: Callable[[list[str], str], ProbeResults]
    """Takes the workers and the probe command."""
    run_command: Callable[[str, str, float], CommandResult]
    """Takes a node, a shell command and a timeout in seconds."""
    saved_survey: str | None = None
    hypervisors: Iterable[str] = ()
    """Further nodes that may run the survey."""

    def locate_workers(self, workers: list[str]) -> DetectionResult:
        """Probe `workers`, survey the fabric, and time both steps."""
        start_time, start_cpu_time = time.monotonic(), time.process_time()
        probes = self.gather_answers(workers, self.plugin.probe)
        gather_end_time, gather_cpu_s = time.monotonic(), time.process_time() - start_cpu_time

        answers = {worker: probes.answers[worker] for worker in workers if worker in probes.answers}
        plugin_result = self._survey_and_locate(answers) if answers else {}
        locations, failures = [], {}
        for worker in workers:
            entry = plugin_result.get(worker) or probes.failures.get(
                worker, "the plug-in returned no location"
            )
            if isinstance(entry, str):
                failures[worker] = entry
            else:
                locations.append(WorkerLocation(worker, probes.addresses[worker], *entry))
        return DetectionResult(
            locations,
            failures,
            self.method_name,
            gather_s=gather_end_time - start_time,
            gather_cpu_s=gather_cpu_s,
            survey_s=time.monotonic() - gather_end_time,
            retries=probes.retry_count,
        )

    def _survey_and_locate(self, answers: dict[str, str]) -> PluginResult:
        """Survey from successive nodes until more than half of `answers` are located.

        A node in a small partition of the fabric locates few workers.
        """
        if self.saved_survey is not None:
            return self.plugin.locate(self.saved_survey, answers)
        best_result: PluginResult | None = None
        errors = []
        for node in self._select_survey_nodes(answers):
            process = self.run_command(node, self.plugin.survey, SURVEY_TIMEOUT_S)
            if process.status:
                errors.append(f"{node}: {describe_failure(process)}")
                continue
            try:
                result = self.plugin.locate(process.stdout, answers)
            except InputError as error:
                errors.append(f"{node}: {error}")
                continue
            if not best_result or _count_located(result) > _count_located(best_result):
                best_result = result
            if _count_located(best_result) > len(answers) / 2:
                break
        if best_result is None:
            reason = (
                f"no node could survey the fabric ({errors[0]}). Save a dump on a physical host,"
                " as root, and pass it with --dump FILE"
            )
            return dict.fromkeys(answers, reason)
        return best_result

    def _select_survey_nodes(self, answers: dict[str, str]) -> list[str]:
        """Return some workers that the plug-in prefers, one more worker, and the hypervisors."""
        preferred = [worker for worker, answer in answers.items() if self.plugin.may_survey(answer)]
        others = [worker for worker in answers if worker not in preferred[:MAX_SURVEY_WORKERS]]
        return [*sample_evenly(preferred, MAX_SURVEY_WORKERS), *others[:1], *self.hypervisors]


def describe_failure(process: CommandResult) -> str:
    """Return the printable part of the last error line of `process`, or else its exit status."""
    last_error_line = process.stderr.strip().rpartition("\n")[2][:MAX_ERROR_LENGTH]
    return "".join(filter(str.isprintable, last_error_line)) or f"exit status {process.status}"


def sample_evenly(names: list[str], max_count: int) -> list[str]:
    """Return up to `max_count` evenly spaced `names`, including the first and the last.

    Nodes that are far apart in the list are unlikely to share a failure domain.
    """
    if not names:
        return []
    indexes = (step * (len(names) - 1) // (max_count - 1) for step in range(max_count))
    return list(dict.fromkeys(names[index] for index in indexes))


def _count_located(result: PluginResult) -> int:
    return sum(not isinstance(entry, str) for entry in result.values())
