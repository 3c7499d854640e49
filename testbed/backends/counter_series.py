"""The port counters of one trial over time, and the metrics and table that follow from them."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from analysis.busy_time import BusyTime, compute_busy_time_of_samples
from testbed.control.counters import (
    DROPS,
    QUEUED_BYTES,
    TX_BYTES,
    TX_PACKETS,
    get_port_labels,
    list_peer_indices,
)
from topologies.model import TIERS, Topology
from workloads.workload import Value


@dataclass
class CounterSeries:
    topology: Topology
    time_s: NDArray[np.float64]
    """Of each sample, on the trial's clock."""
    counts: NDArray[np.float64]
    """By sample, port and field, since the first sample, in real bytes. NaN where unknown."""
    rates_bps: NDArray[np.float64]
    """By sample and port: the port's rate since the previous sample."""

    @cached_property
    def _busy_time(self) -> BusyTime:
        return compute_busy_time_of_samples(
            self.time_s, self.counts[:, :, TX_BYTES], self.rates_bps
        )

    @property
    def busy_s(self) -> NDArray[np.float64]:
        """By sample interval and port: the time for which it transmits, at most the interval."""
        return self._busy_time.busy_s

    def compute_metrics(self, duration_s: float) -> dict[str, Value]:
        """Return the bytes of each tier and the busiest port, for a trial of `duration_s`."""
        ports = self.topology.ports
        sent_bytes = np.nan_to_num(self.counts[-1, :, TX_BYTES])
        tiers = np.array([port.tier for port in ports])
        busiest = int(np.argmax(self._busy_time.total_s))
        utilization = None
        if duration_s:
            # The last sample is later than `duration_s` if cancelled transfers had to drain.
            sampled_s = max(duration_s, self.time_s[-1])
            utilization = float(self._busy_time.compute_utilization(sampled_s)[busiest])
        return {
            "duration_s": duration_s,
            **{f"{tier}_tier_bytes": round(sent_bytes[tiers == tier].sum()) for tier in TIERS},
            "busiest_port": str(ports[busiest]) if sent_bytes.any() else None,
            "busiest_use": utilization,
        }

    def to_table(self) -> pd.DataFrame:
        """Return the rows of `counters.parquet`. An idle port has one, in the last sample."""
        counts, peers = self.counts, np.array(list_peer_indices(self.topology))
        is_active = counts[-1, :, TX_BYTES] + counts[-1, peers, TX_BYTES] > 0
        is_stored = np.tile(is_active, (len(counts), 1))
        is_stored[-1] = True
        samples, ports = np.nonzero(is_stored)
        local, remote = counts[samples, ports], counts[samples, peers[ports]]
        columns = {
            "tx_bytes": local[:, TX_BYTES],
            "rx_bytes": remote[:, TX_BYTES],
            "tx_packets": local[:, TX_PACKETS],
            "rx_packets": remote[:, TX_PACKETS],
            "drops": local[:, DROPS],
            "queued_bytes": local[:, QUEUED_BYTES],
        }
        labels = _get_label_arrays(self.topology)
        return pd.DataFrame(
            {"time_s": self.time_s[samples]}
            | {name: array.take(ports) for name, array in labels.items()}
            | {"rate_bps": self.rates_bps[samples, ports]}
            | {name: _to_integers(values) for name, values in columns.items()},
            copy=False,
        )


@lru_cache(maxsize=8)
def _get_label_arrays(topology: Topology) -> dict[str, ExtensionArray]:
    labels = pd.DataFrame(map(get_port_labels, topology.ports))
    return {name: labels[name].array for name in labels.columns}


def _to_integers(values: NDArray[np.float64]) -> pd.arrays.IntegerArray:
    return pd.arrays.IntegerArray(np.nan_to_num(values).round().astype(np.int64), np.isnan(values))
