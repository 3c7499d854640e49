"""Simulate the transfers of an emulated trial, and compare the two."""

import asyncio
from contextlib import suppress
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from testbed.backends.emulation.lab import LiveLab, TopologyChangeRecord, TransferRequest
from testbed.backends.emulation.recording import Recording
from topologies.units import Duration, Size
from workloads.experiments.events import apply_events, get_last_event_time
from workloads.lab import BACKGROUND, Transfer, TransferError, TrialError, sleep_until
from workloads.memory import MemoryLab
from workloads.workload import Trial

PERTURBATIONS = (0.02, 0.05)
"""Relative increases of all sizes. The last is the limit of `model_error`."""


class Disagreement(NamedTuple):
    error: float
    worst_transfer: str
    """A phrase with its emulated and its simulated result."""


def find_unmodelled_feature(recording: Recording) -> str:
    """Return what keeps the simulator from knowing the paths or bytes of `recording`, or ''."""
    lab, setup = recording.lab, recording.setup
    if lab.ran_commands:
        return "outside programs"
    if setup.app or setup.controller:
        return "an OpenFlow app"
    if any(link.loss for topology in recording.topologies for link in topology.links):
        return "lossy links"
    paths = (record.route.data_ports for record in lab.engines.records)
    if any(path.required != path.possible for path in paths):
        return "paths that ECMP selects"
    return ""


def compare_with_simulation(
    recording: Recording, min_transfer_bytes: float, in_sum: bool
) -> Disagreement:
    """Return the worst relative error of a transfer in `recording`, or with `in_sum` their mean.

    That is the error of its time or, if it was cancelled, of its bytes. A transfer below
    `min_transfer_bytes` is not timed, so it may be off by as many bytes as one of that size.

    Near saturation, queueing multiplies any error. So a mean above the limit is converted to the
    increase of all sizes that has the same effect in the simulation, if that is smaller.
    """

    def compute_errors(actual: list[Transfer], expected: list[Transfer]) -> list[float]:
        pairs = zip(actual, expected, strict=True)
        return [_compute_error(*pair, min_transfer_bytes) for pair in pairs]

    emulated = [request.result for request in recording.lab.requests if request.result]
    try:
        simulated = _simulate(recording, 1)
    except TrialError as error:
        return Disagreement(1.0, str(error))
    errors = np.array(compute_errors(emulated, simulated))
    worst_index = np.abs(errors).argmax()
    description = _describe(emulated[worst_index], simulated[worst_index])
    if not in_sum:
        return Disagreement(abs(float(errors[worst_index])), description)
    weights = [1 if t.purpose == BACKGROUND else t.bytes + 1 for t in emulated]
    mean_error = float(np.average(errors, weights=weights))
    if abs(mean_error) <= PERTURBATIONS[-1]:
        return Disagreement(abs(mean_error), description)
    increase = effect = 0.0
    for next_increase in PERTURBATIONS:
        perturbed_errors = compute_errors(_simulate(recording, 1 + next_increase), simulated)
        next_effect = float(np.average(perturbed_errors, weights=weights))
        amplification = max(1, (next_effect - effect) / (next_increase - increase))
        equivalent = increase + (abs(mean_error) - effect) / amplification
        if mean_error < 0 or equivalent <= next_increase:
            break
        increase, effect = next_increase, max(next_effect, effect + next_increase - increase)
    return Disagreement(equivalent, description)


def compare_end_times(recording: Recording, trial: Trial) -> Disagreement:
    """Return the relative error of the last transfer's end in `recording`, by simulating `trial`.

    Unlike the errors of single transfers, that includes the delays that add up along a chain.
    """
    model = _create_model(recording)
    with suppress(Exception):  # the emulated trial reports a workload's failure
        model.run(trial.run)
    emulated_s, simulated_s = (
        max((t.end_s for t in lab.transfers if t.purpose != BACKGROUND), default=0)
        for lab in (recording.lab, model)
    )
    description = (
        f"the last transfer ended at {Duration(emulated_s)}, and in the simulation at"
        f" {Duration(simulated_s)}"
    )
    return Disagreement(abs(emulated_s / simulated_s - 1) if simulated_s else 1.0, description)


