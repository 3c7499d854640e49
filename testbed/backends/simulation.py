"""The simulation back end: trials on `MemoryLab`, whose figures are computed."""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import pandas as pd
from msgspec.structs import replace

from testbed.backends.counter_series import CounterSeries
from testbed.backends.protocol import (
    TrialRecord,
    build_transfer_table,
    compute_background_rate,
    describe_failure,
    get_first_error,
)
from testbed.control.counters import FIELDS, QUEUED_BYTES, TX_BYTES, TX_PACKETS
from topologies.model import ETHERNET_HEADER_BYTES
from workloads.experiments.events import get_last_event_time
from workloads.experiments.matrix import Group
from workloads.lab import CANCELLED, TransferError
from workloads.memory import MemoryLab
from workloads.memory.limits import NeedsEmulationError
from workloads.memory.warm_up import compile_simulator
from workloads.workload import Outcome, Trial, Value


class SimulationBackend(ExitStack):
    def prepare(self, groups: Sequence[Group]) -> None:
        """Raise `NeedsEmulationError` if one of `groups` runs programs without declaring it.

        Such a workload leaves its bytes unscaled, so one group of each such part is tried.
        """
        networked = [group for group in groups if group.plan.demand.needs_network]
        compile_simulator({group.backend_spec.sharing for group in networked})
        suspects = {
            group.columns["part"]: group
            for group in networked
            if group.plan.demand.min_transfer_bytes is None
        }
        for group in suspects.values():
            for trial in group.plan.trials:
                self.run_trial(group, trial)

    def start(self, group: Group) -> None:
        """Do nothing: a simulation holds no resources between trials."""

    def run_trial(self, group: Group, trial: Trial) -> TrialRecord:
        """Run `trial` of `group` on a new lab."""
        lab, outcome, reason = create_lab(group), Outcome({}), ""
        try:
            outcome = lab.run(trial.run)
        except* NeedsEmulationError as errors:
            raise get_first_error(errors) from None
        except* Exception as errors:
            reason = describe_failure(errors)
        if not (reason or trial.has_faults):
            failed = (t for t in lab.transfers if t.error and t.error != CANCELLED)
            reason = next((str(TransferError(transfer)) for transfer in failed), "")
        validity: dict[str, Value] = {"valid": not reason, "reason": reason}
        if not group.plan.demand.needs_network:
            return TrialRecord(outcome, validity, pd.DataFrame(), pd.DataFrame())
        if trial.counts_bytes:
            validity = {"times_valid": True, "times_reason": "", **validity}
        series = _build_counter_series(group, lab)
        columns = (
            series.compute_metrics(lab.now) | compute_background_rate(lab.transfers) | validity
        )
        return TrialRecord(outcome, columns, build_transfer_table(lab.transfers), series.to_table())


def create_lab(group: Group) -> MemoryLab:
    """Return a lab for one trial of `group`.

    Planning has refused `loss` wherever a simulated time is a result, so it is ignored here.
    """
    topology = group.topology
    if any(link.loss for link in topology.links):
        topology = topology.with_links(lambda link: replace(link, loss=0.0))
    last_event_s = get_last_event_time(group.events)
    return MemoryLab(topology, group.seed, group.backend_spec.sharing, last_event_s)


def _build_counter_series(group: Group, lab: MemoryLab) -> CounterSeries:
    history = lab.get_counter_history()
    counts = np.zeros((*history.sent_bytes.shape, len(FIELDS)))
    counts[:, :, TX_BYTES] = history.sent_bytes
    counts[:, :, TX_PACKETS] = history.sent_bytes / (group.topology.mtu + ETHERNET_HEADER_BYTES)
    counts[:, :, QUEUED_BYTES] = np.nan  # a fluid model has no queues
    return CounterSeries(group.topology, history.time_s, counts, history.rates_bps)
