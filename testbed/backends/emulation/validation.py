"""Decide whether an emulated trial is valid.

An emulator that runs out of CPU still produces numbers. docs/method.md explains the limits.
"""

from typing import Literal, NamedTuple

import numpy as np

from testbed.backends.emulation.checks.counters import (
    compute_background_error,
    compute_counter_error,
    compute_rate_shortfall,
)
from testbed.backends.emulation.checks.model import (
    compare_end_times,
    compare_with_simulation,
    find_unmodelled_feature,
)
from testbed.backends.emulation.recording import Recording
from testbed.backends.emulation.scale import STEPS_PER_TRANSFER
from testbed.control.counters import DROPS
from workloads.lab import CANCELLED, TransferError
from workloads.workload import Demand, Trial, Value

LIMITS = {
    "cpu_busy": 0.75,
    "held_up": 0.05,
    "rate_shortfall": 0.05,
    "timing_error": 0.05,
    "counter_error": 0.01,
    "background_error": 0.05,
    "model_error": 0.05,
}
FAILURE_MESSAGES = {
    "cpu_busy": "the CPUs were {:.0%} busy",
    "held_up": "scheduling lag was {:.0%} of the running time",
    "rate_shortfall": "saturated links were {:.0%} below their rates",
    "timing_error": "the transfers were too short to time: the error could be {:.0%}",
    "background_error": "a background flow was {:.0%} off its rate",
    "model_error": "the disagreement with the simulation is {:.1%}: {}",
}
OVERLOAD_CHECKS = {"cpu_busy", "held_up", "rate_shortfall", "background_error"}
PERSISTENT_CHECKS = {"cpu_busy", "timing_error"}
MAX_PAUSE_S = 0.25
"""An error that amounts to more of the running time is no single pause of the machine."""
BURST_UTILIZATION = 0.4
"""Above this mean, bursts of transfers saturate the CPUs, which shows as `model_error`."""
MAX_BACKGROUND_RESOLUTION = 0.1
"""A background rate that is measured less exactly than this is not reported."""
MARGINAL_ERROR_FACTOR = 1.15
"""Up to this multiple of its limit, `timing_error` needs only a slightly lower speed."""

type FailureCause = Literal["overload", "resolution", "marginal_resolution", "other"]


class ValidationResult(NamedTuple):
    columns: dict[str, Value]
    reasons: list[str]
    """Empty if the trial is valid."""
    cause: FailureCause
    """Of an invalid trial. No other scale helps against `other`."""
    may_be_transient: bool
    """One pause of the machine can explain every failed timing check."""


def validate_trial(recording: Recording, trial: Trial, demand: Demand) -> ValidationResult:
    """Apply every check to the `recording` of `trial`, whose group declared `demand`."""
    lab = recording.lab
    has_faults = trial.has_faults or any(link.loss for link in recording.setup.topology.links)
    drop_count = int(np.nansum(recording.counts[-1, :, DROPS]))
    failed_transfers = [
        transfer for transfer in lab.transfers if transfer.error not in ("", CANCELLED)
    ]

    checks = _compute_timing_checks(recording, demand)
    columns: dict[str, Value] = {"unmodelled": find_unmodelled_feature(recording)}
    checks["model_error"], worst_transfer = None, ""
    if lab.transfers and not columns["unmodelled"]:
        disagreement = compare_with_simulation(
            recording, _get_min_transfer_bytes(recording, demand), demand.reports_only_totals
        )
        if demand.reports_end_time:
            disagreement = max(disagreement, compare_end_times(recording, trial))
        checks["model_error"], worst_transfer = disagreement
    if background := compute_background_error(recording):
        checks["background_error"], resolution = background
        if resolution > MAX_BACKGROUND_RESOLUTION:
            columns["background_bps"] = None
    failed_checks = [check for check, value in checks.items() if (value or 0) > LIMITS[check]]
    timing_reasons = [FAILURE_MESSAGES[c].format(checks[c], worst_transfer) for c in failed_checks]

    byte_reasons = []
    if failed_transfers and not has_faults:
        byte_reasons.append(str(TransferError(failed_transfers[0])))
    counter_error = None
    if not (has_faults and drop_count):
        counter_error, port = compute_counter_error(recording)
        if counter_error > LIMITS["counter_error"]:
            byte_reasons.append(
                f"the counter of {port} differs by {counter_error:.1%} from the bytes transferred"
            )
    if drop_count and not has_faults:
        byte_reasons.append(f"{drop_count:,} packets were dropped")

    has_workload_failed = recording.failure not in ("", *byte_reasons)
    reasons = [recording.failure, *byte_reasons] if has_workload_failed else byte_reasons
    columns |= {**checks, "counter_error": counter_error, "drops": drop_count}
    has_other_fault = bool(reasons)
    if trial.counts_bytes:
        columns |= {"times_valid": not timing_reasons, "times_reason": "; ".join(timing_reasons)}
    else:
        reasons += timing_reasons
    columns |= {"valid": not reasons, "reason": "; ".join(reasons)}
    cause: FailureCause = "other" if has_other_fault else "resolution"
    has_overflowed = drop_count and not has_faults
    is_overloaded = OVERLOAD_CHECKS.intersection(failed_checks) or (
        "model_error" in failed_checks and recording.cpu_utilization > BURST_UTILIZATION
    )
    if not has_workload_failed and (has_overflowed or is_overloaded):
        cause = "overload"
    worst_error = max((checks[check] or 0 for check in failed_checks), default=0)
    is_marginal = worst_error <= MARGINAL_ERROR_FACTOR * LIMITS["timing_error"]
    if cause == "resolution" and failed_checks == ["timing_error"] and is_marginal:
        cause = "marginal_resolution"
    may_be_transient = (
        bool(failed_checks)
        and not PERSISTENT_CHECKS.intersection(failed_checks)
        and worst_error * lab.clock.running_s <= MAX_PAUSE_S
    )
    return ValidationResult(columns, reasons, cause, may_be_transient)


def _get_min_transfer_bytes(recording: Recording, demand: Demand) -> float:
    """Return the smallest timed transfer: the declared one, or else what the scale can time."""
    scale = recording.setup.scale
    resolved_s = STEPS_PER_TRANSFER * scale.step_s / scale.time_dilation
    return demand.min_transfer_bytes or demand.flow_bps / 8 * resolved_s


def _compute_timing_checks(recording: Recording, demand: Demand) -> dict[str, float | None]:
    scale, running_s = recording.setup.scale, recording.lab.clock.running_s
    links = [link for topology in recording.topologies for link in topology.links]
    has_delay = any(link.delay_s for link in links)
    timing_error = None
    if demand.min_transfer_bytes:
        # The shaper's burst makes a transfer end early, and the emulation's own latency late.
        latency_s = 0 if has_delay else recording.lags.latency_s
        transfer_s = 8 * demand.min_transfer_bytes / demand.flow_bps * scale.time_dilation
        timing_error = max(scale.step_s, latency_s) / transfer_s
    links_may_idle = has_delay or any(link.loss for link in links)
    return {
        "cpu_busy": recording.cpu_utilization,
        "held_up": recording.lags.lag_s / running_s if running_s else 0.0,
        "rate_shortfall": None if links_may_idle else compute_rate_shortfall(recording),
        "timing_error": timing_error,
    }
