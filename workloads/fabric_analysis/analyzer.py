"""The whole analysis of a fabric, and its result. `analyze --json` prints that."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from topologies.errors import InputError
from topologies.infiniband.machines import Site
from topologies.model import Topology
from topologies.routing.port_tables import describe_routes
from workloads.fabric_analysis import cabling, failures
from workloads.fabric_analysis.confirmation import Confirmation, build_confirmation
from workloads.fabric_analysis.network.engines import ENGINES, build_site, compute_engine_tables
from workloads.fabric_analysis.network.forwarding import (
    Forwarding,
    TableForwarding,
    build_forwarding,
)
from workloads.fabric_analysis.network.paths import RouteCounts
from workloads.fabric_analysis.network.patterns import Patterns, draw_pairings, list_adapters
from workloads.fabric_analysis.network.ports import DirectedLink, PortGraph
from workloads.fabric_analysis.placement import Placement, find_placement
from workloads.fabric_analysis.racks import Rack, summarize_racks
from workloads.fabric_analysis.routings import RoutingResult, evaluate_routing
from workloads.fabric_analysis.thresholds import Saturation, compute_all_to_all_loads
from workloads.memory.state import Floats

SEED = 1
PAIRING_FLOWS, MIN_PAIRINGS, MAX_PAIRINGS = 100_000, 48, 600
"""The mean over more adapters varies less, so a larger fabric needs fewer pairings."""


class LinkLoad(DirectedLink, frozen=True):
    """A link between switches, and the ordered pairs of adapter ports whose route crosses it."""

    route_count: float
    """An integer, except for the expected values under ECMP."""
    all_to_all_load_bps: float | None
    """The load per adapter that saturates it."""


class UnroutedDestination(Struct, frozen=True):
    """The routes of `pair_count` pairs to `port` of `node` end at `switch`."""

    switch: str
    lid: int | None
    node: str
    port: int
    pair_count: int
    reason: str
    """A predicate of the switch, such as `has no entry for LID 7 (0x0007, n1)`."""


class EngineResult(Struct, frozen=True):
    """The figures under one of OpenSM's engines, or the `reason` why there are none."""

    engine: str
    result: RoutingResult | None = None
    reason: str = ""


class FabricAnalysis(Struct, frozen=True, kw_only=True):
    """Every figure is computed. The lists start with the worst item."""

    topology: str
    routes: str
    """Whose routes these are."""
    notes: tuple[str, ...]
    node_count: int
    adapter_count: int
    adapter_goodput_bps: float
    """The payload rate of the most common adapter link."""
    effective_bisection_bandwidth: float
    unrouted_pair_count: int
    unrouted: list[UnroutedDestination]
    routing: RoutingResult
    engines: list[EngineResult]
    short_trunks: list[cabling.ShortTrunk]
    degraded_cables: list[cabling.DegradedCable]
    placement: Placement | None
    confirmation: Confirmation
    report: str = ""
    """The path of the report."""
    racks: list[Rack]
    switch_failures: failures.FailureRanking
    cable_failures: failures.FailureRanking
    links: list[LinkLoad]


