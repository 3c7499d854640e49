"""The findings of an analysis as short sentences, the worst first."""

from collections import Counter
from collections.abc import Iterator

from topologies.units import Rate, format_count
from workloads.fabric_analysis.analyzer import FabricAnalysis
from workloads.fabric_analysis.cabling import DegradedCable, ShortTrunk
from workloads.fabric_analysis.failures import Failure, FailureRanking
from workloads.fabric_analysis.placement import Placement
from workloads.fabric_analysis.routings import Bisection, RoutingResult
from workloads.fabric_analysis.thresholds import Threshold

MAX_LISTED_ITEMS = 3


def list_findings(analysis: FabricAnalysis) -> list[str]:
    """Return the findings: missing routes, a defect that sets the all-to-all threshold, the rest."""
    defects = [*_describe_short_trunks(analysis), *_describe_degraded_cables(analysis)]
    return [
        *_describe_unrouted_pairs(analysis),
        *(text for text, is_limiting in defects if is_limiting),
        *_describe_thresholds(analysis),
        _describe_bisection(analysis.routing),
        *_describe_engines(analysis),
        _describe_switch_failures(analysis.switch_failures),
        _describe_cable_failures(analysis),
        *(text for text, is_limiting in defects if not is_limiting),
        *_describe_links(analysis),
        *([describe_placement(analysis.placement)] if analysis.placement else []),
    ]


def describe_confirmation(analysis: FabricAnalysis) -> str:
    """Return the sentence that introduces the command of the confirmation."""
    confirmation, threshold = analysis.confirmation, analysis.confirmation.threshold
    flows = format_count(confirmation.flow_count, "flow")
    if confirmation.flow_count < threshold.flow_count:
        flows = (
            f"a sample of {confirmation.flow_count} of the link's {threshold.flow_count:,.0f} flows"
        )
    return (
        f"To confirm the {threshold.pattern} threshold of {Rate(threshold.load_bps)} by emulation,"
        f" with {flows} in {format_count(len(confirmation.racks), 'rack')} on the same routes:"
    )


def format_bisection(bisection: Bisection) -> str:
    """Return the mean of `bisection` with its interval."""
    return "{:.3f} ({:.3f} to {:.3f})".format(bisection.mean, *bisection.interval)


def format_loss(fraction: float) -> str:
    """Return `fraction` as a percentage. One cable of a large fabric costs far less than 1%."""
    return format(fraction, "z.1%" if abs(fraction) >= 0.01 or not fraction else "z.3%")


def _join_first(items: list[str], separator: str = "; ") -> str:
    omitted_count = len(items[MAX_LISTED_ITEMS:])
    suffix = [f"and {omitted_count:,} more"] if omitted_count else []
    return separator.join(items[:MAX_LISTED_ITEMS] + suffix)


def _format_number(count: int, noun: str) -> str:
    return format_count(count, noun) if count else f"no {noun}"


def _describe_unrouted_pairs(analysis: FabricAnalysis) -> Iterator[str]:
    if analysis.unrouted:
        items = [f"switch {item.switch} {item.reason}" for item in analysis.unrouted]
        yield (
            f"No route for {format_count(analysis.unrouted_pair_count, 'ordered pair')} of adapter"
            f" ports (computed): {_join_first(items)}."
        )


def _describe_short_trunks(analysis: FabricAnalysis) -> Iterator[tuple[str, bool]]:
    if trunks := analysis.short_trunks:
        items = [
            f"{trunk.switch} has {_format_number(trunk.cable_count, 'cable')} to {trunk.peer} where"
            f" comparable switches have {trunk.expected_cable_count}"
            for trunk in trunks
        ]
        text = f"Uneven cabling: {_join_first(items)}."
        yield _add_defect_load(text, trunks[0], f"An uplink of {trunks[0].switch}", analysis)


def _describe_degraded_cables(analysis: FabricAnalysis) -> Iterator[tuple[str, bool]]:
    if cables := analysis.degraded_cables:
        ends, reason = " to ".join(cables[0].ends), cables[0].reason
        text = f"{format_count(len(cables), 'degraded cable')}, the worst: {ends}, {reason}."
        yield _add_defect_load(text, cables[0], "It", analysis)


def _add_defect_load(
    text: str, defect: ShortTrunk | DegradedCable, subject: str, analysis: FabricAnalysis
) -> tuple[str, bool]:
    """Return `text` with the load that saturates `defect`, and whether that limits the fabric."""
    if defect.all_to_all_load_bps:
        text += (
            f" {subject} saturates at a computed {Rate(defect.all_to_all_load_bps)} of all-to-all"
            f" traffic per {_get_sender_noun(analysis)}"
        )
        text += ", and no link does so earlier." if defect.is_limiting else "."
    return text, defect.is_limiting


def _get_sender_noun(analysis: FabricAnalysis) -> str:
    return "node" if analysis.adapter_count == analysis.node_count else "adapter port"


def _describe_thresholds(analysis: FabricAnalysis) -> Iterator[str]:
    thresholds = analysis.routing.thresholds
    yield from (_describe_threshold(t, analysis) for t in thresholds if t.is_between_switches)
    if uncontended := [t for t in thresholds if not t.is_between_switches]:
        yield (
            f"No link between switches saturates before an adapter's own link, with"
            f" {' or '.join(t.pattern for t in uncontended)} traffic. {uncontended[0].link} does so at"
            f" a computed {Rate(uncontended[0].load_bps)} per {_get_sender_noun(analysis)}."
        )


