"""Analyze a fabric, write the directory with its report, and print its findings."""

import os
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from analysis.storage.atomic import create_temporary_name
from analysis.storage.directory import Directory, open_directory
from testbed.runner.output_directory import create_output_directory, lock_directory
from testbed.runner.wrapping import print_wrapped
from topologies.errors import InputError
from topologies.sources import DEFAULT_TOPOLOGY, TopologySource, load
from workloads.fabric_analysis.analyzer import FabricAnalysis, analyze_fabric
from workloads.fabric_analysis.confirmation import EXPERIMENT_FILE
from workloads.fabric_analysis.report import render_analysis
from workloads.fabric_analysis.report.sentences import describe_confirmation, list_findings

REPORT_FILE, DATA_FILE = "report.html", "analysis.json"


def analyze(
    topology: TopologySource = DEFAULT_TOPOLOGY,
    out: str | os.PathLike[str] | None = None,
    nodes: int | None = None,
) -> FabricAnalysis:
    """Compute where `topology` contends, and write the report to `out`, a new or empty directory.

    With `nodes`, also find the best nodes for a job of that size.
    """
    directory = Path(out) if out else None
    if directory:
        _check_empty(directory)
    is_users_directory = directory and directory.exists()
    loaded = load(topology)
    analysis, files = analyze_fabric(loaded, nodes)
    directory = directory or create_output_directory("analyze")
    command = shlex.join([*_find_program(), "run", str(directory.absolute() / EXPERIMENT_FILE)])
    analysis = replace(
        analysis,
        report=str(directory / REPORT_FILE),
        confirmation=replace(analysis.confirmation, command=command),
    )
    files |= {DATA_FILE: format_json(analysis), REPORT_FILE: render_analysis(analysis, loaded)}
    if is_users_directory:  # it may be a mount point or a working directory, so it must stay
        with lock_directory(directory), open_directory(directory) as opened:
            _check_empty(directory)
            _write_files(opened, files)
    else:
        _create_directory_atomically(directory, files)
    return analysis


def format_json(analysis: FabricAnalysis) -> str:
    """Return `analysis` as indented JSON."""
    return msgspec.json.format(msgspec.json.encode(analysis)).decode()


def print_analysis(analysis: FabricAnalysis) -> None:
    """Print the findings of `analysis`, the report's path, and the confirming command."""
    print_wrapped(f"{analysis.topology}: {analysis.routes}")
    for note in analysis.notes:
        print_wrapped(note)
    print()
    for sentence in list_findings(analysis):
        print_wrapped(sentence, "- ")
    print(f"\nReport: {analysis.report}\n")
    print_wrapped(describe_confirmation(analysis))
    print(analysis.confirmation.command)


def _check_empty(directory: Path) -> None:
    if directory.exists(follow_symlinks=False) and (
        not directory.is_dir() or any(directory.iterdir())
    ):
        raise InputError(f"{directory} is not an empty directory")


def _find_program() -> list[str]:
    """Return the arguments that start this installation of testbed from the user's shell."""
    if shutil.which("testbed") == str(Path(sys.executable).with_name("testbed")):
        return ["testbed"]
    return [sys.executable, "-m", "testbed"]


def _write_files(directory: Directory, files: dict[str, str]) -> None:
    for name, text in files.items():
        directory.write_atomically(name, text.encode())


def _create_directory_atomically(path: Path, files: dict[str, str]) -> None:
    """Create `path` with all `files` or not at all. The rename fails if `path` has got entries."""
    name = create_temporary_name()
    with open_directory(path.parent) as parent:
        try:
            with parent.open_subdirectory(name) as temporary:
                _write_files(temporary, files)
            parent.rename(name, path.name)
        finally:
            with suppress(FileNotFoundError):
                shutil.rmtree(name, dir_fd=parent.fd)
