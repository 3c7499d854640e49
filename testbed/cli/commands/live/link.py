"""Set a link of a running testbed down or up, or change its rate, delay or loss.

Routes are updated immediately. Values are those of the real cluster, before scaling. NODE:PORT
selects one of several parallel links. `link down VM HOST` disconnects one VM from its host, and
`link down SWITCH` takes down a whole switch. A and B may be host lists, such as leaf[1-4].
"""

from argparse import ArgumentParser, Namespace

from testbed.cli.options import add_name_option
from testbed.cli.stderr import print_message
from testbed.client import Client
from topologies.changes import TopologyChange
from topologies.errors import InputError
from topologies.parsing.spec import convert
from topologies.routing import routes

EXAMPLE_VALUES = {"rate": "10Gbit", "delay": "50us", "loss": "0.01"}


def configure(parser: ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    parser.add_argument("action", choices=("down", "up", *EXAMPLE_VALUES), type=str.lower)
    parser.add_argument("a", metavar="A", help="a switch, host, bare-metal node or VM")
    parser.add_argument(
        "b",
        nargs="?",
        metavar="B",
        help="the node at the other end; without it, all of A goes down or up",
    )
    parser.add_argument(
        "value",
        nargs="?",
        metavar="VALUE",
        help=f"the rate, delay or loss, such as {', '.join(EXAMPLE_VALUES.values())}",
    )
    add_name_option(parser)


def main(args: Namespace) -> int:
    """Apply the link change in `args`, and return the exit status."""
    if (args.action in EXAMPLE_VALUES) != bool(args.value):
        b = args.b or "B"
        usage = f"link {args.action} {args.a} {b} {EXAMPLE_VALUES.get(args.action, '')}"
        raise InputError(f"wrong number of arguments; expected: {usage.strip()}")
    attributes = {args.action: args.value} if args.value else {"state": args.action}
    target = {"node": args.a} if args.b is None else {"link": [args.a, args.b]}
    change = convert(target | attributes, TopologyChange)
    topology = change.apply_to(Client(args.name).apply_change(change))
    ends = " to ".join(filter(None, (args.a, args.b)))
    print_message(f"{ends}: {args.action} {args.value or ''}".strip())
    routing = routes(topology)
    source, *destinations = topology.endpoints
    unreachable = [name for name in destinations if routing.path(source, name) is None]
    if unreachable:
        print_message(
            f"The network is partitioned: {source} cannot reach {len(unreachable)} of the other endpoints."
        )
    return 0