def _describe_threshold(threshold: Threshold, analysis: FabricAnalysis) -> str:
    count = threshold.pattern_count
    subject = {
        "all-to-all": "All-to-all",
        "permutation": f"Random permutations (the median of {count})",
        "shift": f"Shift by {threshold.shift_distance} (the worst of {count:,} computed)",
    }[threshold.pattern]
    load = f"{Rate(threshold.load_bps)} per {_get_sender_noun(analysis)}"
    return (
        f"{subject}: contention begins at a computed {load},"
        f" {threshold.load_bps / analysis.adapter_goodput_bps:.0%} of the most common adapter rate."
        f" {threshold.link} saturates, with {format_count(threshold.flow_count, 'flow')}."
    )


def _describe_bisection(routing: RoutingResult) -> str:
    text = (
        f"Effective bisection bandwidth, computed with 95% intervals: {format_bisection(routing.max_min)}"
        " with max-min sharing"
    )
    if not routing.credit:
        return f"{text}. With credits the solver converges for too few patterns."
    text += f", and {format_bisection(routing.credit)} with credits"
    if routing.credit.pattern_count < routing.credit_pattern_count:
        text += (
            f", over the {routing.credit.pattern_count} of {routing.credit_pattern_count} patterns"
            " that converge"
        )
    return f"{text}."


def _describe_engines(analysis: FabricAnalysis) -> Iterator[str]:
    results = [(engine.engine, engine.result) for engine in analysis.engines if engine.result]
    results.sort(key=lambda item: -item[1].max_min.mean)
    sentences = []
    if results:
        means = ", ".join(
            f"{name} {result.max_min.mean:.3f}"
            + (f" with {count:,} unrouted pairs" if (count := result.unrouted_pair_count) else "")
            for name, result in results
        )
        sentences.append(f"With OpenSM's engines and max-min sharing, computed: {means}.")
    names_by_reason: dict[str, list[str]] = {}
    for engine in analysis.engines:
        if engine.reason:
            names_by_reason.setdefault(engine.reason, []).append(engine.engine)
    for reason, names in names_by_reason.items():
        sentences.append(f"No figure for {', '.join(names)}: {reason}.")
    if sentences:
        yield " ".join(sentences)


def _describe_failure(failure: Failure) -> str:
    nodes = _format_number(len(failure.cut_off_nodes), "node")
    loss = format_loss(failure.bandwidth_loss)
    return f"{failure.switch or failure.cable} costs {loss} and cuts off {nodes}"


def _describe_ranking(ranking: FailureRanking, noun: str, others: list[Failure]) -> str:
    """Describe the first failure of `ranking`, the one that cuts off most nodes, and `others`."""
    most_cut_off = max(ranking.failures, key=lambda failure: len(failure.cut_off_nodes))
    selected = [ranking.failures[0], most_cut_off, *others]
    items = [_describe_failure(failure) for failure in ranking.failures if failure in selected]
    scope = f"all {ranking.candidate_count:,}"
    if len(ranking.failures) < ranking.candidate_count:
        scope = (
            f"the most loaded and a sample, {len(ranking.failures)} of {ranking.candidate_count:,}"
        )
    return f"Worst {noun} failures, in computed bisection bandwidth ({scope}): {'; '.join(items)}."


def _describe_switch_failures(ranking: FailureRanking) -> str:
    without_nodes = [failure for failure in ranking.failures if not failure.cut_off_nodes]
    return _describe_ranking(ranking, "switch", without_nodes[:1])


def _describe_cable_failures(analysis: FabricAnalysis) -> str:
    ranking, switches = analysis.cable_failures, {link.node for link in analysis.links}
    between_switches = [f for f in ranking.failures if f.cable and f.cable.node in switches]
    return _describe_ranking(ranking, "cable", between_switches[:1])


def _describe_links(analysis: FabricAnalysis) -> Iterator[str]:
    if not analysis.links:
        return
    counts, busiest = [link.route_count for link in analysis.links], analysis.links[0]
    yield (
        f"The {len(counts):,} directed links between switches carry a computed {min(counts):,.0f} to"
        f" {max(counts):,.0f} routes. The most loaded for its rate is {busiest}, with"
        f" {busiest.route_count:,.0f}."
    )
    if idle_counts := Counter(link.node for link in analysis.links if not link.route_count):
        items = [f"{count:,} from {node}" for node, count in idle_counts.most_common()]
        yield (
            f"Idle links, which carry no route (computed): {idle_counts.total():,} in all;"
            f" {_join_first(items, ', ')}."
        )


def describe_placement(placement: Placement) -> str:
    """Return the sentence with the host list of `placement`."""
    return (
        f"The best {placement.node_count:,} nodes that the search found get a computed"
        f" {Rate(placement.bandwidth_bps)} each in random pairings, and a random choice"
        f" {Rate(placement.random_bandwidth_bps)}. The gain is {placement.gain:z.0%}:"
        f" {placement.host_list}"
    )
