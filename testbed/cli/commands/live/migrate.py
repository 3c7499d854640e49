"""Migrate a running VM to another host. It keeps its address, processes and connections."""

from argparse import ArgumentParser, Namespace

from testbed.cli.options import add_name_option
from testbed.cli.stderr import print_message
from testbed.client import Client
from topologies.changes import TopologyChange
from topologies.parsing.host_lists import expand_host_list


def configure(parser: ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    parser.add_argument("vm", metavar="VM", help="the VM to migrate, or a host list of VMs")
    parser.add_argument("host", metavar="HOST", help="the destination host")
    add_name_option(parser)


def main(args: Namespace) -> int:
    """Migrate the VMs in `args.vm` to `args.host`, and return the exit status."""
    change = TopologyChange(migrate=[args.vm, args.host])
    previous_topology = Client(args.name).apply_change(change)
    topology = change.apply_to(previous_topology)
    for vm in expand_host_list(args.vm):
        source_host, rack = previous_topology.host_of(vm), topology.rack_of(vm)
        if source_host == args.host:
            print_message(f"{vm} is already on {args.host}")
        else:
            print_message(f"{vm} has migrated from {source_host} to {args.host}, in rack {rack}")
    return 0
