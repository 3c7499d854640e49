"""Search for traffic that saturates a port of one tier before any other port."""

import random
from collections import Counter
from typing import NamedTuple

from topologies.model import TIER_NAMES, Port, Tier, Topology
from topologies.routing import Routes, routes
from workloads.memory.estimates import Pair
from workloads.workload import NotApplicableError

MAX_PAIRS = 16
MAX_PAIRS_ON_FAST_PORT = 256
"""The limit for a port that needs many transfers to saturate it."""
MAX_CANDIDATE_PORTS = 8
MAX_DESTINATIONS = 32
MAX_SOURCES = 4 * MAX_DESTINATIONS
MAX_OTHER_TIER_UTILIZATION = 0.9
"""The limit for the ports of other tiers while the bottleneck is saturated."""


class Bottleneck(NamedTuple):
    """A port, and the traffic that saturates it first."""

    port: Port
    pairs: list[Pair]
    """Equal traffic between these pairs saturates the port."""
    transfers_to_saturate: float
    """1, unless a slower port on its path limits each transfer."""


def find_bottleneck(topology: Topology, tier: Tier, seed: int) -> Bottleneck:
    """Return one of the slowest ports of `tier` in `topology` that can saturate first.

    `seed` selects among them. Raise `NotApplicableError` if there is none.
    """
    rng = random.Random(seed)
    if tier == "loopback":
        return _find_loopback_bottleneck(topology, rng)
    tier_name = TIER_NAMES[tier]
    if not any(port.tier == tier for port in topology.ports):
        raise NotApplicableError(f"The {tier_name} were skipped: the topology has none.")
    if topology.routing == "ecmp" and tier != "host":
        raise NotApplicableError(
            f"The {tier_name} were skipped: ECMP cannot direct traffic to a specific port."
        )
    routing = routes(topology)
    workers = [rng.choice(names) for names in topology.workers_on.values() if names]
    rng.shuffle(workers)
    for port in _list_routed_ports(routing, workers, tier)[:MAX_CANDIDATE_PORTS]:
        if bottleneck := _select_pairs(port, _find_paths_through(routing, workers, port)):
            return bottleneck
    raise NotApplicableError(
        f"The {tier_name} cannot be the first to saturate: other links saturate before them."
    )


def _find_loopback_bottleneck(topology: Topology, rng: random.Random) -> Bottleneck:
    ports = [
        port
        for port in topology.ports
        if port.tier == "loopback" and len(topology.workers_on[port.node]) > 1
    ]
    if not ports:
        raise NotApplicableError("The loopback was skipped: no host has two VMs.")
    port = min(rng.sample(ports, len(ports)), key=lambda port: port.rate_bps)
    vms = topology.workers_on[port.node][:MAX_PAIRS]
    return Bottleneck(port, list(zip(vms, vms[1:] + vms[:1], strict=True)), 1)


def _find_path(routing: Routes, src: str, dst: str) -> list[Port]:
    """Return the ports that every transfer between the first adapters of `src` and `dst` crosses."""
    ports = routing.get_flow_ports(src, dst, 0)
    return ports.required if ports else []


def _list_routed_ports(routing: Routes, workers: list[str], tier: Tier) -> list[Port]:
    """Return the ports of `tier` on paths between `workers`, slowest first."""
    ports = dict.fromkeys(
        port
        for dst in workers[:MAX_DESTINATIONS]
        for src in workers[:MAX_SOURCES]
        for port in _find_path(routing, src, dst)
        if port.tier == tier
    )
    return sorted(ports, key=lambda port: port.rate_bps)


def _find_paths_through(routing: Routes, workers: list[str], port: Port) -> dict[Pair, list[Port]]:
    destinations = [dst for dst in workers if routing.is_next_hop(port, dst)][:MAX_DESTINATIONS]
    paths = {}
    for dst in destinations:
        for src in workers:
            path = _find_path(routing, src, dst)
            if port in path:
                paths[src, dst] = path
    return paths


def _select_pairs(port: Port, paths: dict[Pair, list[Port]]) -> Bottleneck | None:
    """Greedily add the pair of `paths` that loads the ports other than `port` least.

    Return the prefix of that sequence with the lowest utilization of other ports, or None if every
    prefix saturates another port first.
    """
    path_rates_bps = {pair: min(hop.rate_bps for hop in path) for pair, path in paths.items()}
    max_rate_bps = max(path_rates_bps.values())
    candidates = [pair for pair in paths if path_rates_bps[pair] == max_rate_bps]
    transfers_to_saturate = port.rate_bps / max_rate_bps
    max_pair_count = max(MAX_PAIRS, min(4 * transfers_to_saturate, MAX_PAIRS_ON_FAST_PORT))
    flow_counts: Counter[Port] = Counter()

    def compute_load(hop: Port, flow_count: int) -> float:
        return flow_count * port.rate_bps / hop.rate_bps

    def compute_cost(pair: Pair) -> list[float]:
        loads = (compute_load(hop, flow_counts[hop] + 1) for hop in paths[pair] if hop != port)
        return sorted(loads, reverse=True)

    pairs: list[Pair] = []
    best_pairs: list[Pair] = []
    best_utilization = float("inf")
    while len(pairs) < max_pair_count:
        pairs.append(min(candidates, key=compute_cost))
        flow_counts.update(paths[pairs[-1]])
        utilization = {
            hop: compute_load(hop, flow_count) / len(pairs)
            for hop, flow_count in flow_counts.items()
            if hop != port
        }
        saturates_first = all(
            value <= (1 if hop.tier == port.tier else MAX_OTHER_TIER_UTILIZATION)
            for hop, value in utilization.items()
        )
        max_utilization = max(utilization.values(), default=0)
        if saturates_first and max_utilization < best_utilization - 1e-9:
            best_pairs, best_utilization = list(pairs), max_utilization
    return Bottleneck(port, best_pairs, transfers_to_saturate) if best_pairs else None
