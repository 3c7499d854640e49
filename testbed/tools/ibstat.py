"""`ibstat`: show the local node's adapters."""

from testbed.errors import TestbedError
from testbed.tools.node import LocalNode
from testbed.tools.options import ToolArgumentParser
from topologies.infiniband.status import format_adapter_status, format_port_status


def run_ibstat(arguments: list[str]) -> str:
    """Return the output of `ibstat` for the command-line `arguments`."""
    parser = ToolArgumentParser("ibstat", has_port_options=False)
    parser.add_argument("-l", "--list_of_cas", action="store_true", help="list the adapters")
    parser.add_argument("-s", "--short", action="store_true", help="omit the ports")
    parser.add_argument("-p", "--port_list", action="store_true", help="list the port GUIDs")
    parser.add_argument("ca_name", nargs="?")
    parser.add_argument("portnum", nargs="?", type=int)
    args = parser.parse_supported_args(arguments)
    adapters = [adapter for adapter in LocalNode().adapters if args.ca_name in (None, adapter.name)]
    if args.ca_name and not adapters:
        raise TestbedError(f"'{args.ca_name}' IB device can't be found")
    lines = []
    for adapter in adapters:
        ports = [port for port in adapter.ports if args.portnum in (None, port.end.port)]
        if args.list_of_cas:
            lines.append(adapter.name)
        elif args.port_list:
            lines += [f"{port.guid:#018x}" for port in adapter.ports]
        elif args.portnum is not None:
            if not ports:
                raise TestbedError(f"'{adapter.name}' has no port {args.portnum}")
            lines += [
                f"CA: '{adapter.name}'",
                f"Port {args.portnum}:",
                *format_port_status(ports[0]),
            ]
        else:
            lines.append(f"CA '{adapter.name}'")
            lines += [f"\t{line}" for line in format_adapter_status(adapter)]
            if not args.short:
                for port in ports:
                    lines.append(f"\tPort {port.end.port}:")
                    lines += [f"\t\t{line}" for line in format_port_status(port)]
    return "".join(f"{line}\n" for line in lines)
