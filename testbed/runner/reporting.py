"""Compute the findings of stored results, for the terminal and for the report."""

import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

from analysis.backend_table import build_backend_table
from analysis.backends import sweeps_backend
from analysis.findings import Section
from analysis.joining import join_sections
from analysis.report.page import render_report
from analysis.report.sweeps import add_sweep_figures
from analysis.report.validity import summarize_validity
from analysis.results import MultipleTopologiesError, Part, Results
from analysis.storage.directory import open_directory
from analysis.storage.table_files import TRIALS_FILE
from testbed.runner.workers import map_in_processes
from testbed.runner.wrapping import print_wrapped
from topologies.errors import InputError
from topologies.parsing.class_loading import ClassLoadError, restrict_class_loading
from workloads.registry import get_workload_class
from workloads.workload import Workload

REPORT = "report.html"
_COLUMN_LOOKUPS = {
    f"DataFrame.{method}"
    for method in ("__getitem__", "dropna", "groupby", "set_index", "sort_values")
}
"""The methods whose `KeyError` means a missing column."""


def build_sections(results: Results) -> dict[str, Section]:
    """Return the findings of each part of `results`, by the part's name."""
    sections = {}
    for stored in results.manifest["parts"]:
        name = stored["name"]
        with restrict_class_loading():
            section = _build_section(stored, results.part(name))
        title = section.title if name == stored["workload"] else f"{section.title}: {name}"
        sentences = [*section.sentences, *stored["notes"]]
        sections[name] = replace(section, title=title, sentences=sentences)
    return sections


def _build_section(stored: dict[str, Any], part: Part) -> Section:
    """Return the findings of `part`, whose entry in the manifest is `stored`."""
    workload_name = stored["workload"]
    if not len(part.trials):
        return Section(workload_name.capitalize(), ["There is no valid result."])
    try:
        workload = get_workload_class(workload_name)
        compute = _compute_findings_by_backend if sweeps_backend(part) else _compute_findings
        section = compute(workload, part)
    except ClassLoadError as error:
        return Section(workload_name, [f"The findings of this part are omitted: {error}."])
    section = add_sweep_figures(section, part, stored["within_group"], stored["columns"])
    if not sweeps_backend(part):
        return section
    table = build_backend_table(part, stored["within_group"], stored["columns"])
    return replace(section, tables=[table, *section.tables]) if table.rows else section


def _compute_findings_by_backend(workload: type[Workload], part: Part) -> Section:
    """Call `workload` once for each back end, so that it cannot average over both."""
    subsets = sorted(part.split_by_column("backend").items())
    return join_sections(
        {f"in the {backend}": _compute_findings(workload, subset) for backend, subset in subsets}
    )


def _compute_findings(workload: type[Workload], part: Part) -> Section:
    try:
        return workload.findings(part)
    except MultipleTopologiesError:
        subsets = part.split_by_topology()
        if len(subsets) == 1:
            raise
        return join_sections(
            {f"on {p.topology.name}": _compute_findings(workload, p) for p in subsets}
        )
    except InputError:
        raise
    except Exception as error:
        raise InputError(_describe_findings_error(error, part)) from error


def _describe_findings_error(error: Exception, part: Part) -> str:
    """Name the line of the workload that raised, and the column if a lookup in `trials` failed."""
    frames = list(traceback.walk_tb(error.__traceback__))
    frame, line_number = next(
        (frame, line_number)
        for frame, line_number in reversed(frames)
        if not frame.f_globals.get("__name__", "").startswith(("pandas.", "numpy."))
    )
    message = (
        f"the findings of {part.name} failed at {frame.f_code.co_filename}:{line_number}:"
        f" {type(error).__name__}: {error}"
    )
    indexes_trials = any(
        frame.f_code.co_qualname in _COLUMN_LOOKUPS
        and set(part.trials) <= set(frame.f_locals["self"])
        for frame, _ in frames
    )
    if isinstance(error, KeyError) and indexes_trials:
        return f"{message}; the results lack the column in {TRIALS_FILE}"
    return message


def write_report(directory: Path, results: Results) -> dict[str, Section]:
    """Write the report of `results` into `directory`, and return its sections."""
    sections = build_sections(results)
    page = render_report(results, sections, map_in_processes)
    with open_directory(directory) as opened:
        opened.write_atomically(REPORT, page.encode())
    return sections


def print_findings(directory: Path, results: Results, sections: dict[str, Section]) -> None:
    """Print `sections`, the validity of `results`, and the report's path in `directory`."""
    blocks = [(section.title, section.sentences) for section in sections.values()]
    for title, sentences in [*blocks, ("Validity", summarize_validity(results))]:
        print(f"\n{title}")
        for text in sentences:
            print_wrapped(text, "- ")
    print(f"\nReport: {directory / REPORT}")
