"""Summary statistics of a topology, as data and as text."""

from collections import Counter
from typing import Any

from topologies.degraded import find_degraded_links
from topologies.model import TIER_NAMES, TIERS, Topology
from topologies.routing.port_tables import describe_routes
from topologies.units import Duration, Rate
lazy from topologies.infiniband.counts import count_site
lazy from topologies.infiniband.machines import Site

MAX_LISTED_DEGRADED_LINKS = 10


def compute_oversubscription(topology: Topology) -> dict[str, float]:
    """Return the ratio of host link to uplink capacity for each rack of `topology` with uplinks."""
    ratios = {}
    for rack in topology.racks:
        if topology.levels[rack] > 1:  # a spine with hosts of its own
            continue
        ports = [port for port in topology.ports_of[rack].values() if port.peer != rack]
        downlink_bps = sum(port.rate_bps for port in ports if port.tier == "host")
        if uplink_bps := sum(port.rate_bps for port in ports if port.tier != "host"):
            ratios[rack] = downlink_bps / uplink_bps
    return ratios


def summarize_topology(topology: Topology) -> dict[str, Any]:
    """Return the summary of `topology`. If it was imported, the counts are those of its dump."""
    node_counts = Counter(node.kind for node in topology.nodes)
    rates = {
        tier: {port.rate_bps for port in topology.ports if port.tier == tier} for tier in TIERS
    }
    summary = {
        "name": topology.name,
        "switches": node_counts["switch"],
        "racks": len(topology.racks),
        "leaves": sum(level == 1 for level in topology.levels.values()),
        "hosts": len(topology.endpoints),
        "metal": node_counts["metal"],
        "vms": node_counts["vm"],
        "workers": len(topology.workers),
        "adapters": sum(
            port.tier == "host" and not topology.levels[port.node] for port in topology.ports
        ),
        "cables": len(topology.links),
        "rates_bps": {tier: sorted(tier_rates) for tier, tier_rates in rates.items() if tier_rates},
        "oversubscription": max(compute_oversubscription(topology).values(), default=None),
        "degraded": find_degraded_links(topology),
        "latency_s": topology.latency_s,
        "mtu": topology.mtu,
        "routing": "tables"
        if topology.tables and topology.routing == "static"
        else topology.routing,
        "routes": describe_routes(topology),
        "incomplete": False,
        "notes": list(topology.notes),
    }
    if tables := topology.tables:
        summary["table_faults"] = [
            {
                "switch": fault.switch,
                "lids": [tables.lids[column] for column in fault.columns],
                "message": tables.describe_fault(fault),
            }
            for fault in tables.faults
        ]
    if origin := topology.origin:
        site = Site(origin.full_inventory or origin.inventory)
        summary |= count_site(site, has_vms=bool(node_counts["vm"]))
    return summary


def describe_topology(topology: Topology) -> list[tuple[str, str]]:
    """Return the summary of `topology` as pairs of label and text."""
    return format_summary(summarize_topology(topology))


def format_summary(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """Return `summary`, of a topology or a dump, as pairs of label and text."""
    lines = [
        ("Topology", summary["name"]),
        ("Switches", f"{summary['switches']:,}"),
        ("Racks", f"{summary['racks']:,}"),
        ("Hosts", f"{summary['hosts']:,}, of which {summary['metal']:,} bare-metal"),
        ("VMs", f"{summary.get('vms', 0):,}"),
        ("Adapters", f"{summary['adapters']:,}"),
        ("Cables", f"{summary['cables']:,}"),
    ]
    for tier, rates in summary.get("rates_bps", {}).items():
        note = " (an assumption, unless you measured it)" if tier == "loopback" else ""
        lines.append(
            (TIER_NAMES[tier].capitalize(), ", ".join(str(Rate(rate)) for rate in rates) + note)
        )
    if max_ratio := summary.get("oversubscription"):
        lines.append(("Oversubscription", f"{max_ratio:.3g}:1 in the worst rack"))
    if "routing" in summary:
        lines.append(("Routing", f"{summary['routing']}, MTU {summary['mtu']}"))
        lines.append(("Routes", summary["routes"]))
        lines.append(("Latency", f"{Duration(summary['latency_s'])} for each transfer"))
    degraded = summary["degraded"]
    for link in degraded[:MAX_LISTED_DEGRADED_LINKS]:
        lines.append(("Degraded", f"{' to '.join(link['ends'])}: {link['reason']}"))
    if omitted_count := len(degraded[MAX_LISTED_DEGRADED_LINKS:]):
        lines.append(("Degraded", f"and {omitted_count:,} more, which --json lists"))
    lines += [("Note", note) for note in summary.get("notes", ())]
    if refusal := summary.get("refusal"):
        lines.append(("Emulation", refusal))
    return lines


def build_node_rows(topology: Topology) -> list[dict[str, str | None]]:
    """Return a row for each node of `topology`. A switch has no address, host or rack."""
    return [
        {
            "name": node.name,
            "kind": node.kind,
            "ip": node.ip,
            "host": topology.host_of(node.name) if node.ip else None,
            "rack": topology.rack_of(node.name) if node.ip else None,
        }
        for node in topology.nodes
    ]
