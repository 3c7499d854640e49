"""Convert measurements to the topology keys `rate`, `loopback` and `latency`."""

from collections.abc import Sequence
from typing import Any

from topologies.calibration.measurement import Measurement
from topologies.calibration.provenance import CALIBRATION_MTU, format_quantity
from topologies.model import compute_efficiency
from topologies.units import Duration, Quantity, Rate


def select_measurements(measurements: Sequence[Measurement]) -> dict[str, Measurement]:
    """Return the item of `measurements` that determines each key.

    Among the tests that measure a key most directly, it is the one with the median figure.
    """
    candidates_by_key: dict[str, list[Measurement]] = {"rate": [], "loopback": [], "latency": []}
    for item in measurements:
        key = "latency" if item.latency_s else "loopback" if item.is_host_local else "rate"
        candidates_by_key[key].append(item)
    selected = {}
    for key, candidates in candidates_by_key.items():
        if candidates:
            best_rank = min(map(_rank_measurement, candidates))
            best = [item for item in candidates if _rank_measurement(item) == best_rank]
            best.sort(key=lambda item: item.bandwidth_bps or item.latency_s or 0)
            selected[key] = best[(len(best) - 1) // 2]
    return selected


def _rank_measurement(item: Measurement) -> tuple[bool, ...]:
    """Return a sort key that is lowest for the most direct test."""
    is_tcp_or_udp = item.test == "iperf3"
    return (
        item.is_rate_limited,
        item.is_host_local,
        is_tcp_or_udp,
        item.pair_count > 1,
        item.is_bidirectional,
    )


def build_topology_keys(selected: dict[str, Measurement]) -> dict[str, Any]:
    """Return the keys for `selected`, the result of `select_measurements`, with their sources."""
    values = {key: format_quantity(_compute_value(item)) for key, item in selected.items()}
    if not values:
        return {}
    measured = [
        {"source": f"{item.file} ({item.describe()})", "values": {key: values[key]}}
        for key, item in selected.items()
    ]
    return values | {"mtu": CALIBRATION_MTU, "measured": measured}


def _compute_value(item: Measurement) -> Quantity:
    """Return the latency of `item`, or the link rate at which the model has its goodput."""
    if not item.bandwidth_bps:
        return Duration(item.latency_s or 0)
    # A cable has its rate in each direction, but both directions share a host's loopback.
    direction_count = 2 if item.is_host_local and item.is_bidirectional else 1
    return Rate(direction_count * item.bandwidth_bps / compute_efficiency(CALIBRATION_MTU))
