"""The report as one self-contained HTML page. It has no code for a specific workload."""

from collections.abc import Mapping

from analysis.backends import (
    describe_backends,
    list_data_planes,
    list_sharing_models,
    select_network_trials,
)
from analysis.findings import Section
from analysis.report.inputs import build_input_tables, summarize_inputs
from analysis.report.templates import FigureMapper, render_template
from analysis.report.utilization import build_utilization_figures
from analysis.report.validity import (
    build_agreement_chart,
    build_validity_tables,
    summarize_validity,
)
from analysis.results import Results
from topologies.summary import describe_topology

MAX_FIGURES_PER_PART = 48


def render_report(
    results: Results, sections: Mapping[str, Section], mapper: FigureMapper = map
) -> str:
    """Return the HTML report of `results`, whose figures are rendered through `mapper`.

    `sections` holds the findings by part name.
    """
    trials = results.trials
    # Topologies to which a workload added nodes are drawn, but not described.
    extended_topology_names = set(trials.get("fabric", ()))
    is_complete = len(trials) == results.manifest["planned_trials"]
    emulated_trials = select_network_trials(trials, "emulation")
    return render_template(
        "template.html",
        mapper=mapper,
        manifest=results.manifest,
        sections=sections,
        max_figures=MAX_FIGURES_PER_PART,
        utilization={
            name: build_utilization_figures(results, results.part(name)) for name in sections
        },
        notes=dict.fromkeys(
            note for topology in results.topologies.values() for note in topology.notes
        ),
        validity_sentences=summarize_validity(results),
        is_complete_and_valid=is_complete and bool(trials["valid"].all()),
        agreement_chart=build_agreement_chart(results),
        validity_tables=build_validity_tables(results),
        input_summary=summarize_inputs(results.manifest),
        input_tables=build_input_tables(results.manifest),
        topology_descriptions=[
            describe_topology(topology)
            for name, topology in results.topologies.items()
            if name not in extended_topology_names
        ],
        backends=describe_backends(trials),
        is_emulated=not emulated_trials.empty,
        scale_ranges={
            column: (emulated_trials[column].min(), emulated_trials[column].max())
            for column in ("scale", "byte_scale")
            if column in emulated_trials
        },
        data_planes=list_data_planes(results),
        sharing_models=list_sharing_models(trials),
    )