def _create_model(recording: Recording) -> MemoryLab:
    options = recording.lab.options
    last_event_s = get_last_event_time(options.events)
    return MemoryLab(recording.setup.topology, options.seed, "max-min", last_event_s)


def _simulate(recording: Recording, size_factor: float) -> list[Transfer]:
    """Return the simulated result of each request in `recording`, at `size_factor` times its size."""
    model = _create_model(recording)
    return model.run(lambda _: _replay(recording.lab, model, size_factor))


async def _replay(lab: LiveLab, model: MemoryLab, size_factor: float) -> list[Transfer]:
    """Repeat the actions of `lab` on `model`, each when it was due.

    A transfer that waited for others must not overlap them, or errors would add up along a chain.
    So those that the emulation had ended are stopped then, and their times are extrapolated.
    """
    futures: dict[TransferRequest, asyncio.Future[Transfer]] = {}
    results: dict[TransferRequest, Transfer] = {}
    ended_requests: list[TransferRequest] = []

    def start_request(request: TransferRequest) -> asyncio.Future[Transfer]:
        if request.load_bps:
            return model.start_load(request.src, request.dst, request.load_bps)
        size = request.size * size_factor
        return model.transfer(
            request.src, request.dst, size, request.purpose, request.spread, request.adapters
        )

    timeline = [(action.due_s, action) for action in lab.actions]
    timeline += [(request.result.end_s, request) for request in lab.requests if request.result]
    for time_s, action in sorted(timeline, key=itemgetter(0)):
        await sleep_until(model, time_s)
        if isinstance(action, TopologyChangeRecord):
            model.change(action.topology)
            ended_requests.clear()  # their rates may change, which rules out an extrapolation
        elif action not in futures:
            while action.follows_transfer and ended_requests:
                if futures[request := ended_requests.pop()].cancel():
                    results[request] = _extrapolate(model.transfers[-1], request.size * size_factor)
            futures[action] = start_request(action)
        elif action.result and not action.result.error:
            ended_requests.append(action)
        elif futures[action].cancel():
            results[action] = model.transfers[-1]
    # A transfer may have ended just before an event that should have reached it.
    missed_events = [e for e in lab.options.events if e.at > lab.clock.due_s and not e.loss]
    events_task = asyncio.create_task(apply_events(missed_events, model))
    for request, future in futures.items():
        try:
            results[request] = results.get(request) or await future
        except TransferError as error:
            results[request] = error.transfer
    events_task.cancel()
    return [results[request] for request in lab.requests]


def _extrapolate(transfer: Transfer, size: float) -> Transfer:
    """Return the stopped `transfer` as if it had sent all of `size` at its mean rate."""
    seconds = transfer.seconds * size / max(transfer.bytes, 1)
    return transfer._replace(bytes=round(size), end_s=transfer.start_s + seconds, error="")


def _compute_error(emulated: Transfer, simulated: Transfer, min_transfer_bytes: float) -> float:
    """Return the relative error of `emulated`, which is positive if it was too slow."""
    timed_bytes = max(simulated.bytes, min_transfer_bytes)
    if emulated.error:
        return (simulated.bytes - emulated.bytes) / timed_bytes
    if simulated.error:
        return 1.0
    if not simulated.seconds:
        return 0.0
    return (emulated.end_s - simulated.end_s) / simulated.seconds * simulated.bytes / timed_bytes


def _describe(emulated: Transfer, simulated: Transfer) -> str:
    def describe_result(transfer: Transfer) -> str:
        if emulated.error or simulated.error:
            return f"carried {Size(transfer.bytes)}"
        return f"took {Duration(transfer.end_s - simulated.start_s)}"

    return (
        f"the {emulated.purpose} transfer from {emulated.src} to {emulated.dst} at"
        f" {Duration(simulated.start_s)} {describe_result(emulated)}, and in the simulation it"
        f" {describe_result(simulated)}"
    )
