"""An analysis as sentences, tables and an HTML page."""

from analysis.report.fabric import build_fabric_figure
from analysis.report.templates import render_template
from topologies.exporters.drawing import ColorScale
from topologies.model import Topology
from topologies.summary import describe_topology
from workloads.fabric_analysis.analyzer import FabricAnalysis
from workloads.fabric_analysis.report.sentences import describe_confirmation, list_findings
from workloads.fabric_analysis.report.tables import build_sections


def render_analysis(analysis: FabricAnalysis, topology: Topology) -> str:
    """Return the report on the `analysis` of `topology`, as one self-contained page."""
    route_counts = {(link.node, link.port): link.route_count for link in analysis.links}
    figure = build_fabric_figure(
        "Routes on the links between switches",
        "Computed: the ordered pairs of adapter ports whose route crosses each link.",
        topology,
        route_counts,
        ColorScale("Routes", max(route_counts.values(), default=0)),
    )
    return render_template(
        "page.html",
        __name__,
        analysis=analysis,
        findings=list_findings(analysis),
        confirmation=describe_confirmation(analysis),
        figure=figure if route_counts else None,
        sections=build_sections(analysis),
        description=describe_topology(topology),
    )
