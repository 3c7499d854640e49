"""Show the log of a testbed's OpenFlow controller, or restart it and reload its apps.

The switches keep forwarding during a restart.
"""

import sys
from argparse import ArgumentParser, Namespace

from testbed.cli.options import add_name_option
from testbed.cli.stderr import print_message
from testbed.client import Client


def configure(parser: ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    parser.add_argument("action", choices=("log", "restart"), help="print the log, or restart")
    add_name_option(parser)


def main(args: Namespace) -> int:
    """Run `args.action` on the testbed's controller, and return the exit status."""
    client = Client(args.name)
    if args.action == "log":
        sys.stdout.write(client.read_controller_log())
    else:
        client.restart_controller()
        print_message("the controller is running, and its flow rules are installed on all switches")
    return 0
