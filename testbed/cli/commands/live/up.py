"""Start a testbed, and return once every node is reachable. It runs until `testbed down`."""

import atexit
import gc
from argparse import ArgumentParser, Namespace

from testbed.cli.options import (
    add_emulation_options,
    add_name_option,
    add_topology_argument,
    get_topology_source,
)
from testbed.cli.stderr import print_message
from testbed.control.launch import Launcher
lazy from testbed.supervisor import server


def configure(parser: ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    add_topology_argument(parser)
    add_emulation_options(parser, switch="linux")
    add_name_option(parser)


def main(args: Namespace) -> int:
    """Start the testbed that `args` describes, and return the exit status."""
    gc.disable()  # this process is short-lived, and its imports leave little garbage
    atexit.register(gc.freeze)  # skips the collections at shutdown
    from testbed.backends.emulation import setups  # before the fork, which needs most of it too

    with Launcher(args.name, _run_supervisor) as launcher:
        setup = setups.build_interactive_setup(
            get_topology_source(args),
            args.scale,
            switch=args.switch,
            app=args.app,
            controller=args.controller,
        )
        launcher.build(setup, detach=True)
    for note in setup.topology.notes:
        print_message(note)
    print_message(f"{args.name} is up: {setups.describe_setup(setup)}")
    return 0


def _run_supervisor(name: str) -> None:
    server.main(name)  # resolves the lazy import, concurrently with the loading of the topology
