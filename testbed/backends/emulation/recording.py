"""Run one emulated trial, and record what validation needs to know about it."""

import os
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from testbed.backends.counter_series import CounterSeries
from testbed.backends.emulation.lab import LabOptions, LiveLab
from testbed.backends.emulation.sampler import CounterSampler, CpuTimes, wait_for_idle_cpus
from testbed.backends.emulation.session import EmulatorDelays, EmulatorSession
from testbed.backends.protocol import describe_failure
from testbed.control.counters import (
    FIELDS,
    MISSING,
    QUEUED_BYTES,
    TX_BYTES,
    subtract_counts,
)
from testbed.control.messages import CounterSample, Setup
from testbed.control.tcp import TcpSettings
from testbed.errors import TestbedError
from testbed.kernel.scheduling import use_real_time_priority
from topologies.model import Topology
from workloads.lab import TrialError
from workloads.workload import Outcome, Trial

DEFAULT_OPTIONS = LabOptions()


@dataclass
class Recording:
    setup: Setup
    tcp: TcpSettings
    lab: LiveLab
    outcome: Outcome
    failure: str
    """The reason why the workload did not finish, or empty."""
    samples: list[CounterSample]
    cpu_utilization: float
    lags: EmulatorDelays

    @property
    def topologies(self) -> list[Topology]:
        """The initial topology, and that after each change."""
        return [self.setup.topology, *(change.topology for change in self.lab.changes)]

    @cached_property
    def wall_s(self) -> NDArray[np.float64]:
        """The wall-clock time of each sample."""
        return np.array([sample.wall_s for sample in self.samples])

    @cached_property
    def counts(self) -> NDArray[np.float64]:
        """By sample, port and field, in emulated bytes since the start. NaN where unknown."""
        initial_counts = self.samples[0].counts
        increases = b"".join(subtract_counts(s.counts, initial_counts) for s in self.samples)
        counts = np.frombuffer(increases, np.int64).reshape(len(self.samples), -1, len(FIELDS))
        return np.where(counts == MISSING, np.nan, counts)

    @cached_property
    def series(self) -> CounterSeries:
        """The counters in the real cluster's units."""
        topology = self.setup.topology
        counts = self.counts.copy()
        sent_bytes = counts[:, :, TX_BYTES] - self.lab.count_discarded_bytes(self.wall_s)
        # An earlier sample may have counted bytes that were discarded later.
        counts[:, :, TX_BYTES] = np.minimum.accumulate(sent_bytes.clip(min=0)[::-1])[::-1]
        counts[:, :, [TX_BYTES, QUEUED_BYTES]] *= self.setup.scale.bytes
        rates_bps = np.tile([port.rate_bps for port in topology.ports], (len(counts), 1))
        for change in self.lab.changes:
            new_rates_bps = [port.rate_bps for port in change.topology.ports]
            rates_bps[self.wall_s > change.sample.wall_s] = new_rates_bps
        wall_marks, trial_marks, _ = zip(*self.lab.clock.marks, strict=True)
        time_s = np.interp(self.wall_s, wall_marks, trial_marks)
        time_s[-1] = max(time_s[-1], self.lab.duration_s)
        return CounterSeries(topology, time_s, counts, rates_bps)


def record_trial(
    session: EmulatorSession, trial: Trial, options: LabOptions = DEFAULT_OPTIONS
) -> Recording:
    """Run `trial` on the drained network of `session`, and undo its changes afterwards."""
    setup, tcp = session.setup, session.tcp
    session.reset_engines()
    foreign_utilization = trial.measures_cpu_time and wait_for_idle_cpus()
    first_sample = session.read_drained_counters()
    lab = LiveLab(session, first_sample, options)
    outcome, failure = Outcome({}), ""
    with CounterSampler(session.client, setup) as sampler:
        start_times = CpuTimes.read()
        try:
            if foreign_utilization:
                raise TrialError(f"other programs kept the CPUs {foreign_utilization:.0%} busy")
            with use_real_time_priority():
                outcome = lab.run(trial.run)
        except TestbedError:
            raise
        except Exception as error:
            failure = describe_failure(error)
        cpu_utilization = CpuTimes.read().compute_utilization(start_times)
    # While the clock is stopped only stopped transfers drain, which later samples account for.
    periodic_samples = [s for s in sampler.samples if lab.clock.was_running(s.wall_s)]
    change_samples = [change.sample for change in lab.changes]
    samples = [first_sample, *periodic_samples, *change_samples, session.read_drained_counters()]
    samples.sort(key=lambda sample: sample.wall_s)
    # A userspace switch busy-polls, so its CPU time says nothing. Its overload shows as latency.
    switching_s = samples[-1].switching_cpu_s - first_sample.switching_cpu_s
    available_s = (samples[-1].wall_s - first_sample.wall_s) * len(os.sched_getaffinity(0))
    cpu_utilization = max(0.0, cpu_utilization - switching_s / available_s)
    lags = session.reset_engines()
    lags = lags._replace(lag_s=max(lags.lag_s, lab.clock.lag_s))
    session.change(setup.topology, setup.scale)
    return Recording(setup, tcp, lab, outcome, failure, samples, cpu_utilization, lags)
