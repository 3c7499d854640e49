"""The tables of an analysis, each section with its method."""

from collections.abc import Mapping, Sequence

from analysis.findings import Section, Table
from topologies.parsing.host_lists import compress_host_list
from topologies.units import Rate
from workloads.fabric_analysis.analyzer import FabricAnalysis
from workloads.fabric_analysis.failures import FailureRanking
from workloads.fabric_analysis.placement import Placement
from workloads.fabric_analysis.report.sentences import (
    describe_placement,
    format_bisection,
    format_loss,
)
from workloads.fabric_analysis.routings import RoutingResult

MAX_ROWS = 1000
LOADED_LINK_COUNT, WORST_FAILURE_COUNT = 24, 12
MAX_HOST_LIST_LENGTH = 60
SATURATING_LOAD = "Saturates at, all-to-all"


def build_sections(analysis: FabricAnalysis) -> list[Section]:
    """Return the sections of the report on `analysis`."""
    sections = [
        _build_routing_section(analysis),
        _build_threshold_section(analysis),
        _build_link_section(analysis),
        _build_rack_section(analysis),
        _build_failure_section(analysis),
    ]
    if analysis.unrouted:
        sections.insert(0, _build_unrouted_section(analysis))
    if analysis.placement:
        sections.append(_build_placement_section(analysis.placement))
    return sections


def _build_table(title: str, rows: Sequence[Mapping[str, str]], caption: str = "") -> Table:
    if len(rows) > MAX_ROWS:
        caption += f" The first {MAX_ROWS:,} of {len(rows):,}; analysis.json has all."
    return Table(title, rows[:MAX_ROWS], caption.strip())


def _format_rate(rate_bps: float | None) -> str:
    return "" if rate_bps is None else str(Rate(rate_bps))


def _build_unrouted_section(analysis: FabricAnalysis) -> Section:
    rows = [
        {
            "Switch": item.switch,
            "Fault": item.reason,
            "Pairs": f"{item.pair_count:,}",
        }
        for item in analysis.unrouted
    ]
    method = (
        "A pair counts at the switch where its route ends. It loads no link, and has the rate 0 in"
        " the effective bisection bandwidth."
    )
    return Section("Unrouted pairs", [], [], [_build_table("Faults", rows)], [method])


def _build_routing_section(analysis: FabricAnalysis) -> Section:
    rows = [{"Routes": "as analyzed"} | _build_routing_cells(analysis.routing)]
    reasons = []
    for engine in analysis.engines:
        if engine.result:
            rows.append({"Routes": f"OpenSM {engine.engine}"} | _build_routing_cells(engine.result))
        else:
            reasons.append(f"No figure for OpenSM {engine.engine}: {engine.reason}.")
    method = (
        "Effective bisection bandwidth is the mean of a flow's rate over its rate alone, in random"
        " pairings of the adapter ports with traffic both ways. All routes get the same"
        f" {analysis.routing.max_min.pattern_count} pairings, and with credits the first"
        f" {analysis.routing.credit_pattern_count}. The last columns are contention thresholds."
    )
    table = Table("Effective bisection bandwidth and thresholds, computed", rows)
    return Section("Routing", [], [], [table], [*reasons, method])


def _build_routing_cells(result: RoutingResult) -> dict[str, str]:
    cells = {
        "Max-min": format_bisection(result.max_min),
        "Credit": format_bisection(result.credit) if result.credit else "did not converge",
    }
    for threshold in sorted(result.thresholds, key=lambda threshold: threshold.pattern):
        cells[threshold.pattern.capitalize()] = _format_rate(threshold.load_bps)
    notes = []
    if result.credit and (count := result.credit_pattern_count - result.credit.pattern_count):
        notes.append(f"credit omits {count} unconverged")
    if result.unrouted_pair_count:
        notes.append(f"{result.unrouted_pair_count:,} unrouted pairs")
    return cells | {"Note": "; ".join(notes)} if notes else cells


def _build_threshold_section(analysis: FabricAnalysis) -> Section:
    rows = [
        {
            "Traffic": threshold.pattern,
            "Load per adapter port": _format_rate(threshold.load_bps),
            "Link that saturates": str(threshold.link),
            "Its flows": f"{threshold.flow_count:,.0f}",
            "Patterns": f"{threshold.pattern_count:,}",
            "Range": " to ".join(dict.fromkeys(map(_format_rate, threshold.load_range_bps))),
        }
        for threshold in analysis.routing.thresholds
    ]
    method = (
        "Every adapter port offers the same steady payload rate, and the threshold is the rate that"
        " fills the first link. Bursty traffic queues earlier. Of the random permutations, the median"
        " is shown. A shift sends from port i to port i + k, in the order of the racks; the worst k is"
        " shown, and large fabrics get a sample of k. Other links may saturate at the same load."
    )
    return Section("Contention thresholds", [], [], [Table("Thresholds, computed", rows)], [method])


