"""The conversion between the real cluster and its emulation.

Rates are divided by R and bytes by B, so durations are multiplied by R/B.
"""

from msgspec import Struct
from msgspec.structs import replace

from testbed.kernel.links import MAX_SEGMENT_BYTES
from topologies.errors import InputError
from topologies.model import Topology
from topologies.units import Rate

MIN_LINK_BPS, MAX_LINK_BPS = 1e4, 1e13
MAX_EMULATED_BYTES = 2**62
DEFAULT_STEP_S = 2e-3


class Scale(Struct, frozen=True):
    """The scale factors and the time resolution of an emulation."""

    rate: float = 1.0
    """R, the divisor of rates."""
    bytes: float = 1.0
    """B, the divisor of sizes."""
    step_s: float = DEFAULT_STEP_S
    """The emulation's resolution, in wall-clock time. A shaper's burst is one step, a TCP segment
    takes at most one, and a TCP window takes a few."""

    max_segment_bytes: int = MAX_SEGMENT_BYTES
    flow_bps: float | None = None
    """The fastest real rate that a window must fill, if not that of the fastest link."""
    steps_per_window: int = 4

    @property
    def time_dilation(self) -> float:
        """Wall-clock seconds per second of the real cluster."""
        return self.rate / self.bytes

    def to_emulated_bps(self, real_bps: float) -> float:
        """Return the emulated rate for `real_bps`."""
        return real_bps / self.rate

    def to_emulated_bytes(self, real_bytes: float) -> int:
        """Return the emulated size for `real_bytes`, from 1 to `MAX_EMULATED_BYTES`."""
        return max(1, round(min(real_bytes / self.bytes, MAX_EMULATED_BYTES)))

    def with_slowdown(self, factor: float) -> Scale:
        """Return a scale whose emulated rates are lower by `factor`."""
        return replace(self, rate=self.rate * factor, step_s=self.step_s * factor)

    def with_refinement(self, factor: float) -> Scale:
        """Return a scale at which a transfer lasts `factor` times as many steps."""
        return replace(self, rate=self.rate * factor)

    def check(self, topology: Topology) -> None:
        """Raise `InputError` if a link of `topology` cannot be shaped at this scale."""
        for rate in {port.rate_bps for port in topology.ports}:
            if not MIN_LINK_BPS <= self.to_emulated_bps(rate) <= MAX_LINK_BPS:
                raise InputError(
                    f"at scale {self.rate:g} a link of {Rate(rate)} would run at"
                    f" {Rate(self.to_emulated_bps(rate))}, and links can be shaped from"
                    f" {Rate(MIN_LINK_BPS)} to {Rate(MAX_LINK_BPS)}"
                )
