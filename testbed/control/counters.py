"""Port counters: their binary layout, their differences, and the rows that users see."""

from array import array

lazy import numpy as np

from testbed.control.scale import Scale
from topologies.model import Port, Topology
lazy from analysis.busy_time import compute_busy_time

FIELDS = ("tx_bytes", "tx_packets", "drops", "queued_bytes")
"""What a data plane reports for each port. A port's received counts are its peer's sent counts."""
TX_BYTES, TX_PACKETS, DROPS, QUEUED_BYTES = range(len(FIELDS))
MISSING = -1
PACKET_COUNT_MODULUS = 2**32

type CounterRow = dict[str, str | float | None]


def subtract_counts(counts: bytes, initial_counts: bytes) -> bytes:
    """Return the increase from `initial_counts` to `counts`, in the layout of `CounterSample`.

    The packet count may have wrapped around, and queued bytes stay absolute. An increase is
    `MISSING` if either value is, or if a 64-bit counter has decreased, which means a reset.
    """
    values, initial_values = array("q", counts), array("q", initial_counts)
    for field in (TX_BYTES, TX_PACKETS, DROPS):
        column = slice(field, None, len(FIELDS))
        pairs = zip(values[column], initial_values[column], strict=True)
        if field == TX_PACKETS:
            increases = [
                MISSING if MISSING in (value, initial) else (value - initial) % PACKET_COUNT_MODULUS
                for value, initial in pairs
            ]
        else:
            increases = [
                value - initial if MISSING < initial <= value else MISSING
                for value, initial in pairs
            ]
        values[column] = array("q", increases)
    return values.tobytes()


def get_port_labels(port: Port) -> CounterRow:
    """Return the columns that identify `port`."""
    return {
        "node": port.node,
        "port": port.interface,
        "peer": port.peer,
        "tier": port.tier,
        "rate_bps": port.rate_bps,
    }


def list_peer_indices(topology: Topology) -> list[int]:
    """Return, for each of `topology.ports`, the index of the port at the other end of its link."""
    indices = {(port.node, port.number): index for index, port in enumerate(topology.ports)}
    return [indices[port.peer, port.peer_number] for port in topology.ports]


def build_counter_rows(
    topology: Topology, counts: bytes, initial_counts: bytes
) -> list[CounterRow]:
    """Return a row for each port of `topology`: `counts` since `initial_counts`, unscaled."""
    increases = array("q", subtract_counts(counts, initial_counts))

    def get_count(port_index: int, field: int) -> int | None:
        count = increases[port_index * len(FIELDS) + field]
        return None if count == MISSING else count

    return [
        get_port_labels(topology.ports[index])
        | {
            "tx_bytes": get_count(index, TX_BYTES),
            "rx_bytes": get_count(peer_index, TX_BYTES),
            "tx_packets": get_count(index, TX_PACKETS),
            "rx_packets": get_count(peer_index, TX_PACKETS),
            "drops": get_count(index, DROPS),
            "queued_bytes": get_count(index, QUEUED_BYTES),
        }
        for index, peer_index in enumerate(list_peer_indices(topology))
    ]


class UtilizationMeter:
    """Computes the ports' transmit utilization between successive rows, from `initial_rows` on."""

    def __init__(self, initial_rows: list[CounterRow], scale: Scale) -> None:
        self._scale = scale
        self._total_bytes, self._rates_bps = self._extract_columns(initial_rows)
        self._backlog_bytes = np.zeros(len(initial_rows))

    def add_sample(self, rows: list[CounterRow], interval_s: float) -> list[float]:
        """Return each port's utilization in the `interval_s` between the previous rows and `rows`.

        The time of a rate change within the interval is unknown, so the higher rate applies.
        """
        total_bytes, rates_bps = self._extract_columns(rows)
        sent_bytes = np.fmax(total_bytes - self._total_bytes, 0) + self._backlog_bytes
        max_rates_bps = np.maximum(rates_bps, self._rates_bps)
        busy_s, backlog_s = compute_busy_time(
            np.array([interval_s]), sent_bytes[np.newaxis], max_rates_bps[np.newaxis]
        )
        self._total_bytes, self._rates_bps = total_bytes, rates_bps
        self._backlog_bytes = backlog_s * max_rates_bps / 8
        return [float(port_busy_s / interval_s) for port_busy_s in busy_s[0]]

    def _extract_columns(self, rows: list[CounterRow]) -> tuple[np.ndarray, np.ndarray]:
        """Return the sent bytes (NaN where unknown) and the emulated rates of `rows`."""
        rates_bps = [self._scale.to_emulated_bps(float(row["rate_bps"] or 0)) for row in rows]
        return np.array([row["tx_bytes"] for row in rows], float), np.array(rates_bps)