def analyze_fabric(
    topology: Topology, job_node_count: int | None = None, engines: Sequence[str] = ENGINES
) -> tuple[FabricAnalysis, dict[str, str]]:
    """Return the analysis of `topology`, and the files of its confirmation by name.

    It includes the best `job_node_count` nodes for a job, and the figures of OpenSM's `engines`.
    """
    graph = PortGraph(topology)
    _check_input(graph, job_node_count)
    adapter_count = len(graph.adapter_ports)
    pairing_count = int(np.clip(PAIRING_FLOWS // adapter_count, MIN_PAIRINGS, MAX_PAIRINGS))
    pairing_rng, failure_rng, flow_rng, placement_rng = np.random.default_rng(SEED).spawn(4)
    pairings = draw_pairings(graph, list_adapters(graph), pairing_count, pairing_rng)
    with ThreadPoolExecutor(len(ENGINES)) as executor:
        site = executor.submit(build_site, topology)
        futures = [
            executor.submit(_evaluate_engine, graph, site, pairings, name) for name in engines
        ]
        import_module("numba")  # while OpenSM runs; static routing then uses it too
        forwarding = build_forwarding(graph)
        routing, route_counts, rates, saturations = evaluate_routing(forwarding, pairings, SEED)
        if not saturations:
            raise InputError(f"{topology.name}: the tables route no pair of adapter ports")
        loads_bps = compute_all_to_all_loads(graph, route_counts.by_port)
        short_trunks = cabling.find_short_trunks(graph, loads_bps)
        degraded_cables = cabling.find_degraded_cables(graph, loads_bps)
        has_limiting_defect = any(x.is_limiting for x in short_trunks + degraded_cables)
        saturation = _select_worst(forwarding, saturations, has_limiting_defect)
        confirmation, files = build_confirmation(forwarding, saturation, flow_rng)
        failure_inputs = forwarding, pairings, route_counts.by_port, failure_rng
        analysis = FabricAnalysis(
            topology=topology.name,
            routes=describe_routes(topology),
            notes=topology.notes,
            node_count=len(np.unique(graph.adapter_nodes)),
            adapter_count=adapter_count,
            adapter_goodput_bps=graph.nominal_rate_bps * topology.efficiency,
            effective_bisection_bandwidth=routing.max_min.mean,
            unrouted_pair_count=routing.unrouted_pair_count,
            unrouted=_list_unrouted(graph, route_counts),
            routing=routing,
            short_trunks=short_trunks,
            degraded_cables=degraded_cables,
            placement=find_placement(forwarding, job_node_count, placement_rng)
            if job_node_count
            else None,
            confirmation=confirmation,
            racks=summarize_racks(graph, pairings, rates.shares, loads_bps),
            switch_failures=failures.rank_switch_failures(*failure_inputs),
            cable_failures=failures.rank_cable_failures(*failure_inputs),
            links=_list_links(graph, route_counts.by_port, loads_bps),
            engines=[future.result() for future in futures],
        )
    return analysis, files


def _check_input(graph: PortGraph, job_node_count: int | None) -> None:
    name, node_count = graph.topology.name, len(np.unique(graph.adapter_nodes))
    if all(len(plane) < 2 for plane in graph.adapters_by_plane):
        raise InputError(
            f"{name} has no two adapter ports that a switch connects: nothing to analyze"
        )
    if job_node_count is not None and not 2 <= job_node_count <= node_count:
        raise InputError(
            f"nodes is {job_node_count}; expected at least 2, and at most the {node_count:,} of {name}"
        )


def _evaluate_engine(
    graph: PortGraph, site: Future[Site], pairings: Patterns, engine: str
) -> EngineResult:
    try:
        tables = compute_engine_tables(graph.topology, site.result(), engine)
    except InputError as error:
        return EngineResult(engine, reason=str(error).rstrip("."))
    return EngineResult(
        engine, evaluate_routing(TableForwarding(graph, tables), pairings, SEED).result
    )


def _select_worst(
    forwarding: Forwarding, saturations: list[Saturation], has_limiting_defect: bool
) -> Saturation:
    """Return the all-to-all threshold if a defect of the cabling sets it, or else the lowest.

    Forwarding tables cannot hold ECMP's paths for several flows to one destination.
    """
    if forwarding.graph.topology.routing == "ecmp":
        return next(item for item in saturations if item.pattern)
    return next(item for item in saturations if not (has_limiting_defect and item.pattern))


def _list_links(graph: PortGraph, route_counts: Floats, loads_bps: Floats) -> list[LinkLoad]:
    ports = np.flatnonzero(graph.is_between_switches)
    links = []
    for port in ports[np.argsort(loads_bps[ports], kind="stable")]:
        count = round(float(route_counts[port]), 6)
        load_bps = float(loads_bps[port]) if count else None
        route_count = int(count) if count.is_integer() else count
        fields = asdict(graph.describe_link(port))
        links.append(LinkLoad(**fields, route_count=route_count, all_to_all_load_bps=load_bps))
    return links


def _list_unrouted(graph: PortGraph, route_counts: RouteCounts) -> list[UnroutedDestination]:
    tables, items = graph.topology.tables, []
    reasons = {
        (fault.switch, column): fault.reason
        for fault in (tables.faults if tables else ())
        for column in fault.columns
    }
    for (switch, adapter), pair_count in route_counts.unrouted.most_common():
        name, (node, number) = graph.switches[switch], graph.ports[graph.adapter_ports[adapter]][:2]
        lid, reason = None, f"has no route to {node}"
        if tables:
            column = tables.ports.columns[node, number]
            lid = tables.lids[column]
            destination = f"LID {lid} ({lid:#06x}, {node})"
            reason = reasons.get((name, column), "has no route to {}").replace("{}", destination)
        items.append(UnroutedDestination(name, lid, node, number, pair_count, reason))
    return items
