"""Show a running testbed and its nodes."""

from argparse import ArgumentParser, Namespace

from testbed.backends.emulation.setups import describe_setup
from testbed.cli.options import add_name_option
from testbed.cli.output import print_json, print_table
from testbed.cli.stderr import print_message
from testbed.client import Client, build_status


def configure(parser: ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_name_option(parser)


def main(args: Namespace) -> int:
    """Print the state of the testbed `args.name`, and return the exit status."""
    client = Client(args.name)
    setup = client.get_setup()
    status = build_status(args.name, setup)
    if args.json:
        print_json(status)
    else:
        print(f"{args.name} is up: {describe_setup(setup)}\n")
        print_table(status["nodes"])
        for a, b in status["links_down"]:
            print(f"The link from {a} to {b} is down.")
    if log := client.read_log():
        print_message(f"The supervisor's log:\n{log}")
    client.check_health()
    return 0
