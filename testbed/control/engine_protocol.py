"""The requests that a transfer engine serves, and its replies. Both travel in batches.

Sizes are emulated bytes, and times are wall-clock seconds of `time.monotonic`.
"""

from testbed.control.channel import Message

CANCELLED = "cancelled"
LOAD_REPORT_INTERVAL_S = 0.02

type ConnectionKey = tuple[str, str, int | None]


class StartTransfer(Message):
    """The reply is a `TransferEnded`. The transfers of one batch start together."""

    transfer_id: int
    src: str
    dst: str
    src_ip: str
    dst_ip: str
    size_bytes: int
    queue_number: int | None
    """Its queue on each port. None selects the queue that outside programs share."""
    port_indices: list[int]
    """The ports that it may cross, as indices into `Topology.ports`."""
    load: tuple[int, float, float] | None
    """For a steady load: the payload bytes of a segment, the rate on the wire in bits per second,
    and the burst in seconds."""

    @property
    def connection_key(self) -> ConnectionKey:
        """Requests with the same key can use the same connection."""
        return self.src_ip, self.dst_ip, self.queue_number


class HoldTransfers(Message):
    """The following transfers only connect. The reply is a `TransfersConnected`."""


class TransfersConnected(Message):
    """Every held transfer is ready to send, or has ended."""


class ReleaseTransfers(Message):
    """Lets the held transfers send. Has no reply."""


class CancelTransfer(Message):
    """Ends a transfer early, unless it has ended already."""

    transfer_id: int


class TransferEnded(Message):
    transfer_id: int
    start_wall_s: float
    end_wall_s: float
    received_bytes: int
    transmitted_bytes: int
    """Includes the bytes that were still in the network at an early end."""
    error: str
    """Empty if all bytes arrived."""


class CloseConnections(Message):
    """Cancels all transfers at one instant, and closes the idle connections too."""


class ConfigureEngine(Message):
    """Has no reply."""

    step_bytes: int
    """A part of the TCP window: what a transfer sends first, and what wakes its receiver."""
    quantum_bytes: int
    """What a flow's queue may send in one round."""
    impairments: dict[int, tuple[float, float]]
    """The delay and the loss by port index, for each port that has ever had either."""
    lag_tolerance_s: float
    """Only the part of a scheduling delay that exceeds this counts as lag."""
    stall_timeout_s: float
    stall_timeout_per_transfer_s: float
    """Added to `stall_timeout_s` for each active transfer, since all may share one queue."""


class SetSlowdown(Message):
    """Multiplies the lag tolerance by `slowdown`, and starts `LoadReport`s until `ResetEngine`."""

    slowdown: float


class SetShapers(Message):
    """Sets the rate of every port. The reply is a `ShapersSet`."""

    rates_bps: list[float]
    burst_s: float


class ShapersSet(Message):
    wall_s: float
    """The mean time of the changes."""


class LoadReport(Message):
    """Comes every `LOAD_REPORT_INTERVAL_S` while transfers are active."""

    utilization: float
    """Of one core, since the previous report or `SetSlowdown`."""


class ResetEngine(Message):
    """Closes all sockets between trials. The reply is an `EngineStatistics`."""


class EngineStatistics(Message):
    """Covers the time since the previous `ResetEngine`."""

    lag_s: float
    """The total scheduling lag while transfers were active."""
    round_trips_s: list[float]
    """The round-trip time of each TCP handshake, which bypasses the data queues."""
