"""The launchers that put the programs of `testbed.tools` on every node's PATH."""

import os
import shlex
import sys
from pathlib import Path

from testbed.control.paths import TOOL_ENTRY_POINTS


def install_launchers(directory: Path) -> None:
    """Write the launchers to `directory`. They work with any HOME and working directory."""
    project_root = str(Path(__file__).parents[2])
    site_paths = [path for path in sys.path if Path(path).name.endswith("-packages")]
    code = f"import sys; sys.path += {[project_root, *site_paths]!a}; import testbed.tools as t; t.main()"
    directory.mkdir(exist_ok=True)
    for tool in TOOL_ENTRY_POINTS:
        write_launcher(directory / tool, [sys.executable, "-P", "-c", code, tool])


def write_launcher(path: Path, argv: list[str]) -> None:
    """Write a script to `path` that executes `argv` with the script's arguments."""
    path.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n'))
    path.chmod(0o755)
