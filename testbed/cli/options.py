"""Options that several commands share."""

from argparse import ArgumentParser, Namespace

from testbed.control.address import DEFAULT_NAME
from topologies.errors import InputError


def add_name_option(parser: ArgumentParser) -> None:
    """Add `--name` to `parser`."""
    parser.add_argument(
        "--name", default=DEFAULT_NAME, help="the testbed's name (default: %(default)s)"
    )


def add_topology_argument(parser: ArgumentParser) -> None:
    """Add the optional positional argument `topology`, and its alternatives, to `parser`."""
    parser.add_argument(
        "topology",
        nargs="?",
        help="a preset, a file, or shorthand such as fat-tree,k=4,vms=2,rate=1Gbit",
    )
    add_topo_options(parser)


def add_topo_options(parser: ArgumentParser) -> None:
    """Add Mininet's `--custom` and `--topo` to `parser`."""
    add = parser.add_argument
    add("--custom", metavar="FILE", help="a Python file with Mininet topologies in `topos`")
    add("--topo", metavar="NAME,ARGS", help="one of those, or single, linear, tree or torus")


def get_topology_source(args: Namespace, default: str = "default") -> str:
    """Return the TOPOLOGY that `args` gives directly or by `--custom` and `--topo`, or `default`."""
    if args.topology and (args.custom or args.topo):
        raise InputError(
            f"--custom and --topo cannot be combined with the topology {args.topology}"
        )
    if not args.custom:
        return args.topology or args.topo or default
    if not args.custom.endswith(".py"):
        raise InputError(f"--custom {args.custom}: expected a file name that ends in .py")
    return f"{args.custom}:{args.topo or ''}"


def add_emulation_options(parser: ArgumentParser, switch: str | None) -> None:
    """Add the scale and data plane options to `parser`. `switch` is the default of `--switch`."""
    add = parser.add_argument
    add("--scale", metavar="N", help="divide every link rate by N (default: automatic)")
    add(
        "--switch",
        default=switch,
        metavar="linux|ovs",
        help="the data plane: Linux routing (the default) or Open vSwitch",
    )
    add(
        "--app",
        metavar="FILE",
        help="with ovs: an os-ken app, or `reroute`, to run in addition to the built-in app",
    )
    add(
        "--controller",
        metavar="FILE",
        help="with ovs: an os-ken app that replaces the built-in app",
    )
