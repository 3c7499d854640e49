"""Stop a testbed and every process in it. It is not an error if none is running."""

from argparse import ArgumentParser, Namespace

from testbed.cli.options import add_name_option
from testbed.cli.stderr import print_message
from testbed.client import Client, NotRunningError


def configure(parser: ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    add_name_option(parser)


def main(args: Namespace) -> int:
    """Stop the testbed `args.name`, and return the exit status."""
    try:
        Client(args.name).stop()
    except NotRunningError as error:
        print_message(error)
    else:
        print_message(f"{args.name} is down")
    return 0
