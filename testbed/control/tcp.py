"""The TCP settings that make links lossless and fair, for transfers and for users' programs.

Every flow has the same small window, and queues are deep enough for all windows. No packet is then
dropped, and even flows in one queue share a link equally.
"""

import math
from typing import NamedTuple

from testbed.control.scale import DEFAULT_STEP_S, Scale
from testbed.kernel.links import MAX_SEGMENT_BYTES
from topologies.model import Topology
from topologies.routing.search import compute_distances

BUFFER_PER_BYTE_IN_FLIGHT = 2  # the kernel reserves half of a buffer for its overhead
WINDOWS_PER_RTO = 512


class TcpSettings(NamedTuple):
    """The TCP parameters of all nodes, in emulated bytes and wall-clock seconds."""

    segment_bytes: int
    window_bytes: int
    """The receive buffer. The window is somewhat smaller."""
    min_rto_s: float
    """Queueing delay must not trigger a retransmission, whose bytes would be counted."""
    initial_window_packets: int
    """The whole window: RDMA has no slow start, and with one the first flow would get more."""

    @classmethod
    def from_topology(cls, topology: Topology, scale: Scale) -> TcpSettings:
        """Derive the settings from the link rates and delays of `topology` at `scale`."""
        byte_rates = [scale.to_emulated_bps(port.rate_bps) / 8 for port in topology.ports]
        min_byte_rate = min(byte_rates)
        max_byte_rate = (
            scale.to_emulated_bps(scale.flow_bps) / 8 if scale.flow_bps else max(byte_rates)
        )
        step_bytes = min(max(max_byte_rate * scale.step_s, 2 * topology.mtu), 2 * MAX_SEGMENT_BYTES)
        window = scale.steps_per_window * step_bytes
        segment = min(step_bytes, min_byte_rate * max(scale.step_s, DEFAULT_STEP_S))
        is_lossy = any(link.loss for link in topology.links)
        # netem loses whole segments, so on lossy links a segment is one packet.
        segment = min(segment, 0 if is_lossy else scale.max_segment_bytes)
        rto_s = min(max(WINDOWS_PER_RTO * window / min_byte_rate, 0.5), 10)
        in_flight_bytes = max_byte_rate * 2 * _estimate_max_delay_s(topology) * scale.time_dilation
        window = min(window + BUFFER_PER_BYTE_IN_FLIGHT * in_flight_bytes, 2**29)
        return cls(
            segment_bytes=round(max(segment, topology.mtu + 512)),
            window_bytes=round(window),
            min_rto_s=0.2 if is_lossy else rto_s,
            initial_window_packets=math.ceil(window / topology.payload_bytes),
        )

    def build_sysctls(self) -> dict[str, object]:
        """Return the buffer sizes, by path below /proc/sys/net."""
        send_buffer = max(2 * self.window_bytes, 2**18)
        return {
            "ipv4/tcp_rmem": f"4096 {self.window_bytes} {self.window_bytes}",
            "ipv4/tcp_wmem": f"4096 {send_buffer} {send_buffer}",
        }


def _estimate_max_delay_s(topology: Topology) -> float:
    """Return a bound on any path's delay: the sum of the longest delays, one for each hop."""
    delays = sorted((link.delay_s for link in topology.links if link.delay_s), reverse=True)
    if not delays:
        return 0.0
    distances = compute_distances(
        [topology.endpoints[0]],
        lambda name: [port.peer for port in topology.ports_of[name].values() if port.up],
    )
    # No shortest path is longer than twice one node's eccentricity, unless that node is isolated.
    max_hop_count = 2 * max(distances.values()) or len(delays)
    return sum(delays[:max_hop_count])


FIXED_SYSCTLS = {
    "ipv4/tcp_congestion_control": "reno",  # kernels differ in their default
    "ipv4/tcp_slow_start_after_idle": 0,
    "ipv4/tcp_no_metrics_save": 1,
    "ipv4/tcp_early_retrans": 0,  # tail loss probes would retransmit queued packets
    "ipv4/ip_default_ttl": 255,
}
