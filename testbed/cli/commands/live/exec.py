"""Run a program in a node, with the caller's standard streams, environment and working directory.

The exit status is the program's. With a host list such as n[1-4], it runs in one node after
another, and the exit status is the first that is not 0.
"""

import os
import signal
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from testbed.cli.options import add_name_option
from testbed.client import Client, NodeProcess
lazy from testbed.cli.terminal import run_in_pseudo_terminal
lazy from topologies.errors import InputError
lazy from topologies.parsing.host_lists import expand_host_list

FORWARDED_SIGNALS = (
    signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2
)  # fmt: skip


def configure(parser: ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    parser.usage = "%(prog)s [--name NAME] NODE -- COMMAND [ARGUMENT ...]"
    parser.add_argument(
        "node", metavar="NODE", help="a VM, a bare-metal node, a host, a switch, or a host list"
    )
    parser.add_argument(
        "command",
        metavar="COMMAND",
        nargs="*",
        help="the program and its arguments; no shell is used",
    )
    add_name_option(parser)


def main(args: Namespace) -> int:
    """Run the program in `args.node`, and return the exit status."""
    client, command = Client(args.name), args.command + args.trailing_arguments
    if not command:
        raise InputError(f"COMMAND is missing; for example: testbed exec {args.node} -- hostname")
    if "[" not in args.node and "," not in args.node:
        return _run_in_node(client, args.node, command)
    topology = client.get_setup().topology
    nodes = [topology.node(name).name for name in expand_host_list(args.node) or [args.node]]
    statuses = [_run_in_node(client, node, command) for node in nodes]
    return next(filter(None, statuses), 0)


def _run_in_node(client: Client, node: str, command: list[str]) -> int:
    def spawn(streams: list[int]) -> NodeProcess:
        process = client.spawn(node, command, streams)
        for signal_number in FORWARDED_SIGNALS:
            if signal.getsignal(signal_number) != signal.SIG_IGN:
                signal.signal(signal_number, lambda received, _: process.send_signal(received))
        return process

    status = run_in_pseudo_terminal(spawn) if _is_interactive() else spawn([0, 1, 2]).wait()
    if status < 0:  # terminate by the same signal, so that the caller sees the same status
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status if status >= 0 else 128 - status


def _is_interactive() -> bool:
    """Return whether this process is a terminal's foreground job, with its output not piped."""
    try:
        return os.isatty(1) and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False
