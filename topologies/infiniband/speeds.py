"""Link widths and speeds, such as `4xFDR`, and their data rates."""

import math
from functools import cache

from topologies.infiniband.inventory import Cable

GBPS_AT_4X = {
    "SDR": 8, "DDR": 16, "QDR": 32, "FDR10": 40, "FDR": 54.5,
    "EDR": 100, "HDR": 200, "NDR": 400, "XDR": 800,
}  # fmt: skip
NOMINAL_GBPS_AT_4X = GBPS_AT_4X | {"SDR": 10, "DDR": 20, "QDR": 40, "FDR": 56}
"""The rates that `ibstat` prints. Up to FDR they include the line encoding overhead."""
RATES_BPS = {
    f"{width}x{name}": gbps * 1e9 * width / 4
    for width in (4, 1, 2, 8, 12)
    for name, gbps in GBPS_AT_4X.items()
}
_PREFERENCE_FOR_4X = 0.01


@cache
def find_nearest_speed(rate_bps: float) -> str:
    """Return the speed closest to `rate_bps`. Among speeds of equal rate, prefer the 4x width."""

    def compute_distance(speed: str) -> float:
        distance = abs(math.log(RATES_BPS[speed] / rate_bps))
        return distance - _PREFERENCE_FOR_4X if speed.startswith("4x") else distance

    return min(RATES_BPS, key=compute_distance)


def get_cable_speed(cable: Cable) -> str:
    """Return the speed of the slower end of `cable`, or an empty string if neither reports one."""
    near, far = cable[0].speed, cable[1].speed
    return min(near, far, key=RATES_BPS.__getitem__) if near and far else near or far


def get_nominal_gbps(speed: str) -> float:
    """Return the nominal rate of `speed`, or 0 if it is empty, as an unemulated cable's may be."""
    width, _, name = speed.partition("x")
    return NOMINAL_GBPS_AT_4X[name] * int(width) / 4 if speed else 0
