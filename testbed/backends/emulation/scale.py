"""Choose the scale at which this machine can emulate a topology."""

import math
import os
from typing import NamedTuple

from testbed.control.scale import DEFAULT_STEP_S, Scale
from testbed.kernel.links import MAX_SEGMENT_BYTES
from topologies.errors import InputError
from topologies.model import Topology
lazy from testbed.ovs.datapath import has_kernel_datapath
lazy from workloads.workload import Demand

STEPS_PER_TRANSFER = 40
"""The smallest timed transfer lasts this many steps, so the shaper's burst is 2.5% of it."""
STEPS_PER_TRANSFER_WINDOW = 8
"""A transfer waits about a step in its queue at each bottleneck, and must not run out of window."""
MIN_STEP_S = 0.25e-3
MAX_ENGINE_COUNT = 4  # the workload itself runs on one
LARGE_SEGMENT_THRESHOLD_BPS = 5e9
"""Segments over 64 KiB save CPU, but many tools cannot decode them. `up` uses them above this."""


class Budget(NamedTuple):
    """The targets of the automatic scale, in emulated units."""

    total_bps: float
    flow_bps: float
    min_transfer_bytes: float
    max_unscaled_bps: float
    """`up` leaves a fabric at its real rates if no link is faster than this."""
    max_segment_bytes: int
    step_s: float = DEFAULT_STEP_S
    """For users' programs."""
    min_averaged_transfer_bytes: float | None = None
    """Replaces `min_transfer_bytes` if only totals count, in which errors of a packet cancel."""


def count_engines() -> int:
    """Return the number of transfer engines: one for each usable core."""
    return min(len(os.sched_getaffinity(0)), MAX_ENGINE_COUNT)


def get_budget(switch: str, topology: Topology) -> Budget:
    """Return what this machine can carry on `topology` with the data plane `switch`."""
    core_count = count_engines()
    if switch != "ovs":
        return Budget(core_count * 2e9, 1e9, 1.25e6, 10e9, MAX_SEGMENT_BYTES)
    # Open vSwitch counts a segment's headers once, so there a segment is one packet.
    if has_kernel_datapath():
        return Budget(core_count * 0.3e9, 0.25e9, 640e3, 1e9, 0)
    # One thread polls every port in turn, so the latency of a hop grows with the port count.
    switches = topology.list_names("switch")
    port_count = max(40, sum(len(topology.ports_of[name]) for name in switches))
    step_s = max(DEFAULT_STEP_S, 25e-6 * port_count)
    max_unscaled_bps = min(0.2e9, 16e9 / port_count)
    return Budget(0.1e9, 2e9 / port_count, 320e3, max_unscaled_bps, 0, step_s, 200e3)


def choose_interactive_scale(
    topology: Topology, rate_scale: float | None = None, switch: str = "linux"
) -> Scale:
    """Return the scale for users' programs on `topology` and `switch`. `rate_scale` fixes R."""
    budget = get_budget(switch, topology)
    max_bps = max(port.rate_bps for port in topology.ports)
    if rate_scale is None:
        is_scaled = topology.auto_scale and max_bps > budget.max_unscaled_bps
        rate_scale = math.ceil(max_bps / (2 * budget.flow_bps)) if is_scaled else 1
    segment_bytes = budget.max_segment_bytes
    if max_bps / rate_scale <= LARGE_SEGMENT_THRESHOLD_BPS:
        segment_bytes = min(segment_bytes, 65536)
    return Scale(rate_scale, 1, budget.step_s, segment_bytes)


def choose_trial_scale(
    demand: Demand,
    topology: Topology,
    rate_scale: float | None = None,
    byte_scale: float | None = None,
    switch: str = "linux",
) -> Scale:
    """Return the scale for `demand` on `topology` and `switch`.

    `rate_scale` fixes R and `byte_scale` fixes B. Each is chosen if it is None.
    """
    budget = get_budget(switch, topology)
    if rate_scale is None:
        rate_scale = _round_to_3_digits(
            max(demand.peak_bps / budget.total_bps, demand.flow_bps / budget.flow_bps)
        )
    transfer_bytes = demand.min_transfer_bytes
    if transfer_bytes is None:
        if byte_scale not in (None, 1):
            raise InputError(
                f"byte_scale is {byte_scale:g}; expected 1, because the bytes of outside programs"
                " are not scaled"
            )
        return Scale(rate_scale, 1, budget.step_s, budget.max_segment_bytes)
    bytes_per_s = demand.flow_bps / rate_scale / 8
    min_bytes = budget.min_transfer_bytes
    if demand.reports_only_totals:
        min_bytes = budget.min_averaged_transfer_bytes or min_bytes
    if byte_scale is None:
        target_bytes = max(min_bytes, bytes_per_s * MIN_STEP_S * STEPS_PER_TRANSFER)
        byte_scale = _round_to_3_digits(transfer_bytes / target_bytes)
    if byte_scale > transfer_bytes:
        raise InputError(
            f"at byte_scale {byte_scale:g}, a transfer of {transfer_bytes:g} bytes would be less"
            " than a byte"
        )
    step_s = transfer_bytes / byte_scale / bytes_per_s / STEPS_PER_TRANSFER
    max_step_s = max(DEFAULT_STEP_S, budget.min_transfer_bytes / STEPS_PER_TRANSFER / bytes_per_s)
    step_s = min(max(step_s, MIN_STEP_S), max_step_s)
    max_flow_bps = float(max(demand.flow_bps, demand.fastest_bps))
    return Scale(
        rate_scale,
        byte_scale,
        step_s,
        budget.max_segment_bytes,
        max_flow_bps,
        STEPS_PER_TRANSFER_WINDOW,
    )


def _round_to_3_digits(value: float) -> float:
    return float(f"{value:.3g}")
