"""Estimate the wall-clock time of a run by simulating its groups."""

import signal
import time
from contextlib import suppress
from statistics import fmean

from testbed.backends.emulation.checks.feasibility import check_feasible
from testbed.backends.emulation.setups import resolve_group_setup
from testbed.backends.simulation import SimulationBackend, create_lab
from testbed.runner.groups import run_group
from workloads.experiments.matrix import Group
from workloads.memory.warm_up import compile_simulator

TARGET_S, TIMEOUT_S = 5, 120
"""After the first, only a part without any estimate is still simulated."""
OVERHEAD_S_PER_TRIAL, OVERHEAD_S_PER_PORT = 0.03, 1e-4
"""For reading and storing an emulated trial's counters."""


class _ForecastTimeout(SystemExit):
    """asyncio does not catch `SystemExit`."""


def estimate_durations(groups: list[Group]) -> dict[int, float | None]:
    """Return the seconds of `groups` by number. One that is not simulated gets its part's mean."""
    for group in groups:
        if group.backend == "emulation":
            check_feasible(group, resolve_group_setup(group).scale)
    durations_s = {group: 0.0 for group in groups if not group.plan.demand.needs_network}
    candidates = [g for g in groups if g not in durations_s and not g.plan.demand.runs_programs]
    compile_simulator({group.backend_spec.sharing for group in candidates})
    by_part: dict[tuple[object, str], list[float]] = {}

    def raise_timeout(*_: object) -> None:
        raise _ForecastTimeout

    signal.signal(signal.SIGALRM, raise_timeout)
    with suppress(_ForecastTimeout):
        signal.alarm(TIMEOUT_S)
        start_s = time.monotonic()
        for group in candidates:
            key = group.columns["part"], group.backend
            if key not in by_part or time.monotonic() < start_s + TARGET_S:
                with suppress(Exception):  # the run itself reports a workload's failure
                    durations_s[group] = _estimate_group(group)
                    by_part.setdefault(key, []).append(durations_s[group])
        signal.alarm(0)
    for group in candidates:
        if samples_s := by_part.get((group.columns["part"], group.backend)):
            durations_s.setdefault(group, fmean(samples_s))
    return {group.number: durations_s.get(group) for group in groups}


def _estimate_group(group: Group) -> float:
    if group.backend == "simulation":
        start_s = time.monotonic()
        run_group(group, SimulationBackend())
        return time.monotonic() - start_s
    total_s = 0.0
    for trial in group.plan.trials:
        lab = create_lab(group)
        lab.run(trial.run)
        total_s += lab.active_s * resolve_group_setup(group).scale.time_dilation
        total_s += OVERHEAD_S_PER_TRIAL + OVERHEAD_S_PER_PORT * len(group.topology.ports)
    return total_s
