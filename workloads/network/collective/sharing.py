"""Which links the messages of one step share, computed from their routes."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from topologies.model import Topology
from topologies.routing.ecmp import FlowHasher
from workloads.memory.paths import get_path_table
from workloads.network.collective.algorithms import Algorithm
from workloads.network.collective.stripes import get_stripe_table


class LinkSharing(NamedTuple):
    bottleneck_link: str
    """The port that needs longest for one step, or the first of several."""
    bottleneck_flow_count: int
    """The flows on it in that step."""
    max_flow_count: int
    """On any port in any step. With 1, no link is shared."""


@lru_cache(maxsize=32)
def find_link_sharing(
    topology: Topology, ranks: tuple[str, ...], algorithm: Algorithm
) -> LinkSharing | None:
    """Return how `algorithm` on the workers `ranks` loads `topology`, or None without fixed paths."""
    if topology.routing == "ecmp":
        return None
    paths, stripes = get_path_table(topology), get_stripe_table(topology)
    hasher = FlowHasher(topology, 0)
    max_load, max_flow_count, bottleneck = 0.0, 0, (0, 0)
    for pairs in algorithm.list_steps():
        ports, shares = [], []
        for src, dst in ((ranks[sender], ranks[receiver]) for sender, receiver in pairs):
            for adapters, share in stripes.find_stripes(src, dst).shares:
                path = paths.find_path(src, dst, hasher.get_next_hash(src, dst, adapters=adapters))
                if not path:
                    return None
                ports.append(path.ports)
                shares.append(share)
        hops, port_count = np.concatenate(ports), len(topology.ports)
        hop_shares = np.repeat(shares, [len(path) for path in ports])
        loads = np.bincount(hops, hop_shares, port_count) / paths.rates_bps
        flow_counts, index = np.bincount(hops, minlength=port_count), int(loads.argmax())
        max_flow_count = max(max_flow_count, int(flow_counts.max()))
        if loads[index] > max_load:
            max_load, bottleneck = loads[index], (index, int(flow_counts[index]))
    return LinkSharing(str(topology.ports[bottleneck[0]]), bottleneck[1], max_flow_count)
