"""Find the cables of a dump that run below their intended width or speed."""

from topologies.degraded import DegradedLink, compute_expected_rates
from topologies.infiniband.inventory import Cable, Inventory
from topologies.infiniband.machines import Site
from topologies.infiniband.speeds import RATES_BPS, get_cable_speed
from topologies.units import Rate

FULL_WIDTH = 4
BREAKOUT_SPEEDS = ("HDR", "NDR", "XDR")


def find_degraded_cables(site: Site) -> list[DegradedLink]:
    """List the cables of `site` whose ends disagree, that are slower than peers, or have one lane.

    Peers lead from the same device to the same model of device. Breakout cables and the planes of a
    multi-plane fabric are narrow by design, so only a lower lane rate makes them degraded.
    """
    inventory = site.inventory
    names = site.names | {
        adapter.guid: machine.name for machine in site.machines for adapter in machine.adapters
    }
    cables = [cable for cable in inventory.cables if get_cable_speed(cable)]
    peer_keys = [
        [
            (near.guid, inventory.by_guid[far.guid].kind, inventory.by_guid[far.guid].model)
            for near, far in (cable, cable[::-1])
        ]
        for cable in cables
    ]
    widths = [_get_width(cable) for cable in cables]
    rates = [RATES_BPS[get_cable_speed(cable)] for cable in cables]
    lane_rates = [rate / width for rate, width in zip(rates, widths, strict=True)]
    peer_rates = compute_expected_rates(peer_keys, rates)
    peer_lane_rates = compute_expected_rates(peer_keys, lane_rates)
    has_single_lane_planes = site.is_multi_plane and 2 * widths.count(1) > len(widths)

    degraded_links: list[DegradedLink] = []
    for index, cable in enumerate(cables):
        (near, far), speed, rate = cable, get_cable_speed(cable), rates[index]
        is_breakout = _is_breakout(cable, inventory)
        if near.speed and far.speed and near.speed != far.speed:
            reason = f"its ends report {near.speed} and {far.speed}"
        elif rate < peer_rates[index] and not is_breakout:
            reason = f"{speed} ({Rate(rate)}), while peer cables have {Rate(peer_rates[index])}"
        elif lane_rates[index] < peer_lane_rates[index] and widths[index] <= FULL_WIDTH:
            reason = (
                f"{speed} ({Rate(lane_rates[index])} per lane), while peer cables have"
                f" {Rate(peer_lane_rates[index])} per lane"
            )
        elif widths[index] == 1 and not (is_breakout or has_single_lane_planes or speed == "1xXDR"):
            reason = f"{speed}: a single lane"
        else:
            continue
        ends = [f"{names.get(end.guid, f'{end.guid:#018x}')}:{end.port}" for end in cable]
        degraded_links.append({"ends": ends, "rate_bps": rate, "reason": reason})
    return degraded_links


def _get_width(cable: Cable) -> int:
    """Return the lane count, or 0 if the speed is unknown."""
    return int(get_cable_speed(cable).partition("x")[0] or 0)


def _is_breakout(cable: Cable, inventory: Inventory) -> bool:
    """Infer whether `cable` is a leg of a split switch port, which a dump does not state.

    The legs have consecutive port numbers, so an adjacent port has the same width, or the other
    half of a two-way split is uncabled.
    """
    width, is_breakout_speed = _get_width(cable), get_cable_speed(cable).endswith(BREAKOUT_SPEEDS)
    if width >= FULL_WIDTH or (width == 1 and not is_breakout_speed):
        return False
    for end in cable:
        if not inventory.is_switch(end.guid):
            continue
        widths = {sibling[0].port: _get_width(sibling) for sibling in inventory.cables_of[end.guid]}
        if width in (widths.get(end.port - 1), widths.get(end.port + 1)):
            return True
        other_half = end.port + 1 if end.port % 2 else end.port - 1
        if width == 2 and is_breakout_speed and other_half not in widths:
            return True
    return False
