"""The programs on every node's PATH. Each is a function from its arguments to its output."""

import signal
import sys
from pkgutil import resolve_name

from testbed.control.paths import TOOL_ENTRY_POINTS
from testbed.errors import TestbedError
from testbed.exit_status import BAD_INPUT
from topologies.errors import InputError

TOOL_FAILED = 255
"""The exit status of the real InfiniBand tools on failure."""


def main() -> None:
    """Run the tool that `sys.argv[1]` names, with the remaining arguments."""
    _, tool, *arguments = sys.argv
    try:
        output = resolve_name(TOOL_ENTRY_POINTS[tool])(arguments)
    except (InputError, TestbedError, OSError) as error:
        print(f"{tool}: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else TOOL_FAILED)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.stdout.buffer.write(output.encode())
