"""`perfquery`: show a port's live counters, in unscaled bytes."""

import json
from argparse import Namespace

from analysis.storage.atomic import write_atomically
from testbed.control.paths import PRIVATE_DIRECTORY
from testbed.errors import TestbedError
from testbed.tools.node import LocalNode, find_port
from testbed.tools.options import ToolArgumentParser, parse_number
from topologies.infiniband.inventory import CableEnd, Inventory

ALL_PORTS = 255
BASELINE_DIRECTORY = PRIVATE_DIRECTORY / "counter-resets"
"""Holds each port's counter values at its last reset."""
COUNTER_NAMES = ("tx_bytes", "rx_bytes", "tx_packets", "rx_packets", "drops")
OCTETS_PER_WORD = 4
_VALUE_COLUMN = 33

type _PerfCounters = dict[str, int | None]


def run_perfquery(arguments: list[str]) -> str:
    """Return the output of `perfquery` for the command-line `arguments`."""
    args, node = _parse_arguments(arguments), LocalNode()
    is_explicit = args.Ca or args.Port or args.target is not None
    local_port = node.select_port(args.Ca, args.Port) if is_explicit else node.select_own_port()
    inventory = node.subnet.discover_from(local_port)
    if args.target is None:
        target, port_number = local_port, local_port.port
    else:
        target, port_number = _resolve_target(inventory, args)
    device = inventory.by_guid[target.guid]
    if args.all_ports and args.loop_ports:
        port_number = ALL_PORTS
    if port_number == ALL_PORTS:
        port_numbers = list(range(0 if device.enhanced else 1, device.ports + 1))
    elif 0 <= port_number <= device.ports:
        port_numbers = [port_number]
    else:
        raise TestbedError(f"iberror: failed: perfquery: there is no port {port_number}")
    counters_by_port = _read_counters(node, target.guid, port_numbers, args)
    if args.Reset_only:
        return ""
    if args.loop_ports:
        return "".join(
            _format_counters(target.lid, number, counters, args.extended)
            for number, counters in counters_by_port.items()
        )
    totals = _sum_counters(list(counters_by_port.values()))
    return _format_counters(target.lid, port_number, totals, args.extended)


def _parse_arguments(arguments: list[str]) -> Namespace:
    parser = ToolArgumentParser("perfquery", has_address_options=True)
    for short, long, help_text in (
        ("x", "extended", "show the 64-bit counters"),
        ("a", "all_ports", "sum over all ports, if a target is given without a port"),
        ("l", "loop_ports", "show each port, with -a or port 255"),
        ("r", "reset_after_read", "reset the counters after reading them"),
        ("R", "Reset_only", "only reset the counters"),
    ):
        parser.add_flag(short, long, help_text)
    parser.add_argument("target", nargs="?", type=parse_number)
    parser.add_argument("port", nargs="?", type=parse_number)
    return parser.parse_supported_args(arguments)


def _resolve_target(inventory: Inventory, args: Namespace) -> tuple[CableEnd, int]:
    """Return a cable end with the LID or GUID `args.target`, and the port number to query."""
    target = find_port(inventory, args.target, args.Guid)
    if target is None:
        raise TestbedError("iberror: failed: classportinfo query: nothing answers there")
    if args.port:
        return target, args.port
    if args.port is None and args.all_ports:
        return target, ALL_PORTS
    return target, 0 if inventory.is_switch(target.guid) else target.port


def _read_counters(
    node: LocalNode, guid: int, port_numbers: list[int], args: Namespace
) -> dict[int, _PerfCounters]:
    """Return the counts since the last reset. A reset changes only what this tool shows."""
    rows = dict(zip(node.subnet.topology.ports, node.client.read_counter_rows(), strict=True))
    counters_by_port = {}
    for number in port_numbers:
        port = node.subnet.ports.get((guid, number))
        row = rows[port] if port else dict.fromkeys(COUNTER_NAMES, 0)
        current: _PerfCounters = dict.fromkeys(COUNTER_NAMES)
        for name in COUNTER_NAMES:
            value = row[name]
            if value is not None:
                current[name] = int(value)
        path = BASELINE_DIRECTORY / f"{guid:x}-{number}-{'extended' if args.extended else 'basic'}"
        baseline = json.loads(path.read_bytes()) if path.exists() else {}
        counters_by_port[number] = {
            name: count - (baseline.get(name) or 0) if count else count
            for name, count in current.items()
        }
        if args.reset_after_read or args.Reset_only:
            BASELINE_DIRECTORY.mkdir(exist_ok=True)
            write_atomically(path, json.dumps(current).encode())
    return counters_by_port


def _sum_counters(ports: list[_PerfCounters]) -> _PerfCounters:
    """Sum each counter over `ports`. The sum is None if any port lacks the counter."""
    totals: _PerfCounters = {}
    for name in COUNTER_NAMES:
        values = [counters[name] for counters in ports]
        totals[name] = None if None in values else sum(filter(None, values))
    return totals


def _format_counters(lid: int, port_number: int, counters: _PerfCounters, extended: bool) -> str:
    """Omit the counters that the switch lacks. Links have no bit errors, so error counts are 0."""

    def read_register(name: str, bits: int = 64 if extended else 32, unit: int = 1) -> int | None:
        count = counters[name]
        return None if count is None else min(count // unit, 2**bits - 1)

    traffic = {
        "PortXmitData": read_register("tx_bytes", unit=OCTETS_PER_WORD),
        "PortRcvData": read_register("rx_bytes", unit=OCTETS_PER_WORD),
        "PortXmitPkts": read_register("tx_packets"),
        "PortRcvPkts": read_register("rx_packets"),
    }
    fields: dict[str, int | str | None] = {"PortSelect": port_number, "CounterSelect": "0x0000"}
    if extended:
        title = (
            f"extended counters: Lid {lid} port {port_number} (CapMask: 0x1300 CapMask2: 0x0000000)"
        )
        fields |= traffic | {
            "PortUnicastXmitPkts": traffic["PortXmitPkts"],
            "PortUnicastRcvPkts": traffic["PortRcvPkts"],
            "PortMulticastXmitPkts": 0,
            "PortMulticastRcvPkts": 0,
        }
    else:
        title = f"counters: Lid {lid} port {port_number} (CapMask: 0x1300)"
        fields |= {
            "SymbolErrorCounter": 0,
            "LinkErrorRecoveryCounter": 0,
            "LinkDownedCounter": 0,
            "PortRcvErrors": 0,
            "PortRcvRemotePhysicalErrors": 0,
            "PortRcvSwitchRelayErrors": 0,
            "PortXmitDiscards": read_register("drops", bits=16),
            "PortXmitConstraintErrors": 0,
            "PortRcvConstraintErrors": 0,
            "CounterSelect2": "0x00",
            "LocalLinkIntegrityErrors": 0,
            "ExcessiveBufferOverrunErrors": 0,
            "QP1Dropped": 0,
            "VL15Dropped": 0,
            **traffic,
            "PortXmitWait": 0,
        }
    lines = (
        f"{f'{name}:':.<{_VALUE_COLUMN}}{value}\n"
        for name, value in fields.items()
        if value is not None
    )
    return f"# Port {title}\n{''.join(lines)}"
