"""Export of the report's figures and tables as separate files."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from analysis.findings import Section
from analysis.report.plots import render_figure
from analysis.report.utilization import build_utilization_figures
from analysis.report.validity import build_agreement_chart, build_validity_tables
from analysis.results import Results
from analysis.storage.directory import open_directory
from analysis.storage.table_files import encode_csv

MAX_SLUG_LENGTH = 80


class _ExportedFile(NamedTuple):
    title: str
    suffix: str
    content: bytes


def write_figures(
    directory: Path, results: Results, sections: Mapping[str, Section], file_format: str
) -> None:
    """Write the figures of `sections` and `results` into `directory`, in `file_format`.

    Topology drawings are always SVG.
    """
    files = []
    for part_name, section in sections.items():
        figures = list(section.figures)
        if utilization := build_utilization_figures(results, results.part(part_name)):
            figures.append(utilization.time_chart)
            drawing = utilization.fabric.svg.encode()
            files.append(_ExportedFile(f"{part_name} fabric", "svg", drawing))
        for figure in figures:
            content = render_figure(figure, file_format)
            files.append(_ExportedFile(f"{part_name} {figure.title}", file_format, content))
    if chart := build_agreement_chart(results):
        files.append(_ExportedFile(chart.title, file_format, render_figure(chart, file_format)))
    _write_numbered_files(directory, files)


def write_tables(directory: Path, results: Results, sections: Mapping[str, Section]) -> None:
    """Write the tables of `sections` and the validity tables of `results` into `directory`."""
    tables = [(name, table) for name, section in sections.items() for table in section.tables]
    tables += [("validity", table) for table in build_validity_tables(results)]
    files = [
        _ExportedFile(f"{name} {table.title}", "csv", encode_csv(pd.DataFrame(table.rows)))
        for name, table in tables
    ]
    _write_numbered_files(directory, files)


def _write_numbered_files(path: Path, files: list[_ExportedFile]) -> None:
    with open_directory(path.parent) as parent, parent.open_subdirectory(path.name) as directory:
        for number, file in enumerate(files, 1):
            slug = re.sub(r"[^a-z0-9]+", "-", file.title.lower())[:MAX_SLUG_LENGTH].strip("-")
            directory.write_atomically(f"{number:02}-{slug}.{file.suffix}", file.content)
