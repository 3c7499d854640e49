"""Run trials on a testbed, and run them again if they are invalid."""

import gc
import logging
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import ExitStack

from testbed.backends.emulation.checks.feasibility import check_feasible
from testbed.backends.emulation.lab import LabOptions
from testbed.backends.emulation.pacing import can_pace
from testbed.backends.emulation.recording import Recording, record_trial
from testbed.backends.emulation.session import SessionCache
from testbed.backends.emulation.setups import resolve_group_setup
from testbed.backends.emulation.validation import FailureCause, ValidationResult, validate_trial
from testbed.backends.protocol import (
    RestartGroupError,
    TrialRecord,
    build_transfer_table,
    compute_background_rate,
)
from testbed.control.machine import check_resources
from testbed.control.scale import MIN_LINK_BPS, Scale
from workloads.experiments.matrix import Group
from workloads.memory.warm_up import compile_simulator
from workloads.workload import Trial

logger = logging.getLogger(__name__)

MAX_RESTARTS = 3
RESTART_FACTORS = {"overload": 2, "resolution": 2, "marginal_resolution": 1.3}
"""By how much a restart divides the rates, for each cause."""
GC_THRESHOLD = 2000
"""Python's default. A higher one gives pauses that are long enough to delay transfers."""


class EmulationBackend(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._sessions = self.enter_context(SessionCache())
        self._restart_causes: dict[Hashable, list[FailureCause]] = defaultdict(list)
        """By case. Its later repeats would fail as well, so they start at the lower speed."""

    def prepare(self, groups: Sequence[Group]) -> None:
        """Check that `groups` fit this machine."""
        setups = [resolve_group_setup(group) for group in groups]
        for topology in {setup.topology.name: setup.topology for setup in setups}.values():
            check_resources(topology)
        for group, setup in zip(groups, setups, strict=True):
            check_feasible(group, setup.scale)
        compile_simulator(["max-min"])
        gc.freeze()  # or a collection would traverse all of pandas in the middle of a trial
        self.callback(gc.unfreeze)
        self.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(GC_THRESHOLD)

    def start(self, group: Group) -> None:
        """Start the testbed of `group`."""
        self._sessions.get_session(resolve_group_setup(group))

    def run_trial(self, group: Group, trial: Trial) -> TrialRecord:
        """Run `trial` of `group`. Raise `RestartGroupError` if a lower speed may make it valid."""
        recording, validation = self._run_once(group, trial)
        if validation.reasons and validation.may_be_transient:
            logger.info("a trial of group %d runs again: %s", group.number, validation.reasons[0])
            recording, validation = self._run_once(group, trial)
        lab, scale = recording.lab, recording.setup.scale
        if self._can_slow_down(group, scale, validation):
            self._restart_causes[_build_case_key(group)].append(validation.cause)
            factor = RESTART_FACTORS[validation.cause]
            raise RestartGroupError(f"at {1 / factor:.0%} of the speed: {validation.reasons[0]}")
        columns = recording.series.compute_metrics(lab.duration_s)
        columns |= compute_background_rate(lab.transfers)
        columns |= {"scale": scale.rate, "byte_scale": scale.bytes} | validation.columns
        transfers = build_transfer_table(lab.transfers)
        return TrialRecord(recording.outcome, columns, transfers, recording.series.to_table())

    def _run_once(self, group: Group, trial: Trial) -> tuple[Recording, ValidationResult]:
        setup, demand = resolve_group_setup(group), group.plan.demand
        scale = setup.scale
        for cause in self._restart_causes[_build_case_key(group)]:
            slow_down = scale.with_slowdown if cause == "overload" else scale.with_refinement
            scale = slow_down(RESTART_FACTORS[cause])
        session = self._sessions.get_session(setup.with_changes(setup.topology, scale))
        is_paced = demand.has_phases and group.fixed_scale is None and can_pace(setup)
        options = LabOptions(group.seed, group.events, demand.runs_programs, is_paced)
        recording = record_trial(session, trial, options)
        return recording, validate_trial(recording, trial, demand)

    def _can_slow_down(self, group: Group, scale: Scale, validation: ValidationResult) -> bool:
        """Return whether `group` may run at half of `scale`, and that can help `validation`."""
        min_bps = scale.to_emulated_bps(min(port.rate_bps for port in group.topology.ports))
        return (
            bool(validation.reasons)
            and validation.cause != "other"
            and group.fixed_scale is None
            and len(self._restart_causes[_build_case_key(group)]) < MAX_RESTARTS
            and min_bps / 2 >= MIN_LINK_BPS
        )


def _build_case_key(group: Group) -> Hashable:
    """Return a key that `group` shares with its other repeats only."""
    columns = {**group.columns, **group.plan.trials[0].settings}
    return tuple(item for item in columns.items() if item[0] not in ("repeat", "seed"))
