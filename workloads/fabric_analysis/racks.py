"""The figures of each rack: a switch, and the adapters that are cabled to it."""

import numpy as np
from msgspec import Struct

from workloads.fabric_analysis.network.patterns import Patterns
from workloads.fabric_analysis.network.ports import DirectedLink, PortGraph
from workloads.memory.state import Floats


class Rack(Struct, frozen=True):
    """Its uplinks are all its cables to other switches."""

    switch: str
    adapter_count: int
    uplink_count: int
    oversubscription: float | None
    """The rate of its adapters' links over that of its uplinks."""
    effective_bisection_bandwidth: float | None
    """Over the flows that its adapters send."""
    all_to_all_load_bps: float | None
    """The load per adapter at which `saturated_link` saturates."""
    saturated_link: DirectedLink | None
    """The first direction of an uplink that saturates."""


def summarize_racks(
    graph: PortGraph, pairings: Patterns, shares: Floats, loads_bps: Floats
) -> list[Rack]:
    """Return the racks, by ascending bisection bandwidth.

    `shares` are those of the flows in `pairings`, and `loads_bps` the ports' all-to-all thresholds.
    """
    sources = graph.adapter_switches[pairings.sources].ravel()
    share_sums = np.bincount(sources, shares.ravel())
    flow_counts = np.bincount(sources, (pairings.sources != pairings.destinations).ravel())
    is_uplink = graph.is_up & graph.is_between_switches & (graph.senders != graph.receivers)
    racks = []
    for switch in np.unique(graph.adapter_switches):
        adapter_ports = graph.adapter_ports[graph.adapter_switches == switch]
        uplinks = np.flatnonzero(is_uplink & (graph.senders == switch))
        uplink_bps = graph.rates_bps[uplinks].sum()
        ports = np.concatenate([uplinks, graph.reverse_ports[uplinks]])
        ports = ports[loads_bps[ports] < np.inf]
        port = ports[loads_bps[ports].argmin()] if len(ports) else None
        racks.append(
            Rack(
                graph.switches[switch],
                len(adapter_ports),
                len(uplinks),
                float(graph.rates_bps[adapter_ports].sum() / uplink_bps) if uplink_bps else None,
                float(share_sums[switch] / flow_counts[switch]) if flow_counts[switch] else None,
                None if port is None else float(loads_bps[port]),
                None if port is None else graph.describe_link(port),
            )
        )
    return sorted(racks, key=lambda rack: rack.effective_bisection_bandwidth or 0)
