"""Refuse a group that would take too long or need too many connections, before it is built."""

from contextlib import suppress

import numpy as np

from testbed.backends.emulation.scale import count_engines
from testbed.backends.simulation import create_lab
from testbed.control.machine import compute_connection_limit
from testbed.control.scale import Scale
from topologies.errors import InputError
from topologies.units import Duration, Size
from workloads.experiments.matrix import Group
from workloads.lab import Transfer

MAX_TRANSFER_COUNT = 200_000
MAX_TRIAL_S, MAX_S_PER_TRANSFER = 60, 0.1
"""At the automatic scale, a trial may take the first, plus the second for each transfer."""
_ALTERNATIVE = "use --backend simulation"


def check_feasible(group: Group, scale: Scale) -> None:
    """Raise `InputError` if the transfers that `group` declares cannot be emulated at `scale`."""
    transfer_count = group.plan.demand.transfer_count
    if transfer_count > MAX_TRANSFER_COUNT:
        raise InputError(
            f"a trial has {transfer_count:,} transfers, and the emulation's limit is"
            f" {MAX_TRANSFER_COUNT:,}: {_ALTERNATIVE}"
        )
    if not transfer_count:
        return
    for trial in group.plan.trials:
        lab = create_lab(group)
        with suppress(Exception):  # the run itself reports a workload's failure
            lab.run(trial.run)
        _check_connection_count(group, lab.transfers)
        wall_s = lab.active_s * scale.time_dilation
        is_automatic = group.fixed_scale is None and group.fixed_byte_scale is None
        if is_automatic and wall_s > MAX_TRIAL_S + MAX_S_PER_TRANSFER * transfer_count:
            min_bytes = min(t.bytes for t in lab.transfers if not t.error)
            raise InputError(
                f"at a scale that can time the smallest transfer, of {Size(min_bytes)}, the"
                f" emulation would take a computed {Duration(wall_s)} for each trial:"
                f" {_ALTERNATIVE}, or set `scale: {scale.rate:g}` to run it nevertheless"
            )


def _check_connection_count(group: Group, transfers: list[Transfer]) -> None:
    starts_s = np.sort([transfer.start_s for transfer in transfers])
    ends_s = np.sort([transfer.end_s for transfer in transfers])
    running_counts = np.arange(1, len(transfers) + 1) - np.searchsorted(ends_s, starts_s)
    peak_count = running_counts.max(initial=0)
    limit = count_engines() * compute_connection_limit(group.topology)
    if peak_count > limit:
        raise InputError(
            f"{peak_count:,} transfers would run at once, but the hard limit on open files"
            f" (ulimit -Hn) allows {limit:,}: raise it, or {_ALTERNATIVE}"
        )
