"""Mininet's `CLI` continues after an error, and reads commands from a pipe."""

import os
from pathlib import Path
from typing import Any

import mininet.term
from mininet.cli import CLI
from mininet.log import error, output

from testbed.mininet_api.patches.machine import require_program
from testbed.mininet_api.patches.patching import Method, patch


@patch(CLI, "onecmd")
def run_line(original: Method, prompt: Any, line: str) -> Any:
    """Run `line` at `prompt`. Print its error and continue."""
    try:
        return original(prompt, line)
    except BrokenPipeError:
        raise
    except Exception as exception:
        error(f"*** {str(exception) or repr(exception)}\n")
        return None


@patch(CLI, "waitForNode")
def wait_for_node(original: Method, prompt: Any, node: Any) -> None:
    """Wait for the command in `node`. Lines from a pipe are further commands, not its input."""
    if prompt.isatty():
        original(prompt, node)
    while node.waiting:
        output(node.monitor())


@patch(CLI, "initReadline")
def load_history(original: Method, prompt_class: type) -> None:
    """Keep a history for `prompt_class`, if it is interactive and the home directory is writable."""
    if os.isatty(0) and os.access(Path.home(), os.W_OK):
        original(prompt_class)


@patch(mininet.term, "makeTerm")
def open_terminal(
    original: Method, node: Any, title: str = "Node", term: str = "xterm", *args: Any, **kwargs: Any
) -> Any:
    """Open the terminal `term` in `node`, and raise if it is not installed."""
    program = "gnome-terminal" if term == "gterm" else term
    require_program(program, program, f"a terminal for {node}")
    return original(node, title, term, *args, **kwargs)
