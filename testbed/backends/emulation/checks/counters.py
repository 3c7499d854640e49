"""Check a trial's port counters, and the rates of its steady loads, against its transfers."""

from bisect import bisect_left
from collections import defaultdict
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from testbed.backends.emulation.recording import Recording
from testbed.control.counters import TX_BYTES
from topologies.model import ETHERNET_HEADER_BYTES, TCP_IP_HEADER_BYTES, Port

HEADER_BYTES = ETHERNET_HEADER_BYTES + TCP_IP_HEADER_BYTES
TRANSFER_OVERHEAD_BYTES = 10 * HEADER_BYTES
"""Opening and closing its connection, its first and last packets, and their acknowledgements."""
MIN_CHECKED_STEPS = 40


def compute_counter_error(recording: Recording) -> tuple[float, Port]:
    """Return the worst port of `recording`, and how far its counter is outside its bounds."""
    topology, tcp, records = recording.setup.topology, recording.tcp, recording.lab.engines.records
    replies = [record.reply for record in records]
    received_bytes = np.array([reply.received_bytes for reply in replies])
    # A transfer that is stopped may send another window before its connection closes.
    sent_bytes = np.array([r.transmitted_bytes + bool(r.error) * tcp.window_bytes for r in replies])
    packet_counts = sent_bytes / topology.payload_bytes
    # A segment that the window truncates has one more header than full packets would.
    header_counts = packet_counts + np.minimum(2 * sent_bytes / tcp.segment_bytes, packet_counts)

    def sum_by_port(
        paths: list[list[int]], byte_counts: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        weights = byte_counts.repeat([len(path) for path in paths])
        return np.bincount([*chain(*paths)], weights, len(topology.ports)).astype(float)

    routes = [record.route for record in records]
    min_bytes = sum_by_port(
        [route.data_ports.required for route in routes], received_bytes / topology.efficiency
    )
    max_bytes = sum_by_port(
        [route.data_ports.possible for route in routes],
        TRANSFER_OVERHEAD_BYTES + sent_bytes + header_counts * HEADER_BYTES,
    )
    # At most an acknowledgement and a window update for each packet.
    max_bytes += sum_by_port(
        [route.ack_ports.possible for route in routes],
        TRANSFER_OVERHEAD_BYTES + 2 * packet_counts * HEADER_BYTES,
    )
    counted_bytes = recording.counts[-1, :, TX_BYTES]
    excess_bytes = 0 if recording.lab.ran_commands else counted_bytes - max_bytes
    errors = np.maximum(np.maximum(min_bytes - counted_bytes, excess_bytes), 0)
    errors /= np.maximum(min_bytes, tcp.window_bytes)
    errors[np.isnan(errors)] = 1
    return float(errors.max()), topology.ports[int(errors.argmax())]


def compute_rate_shortfall(recording: Recording) -> float | None:
    """Return by how much the busiest port on the paths of running transfers was below its rate.

    Return None if the transfers of `recording` span too few sample intervals to tell.
    """
    scale, wall_s = recording.setup.scale, recording.wall_s.tolist()
    intervals_s = np.diff(recording.series.time_s) * scale.time_dilation
    busy_s = recording.series.busy_s * scale.time_dilation
    running_by_path: dict[tuple[int, ...], NDArray[np.bool_]] = defaultdict(
        lambda: np.zeros(len(intervals_s), bool)
    )
    for route, request, reply in recording.lab.engines.records:
        start, end = (
            bisect_left(wall_s, reply.start_wall_s),
            bisect_left(wall_s, reply.end_wall_s) - 1,
        )
        if start < end and not request.load:
            running_by_path[*route.data_ports.possible][start:end] = True
    is_checked = np.zeros(len(intervals_s), bool)
    expected_s = actual_s = 0.0
    for path, is_running in running_by_path.items():
        actual_s += busy_s[is_running][:, path].max(axis=1).sum()
        expected_s += intervals_s[is_running].sum()
        is_checked |= is_running
    if intervals_s[is_checked].sum() < MIN_CHECKED_STEPS * scale.step_s:
        return None
    return max(0.0, float(1 - actual_s / expected_s))


def compute_background_error(recording: Recording) -> tuple[float, float] | None:
    """Return the worst relative error of a steady load's bytes, and the resolution of their sum.

    A load may be off by one segment and its burst. Return None if `recording` has no load.
    """
    errors, total_bytes, total_margin_bytes = [], 0.0, 0.0
    for _, request, reply in recording.lab.engines.records:
        if request.load and reply.end_wall_s > reply.start_wall_s:
            segment_bytes, wire_bps, burst_s = request.load
            bytes_per_s = wire_bps / 8 * recording.setup.topology.efficiency
            expected_bytes = bytes_per_s * (reply.end_wall_s - reply.start_wall_s)
            margin_bytes = segment_bytes + bytes_per_s * burst_s
            errors.append(
                (abs(reply.received_bytes - expected_bytes) - margin_bytes) / expected_bytes
            )
            total_bytes += expected_bytes
            total_margin_bytes += margin_bytes
    return (max(0.0, *errors), total_margin_bytes / total_bytes) if errors else None
