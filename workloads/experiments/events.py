"""Changes to the network at fixed times in every trial."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from topologies.changes import TopologyChange
from topologies.errors import add_error_context
from topologies.model import Topology
from topologies.parsing.spec import convert, normalize_key
from topologies.units import Duration
from workloads.lab import Lab, sleep_until
from workloads.workload import Outcome, Plan, Trial

NO_EVENTS = "none"


class Event(TopologyChange, frozen=True, kw_only=True):
    at: Duration
    """From the start of the trial. An event after the trial's end does not happen."""


def parse_events(data: object) -> list[Event]:
    """Return the events in `data`, in order of time. It is a list, one event, or null or `none`."""
    if data is None or (isinstance(data, str) and normalize_key(data) == NO_EVENTS):
        return []
    with add_error_context("events"):
        return sorted(convert(data, list[Event]), key=lambda event: event.at)


def describe_events(events: Sequence[Event]) -> str:
    """Return the label of `events` in a sweep, such as `spine1 down at 50ms`."""
    labels = (
        f"{event.describe()} at {event.at.format_exact() if event.at else '0s'}" for event in events
    )
    return " and ".join(labels) or NO_EVENTS


def get_last_event_time(events: Sequence[Event]) -> float:
    """Return the time of the last of `events`, which are in order of time, or 0 if there is none."""
    return events[-1].at if events else 0.0


def check_events(topology: Topology, events: Sequence[Event]) -> None:
    """Raise `InputError` if one of `events`, applied in order, does not fit `topology`."""
    for event in events:
        with add_error_context(f"the event at {event.at}"):
            topology = event.apply_to(topology)


def add_events(plan: Plan, events: Sequence[Event], is_swept: bool) -> Plan:
    """Return `plan` with `events`, which are in order of time, in each of its trials.

    If `is_swept`, other plans of the same part have other events.
    """
    plan = plan.add_background_tasks(partial(apply_events, events))
    times = ", ".join(str(event.at) for event in events)
    scope = "in the cases that name them" if is_swept else f"in every trial, at {times}"
    note = (
        f"Events were scheduled to change the network {scope}. Ideal figures are for the initial"
        " network."
    )
    trials = [
        replace(trial, run=partial(_count_missed_events, trial, events), has_faults=True)
        for trial in plan.trials
    ]
    flow_bps = max(plan.demand.flow_bps, *(event.rate or 0 for event in events))
    demand = replace(plan.demand, flow_bps=flow_bps)
    return replace(plan, trials=trials, demand=demand, notes=[*plan.notes, note])


async def apply_events(events: Sequence[Event], lab: Lab) -> None:
    """Change the topology of `lab` by each of `events`, at its time."""
    for event in events:
        await sleep_until(lab, event.at)
        lab.change(event.apply_to(lab.topology))


async def _count_missed_events(trial: Trial, events: Sequence[Event], lab: Lab) -> Outcome:
    outcome = await trial.run(lab)
    missed_count = sum(event.at > lab.now for event in events)
    return replace(outcome, metrics={**outcome.metrics, "missed_events": missed_count})
