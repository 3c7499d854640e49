"""`ibnetdiscover`, and the tools that list one kind of device from the same sweep."""

from functools import partial

from testbed.tools.node import LocalNode
from testbed.tools.options import ToolArgumentParser
from topologies.infiniband.inventory import DeviceKind
from topologies.infiniband.writing import (
    format_dump,
    format_node_list,
    format_nodes,
    format_port_rows,
)

LIST_OPTIONS: dict[str, DeviceKind] = {
    "Hca_list": "adapter",
    "Switch_list": "switch",
    "Router_list": "router",
}


def run_ibnetdiscover(arguments: list[str]) -> str:
    """Return the output of `ibnetdiscover` for the command-line `arguments`."""
    parser = ToolArgumentParser("ibnetdiscover")
    parser.add_argument("-p", "--ports", action="store_true", help="print a line for each port")
    parser.add_argument("-l", "--list", action="store_true", help="list the nodes")
    for option, kind in LIST_OPTIONS.items():
        parser.add_argument(
            f"-{option[0]}", f"--{option}", action="store_true", help=f"list each {kind}"
        )
    args, node = parser.parse_supported_args(arguments), LocalNode()
    start = node.select_port(args.Ca, args.Port)
    inventory = node.sweep_subnet(start)
    if args.ports:
        return format_port_rows(inventory)
    kinds = [kind for option, kind in LIST_OPTIONS.items() if args.list or getattr(args, option)]
    if kinds:
        return "".join(format_node_list(inventory, kind) for kind in kinds)
    return format_dump(inventory, start)


def _list_nodes(tool: str, kind: DeviceKind, arguments: list[str]) -> str:
    args, node = ToolArgumentParser(tool).parse_supported_args(arguments), LocalNode()
    return format_nodes(node.sweep_subnet(node.select_port(args.Ca, args.Port)), kind)


run_ibhosts = partial(_list_nodes, "ibhosts", "adapter")
run_ibswitches = partial(_list_nodes, "ibswitches", "switch")
run_ibrouters = partial(_list_nodes, "ibrouters", "router")