def _build_link_section(analysis: FabricAnalysis) -> Section:
    loaded = [
        {
            "Link": str(link),
            "Rate": _format_rate(link.rate_bps),
            "Routes": f"{link.route_count:,.0f}",
            SATURATING_LOAD: _format_rate(link.all_to_all_load_bps),
        }
        for link in analysis.links[:LOADED_LINK_COUNT]
        if link.route_count
    ]
    trunks = [
        {
            "Switch": trunk.switch,
            "To": trunk.peer,
            "Cables": str(trunk.cable_count),
            "Comparable switches have": str(trunk.expected_cable_count),
            "An uplink saturates at, all-to-all": _format_rate(trunk.all_to_all_load_bps),
        }
        for trunk in analysis.short_trunks
    ]
    degraded = [
        {
            "Cable": " to ".join(cable.ends),
            "Evidence": cable.reason,
            SATURATING_LOAD: _format_rate(cable.all_to_all_load_bps),
        }
        for cable in analysis.degraded_cables
    ]
    idle = [
        {"Link": str(link), "Rate": _format_rate(link.rate_bps)}
        for link in analysis.links
        if not link.route_count
    ]
    tables = [
        _build_table("Uneven cabling", trunks),
        _build_table("Degraded cables", degraded),
        _build_table("Idle links", idle, "No route between two adapter ports crosses them."),
        Table("Most loaded links for their rate, computed", loaded),
    ]
    absent = [table.title.lower() for table in tables[:-1] if not table.rows]
    method = (
        "A link saturates at the given computed load per adapter port. Switches are comparable if"
        " they are on one level and share most of their upper neighbors."
    )
    return Section(
        "Links", [f"None found: {', '.join(absent)}."] if absent else [], [], tables, [method]
    )


def _build_rack_section(analysis: FabricAnalysis) -> Section:
    rows = [
        {
            "Switch": rack.switch,
            "Adapter ports": str(rack.adapter_count),
            "Uplinks": str(rack.uplink_count),
            "Oversubscription": f"{rack.oversubscription:.3g}:1" if rack.oversubscription else "",
            "Bisection": ""
            if (share := rack.effective_bisection_bandwidth) is None
            else f"{share:.3f}",
            "First link to saturate": str(rack.saturated_link or ""),
            SATURATING_LOAD: _format_rate(rack.all_to_all_load_bps),
        }
        for rack in analysis.racks
    ]
    method = (
        "Each switch with adapters is a rack here, and its uplinks are its cables to other switches."
        " Its bisection bandwidth is that of the flows which its adapters send, with max-min sharing."
    )
    return Section(
        "Racks", [], [], [_build_table(f"{len(rows):,} racks, computed", rows)], [method]
    )


def _build_failure_section(analysis: FabricAnalysis) -> Section:
    tables = [
        *_build_failure_tables("Switch", analysis.switch_failures),
        *_build_failure_tables("Cable", analysis.cable_failures),
    ]
    method = (
        "The loss is the share of the effective bisection bandwidth with max-min sharing, on the same"
        " pairings before and after. Only the broken routes are recomputed, and an adapter that does"
        " not reach the largest remaining part of the fabric has the rate 0. A node is cut off if that"
        " holds for all its adapters. Where intervals overlap, the order may be due to the pairings."
    )
    return Section("Failures", [], [], tables, [method])


def _build_failure_tables(subject: str, ranking: FailureRanking) -> list[Table]:
    rows = [
        {
            subject: str(failure.switch or failure.cable),
            "Bandwidth lost": "{} ({} to {})".format(
                *map(format_loss, (failure.bandwidth_loss, *failure.bandwidth_loss_interval))
            ),
            "Routes": f"{failure.route_count:,.0f}",
            "Nodes cut off": _format_nodes(failure.cut_off_nodes),
        }
        for failure in ranking.failures
    ]
    caption = f"Over {ranking.pattern_count} pairings."
    if len(rows) < ranking.candidate_count:
        caption += (
            f" Only {len(rows):,} of {ranking.candidate_count:,} were computed: those that cut off the"
            " most nodes, those with the most routes, and a random sample."
        )
    return [
        Table(f"{subject} failures, computed: the worst", rows[:WORST_FAILURE_COUNT], caption),
        _build_table(f"The other {len(rows[WORST_FAILURE_COUNT:]):,}", rows[WORST_FAILURE_COUNT:]),
    ]


def _format_nodes(nodes: list[str]) -> str:
    host_list = compress_host_list(nodes)
    is_listed = nodes and len(host_list) <= MAX_HOST_LIST_LENGTH
    return f"{len(nodes):,}: {host_list}" if is_listed else f"{len(nodes):,}"


def _build_placement_section(placement: Placement) -> Section:
    rows = [
        {"Nodes": name, "Per node": "{} ({} to {})".format(*map(Rate, (mean_bps, *interval_bps)))}
        for name, mean_bps, interval_bps in (
            ("the best found", placement.bandwidth_bps, placement.bandwidth_interval_bps),
            ("random", placement.random_bandwidth_bps, placement.random_bandwidth_interval_bps),
        )
    ]
    method = (
        "The job's adapter ports send in random pairings, and the fabric is otherwise idle. The search"
        " starts from neighboring racks and from scattered nodes, then moves nodes while that helps,"
        " so it may miss the optimum. The figures come from other pairings than the search's."
    )
    table = Table("Payload rate, computed", rows)
    return Section("Nodes for a job", [describe_placement(placement)], [], [table], [method])
