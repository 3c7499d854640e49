"""Show or export a topology, or print a route. This needs no privileges and no running testbed."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from testbed.cli.options import add_topology_argument, get_topology_source
from testbed.cli.output import print_columns, print_json, print_table
from testbed.cli.stderr import print_message
from topologies.errors import add_error_context
from topologies.exporters import hadoop
from topologies.exporters.slurm import describe_omissions
from topologies.locations import get_worker_locations
from topologies.model import Port, Topology
from topologies.parsing.spec import convert, match_choice
from topologies.sources import load, read_source
from topologies.summary import format_summary, summarize_topology
lazy from topologies.exporters.yaml_graph import FORMATS
lazy from topologies.infiniband.emulated import Subnet
lazy from topologies.infiniband.summary import summarize_dump
lazy from topologies.infiniband.tracing import parse_route_end, trace_route
lazy from topologies.infiniband.writing import replace_unprintable
lazy from topologies.routing.port_tables import describe_routes
lazy from topologies.units import Rate


def configure(parser: ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    actions = parser.add_subparsers(dest="action", required=True)
    show = actions.add_parser("show", help="print a summary")
    add_topology_argument(show)
    show.add_argument("--json", action="store_true", help="print JSON")
    route = actions.add_parser("route", help="print the path from one node to another")
    add_topology_argument(route)
    for name, metavar in (("source", "SRC"), ("destination", "DST")):
        route.add_argument(name, metavar=metavar, help="a node, MACHINE:PORT, or an adapter's LID")
    route.add_argument("--json", action="store_true", help="print JSON")
    export = actions.add_parser("export", help="print the topology in another format")
    add_topology_argument(export)
    export.add_argument(
        "--format",
        default="yaml",
        help="yaml (the default), svg, ibnetdiscover, ibnetdiscover-ports, slurm, "
        + ", ".join(hadoop.FORMATS),
    )
    add_depth_option(export)
    export.add_argument(
        "--folder",
        dest="directory",
        type=Path,
        metavar="DIR",
        default=hadoop.DEFAULT_CONF_DIRECTORY,
        help=f"the directory of {hadoop.SCRIPT_FILE} in Hadoop's properties (default: %(default)s)",
    )


def add_depth_option(parser: ArgumentParser) -> None:
    """Add `--depth` to `parser`."""
    parser.add_argument(
        "--depth",
        default="host",
        help="the depth of Hadoop's network locations: rack for /rack,"
        " or host for /rack/host (the default)",
    )


def parse_depth(text: str) -> hadoop.Depth:
    """Convert `text`, the value of `--depth`."""
    with add_error_context("--depth"):
        depth: hadoop.Depth = convert(text, hadoop.Depth)  # type: ignore[arg-type]
    return depth


def main(args: Namespace) -> int:
    """Run the action of `args` on its topology, and return the exit status."""
    if args.action == "route":
        _print_route(args)
        return 0
    if args.action == "export":
        sys.stdout.write(_export_topology(args))
        return 0
    topology_or_dump = read_source(get_topology_source(args))
    if isinstance(topology_or_dump, Topology):
        summary = summarize_topology(topology_or_dump)
    else:
        summary = summarize_dump(topology_or_dump)
    if args.json:
        print_json(summary)
    else:
        print_columns(format_summary(summary))
    return 0


def _load_topology(args: Namespace) -> Topology:
    """Return the topology of `args`, and print its notes to standard error."""
    topology = load(get_topology_source(args))
    for note in topology.notes:
        print_message(note)
    return topology


def _print_route(args: Namespace) -> None:
    topology = _load_topology(args)
    subnet = Subnet(topology)
    ends = [parse_route_end(subnet, text) for text in (args.source, args.destination)]
    with add_error_context(f"no route from {args.source} to {args.destination}"):
        path = trace_route(topology, *ends)
    notes = [describe_routes(topology)]
    if topology.routing == "ecmp":
        notes.append("This is the path of one flow; another may differ.")
    else:
        for name in dict.fromkeys(end.node for end in ends if not end.adapter):
            if len(adapters := topology.adapters_of.get(name, [])) > 1:
                example = f"{name}:{adapters[-1].number}"
                notes.append(f"{name} has {len(adapters)} adapters; select one as in `{example}`.")
    if args.json:
        print_json([{"node": port.node, "port": port.number} for port in path])
        for note in notes:
            print_message(note)
        return
    print_table([_describe_hop(subnet, port) for port in path])
    if not path:
        notes.insert(0, "The source is the destination, so the path is empty.")
    print(*notes, sep="\n")


def _describe_hop(subnet: Subnet, port: Port) -> dict[str, object]:
    row: dict[str, object] = {"node": port.node, "port": port.number}
    is_loopback = port.tier == "loopback"
    row["to"] = "its loopback" if is_loopback else f"{port.peer}:{port.peer_number}"
    row["rate"] = Rate(port.rate_bps)
    if subnet.topology.origin and not is_loopback:
        near = subnet.ends[port]
        far = subnet.ends[subnet.topology.ports_of[port.peer][port.peer_number]]
        row["lids"] = f"{near.lid} > {far.lid}"
        row["description"] = replace_unprintable(subnet.inventory.by_guid[near.guid].description)
    return row


def _export_topology(args: Namespace) -> str:
    output_format = match_choice("format", args.format, [*FORMATS, *hadoop.FORMATS])
    depth = parse_depth(args.depth)
    topology = _load_topology(args)
    if output_format == "slurm":
        for line in describe_omissions(topology):
            print_message(line)
    if output_format in FORMATS:
        return FORMATS[output_format](topology)
    files = hadoop.build_files(get_worker_locations(topology), depth, args.directory.absolute())
    return files[hadoop.FORMATS[output_format]]
