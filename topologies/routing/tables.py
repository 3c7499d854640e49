"""Forwarding tables as data, independent of the algorithm that computed them."""

from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

DEFAULT_ROUTE_PREFIX = "10.0.0.0/8"
UNIVERSAL_PREFIX = "0.0.0.0/0"
"""The default route of a topology that has addresses outside `DEFAULT_ROUTE_PREFIX`."""
MAX_HASH_BUCKETS = 256
MAX_LISTED_LIDS = 3
NO_ROUTE = 0
"""The entry of `PortTables` for a destination that a switch does not forward to."""

type ForwardingTable = dict[str, tuple[int, ...]]
"""Egress port numbers by destination prefix.

Several ports share the flows by hash (ECMP). An empty tuple marks the prefix as unreachable.
"""


class PortTables(Struct, frozen=True, dict=True):
    """One egress port for each switch and destination adapter, as InfiniBand switches have.

    A path starts at the switch of the source adapter. It ends at the destination adapter or at
    `NO_ROUTE`: no entries form a loop, or lead to another adapter.
    """

    adapters: tuple[tuple[str, int], ...]
    """The endpoint and port number of each column, in the order of `Topology.adapters_of`."""
    switches: tuple[str, ...]
    """The switch of each row, in the order of `Topology.nodes`."""
    rows: tuple[bytes | tuple[int, ...], ...]
    """Egress port numbers. A row is a tuple only if it has a number above 255."""

    @cached_property
    def egress_ports(self) -> dict[str, bytes | tuple[int, ...]]:
        """The row of each switch."""
        return dict(zip(self.switches, self.rows, strict=True))

    @cached_property
    def columns(self) -> dict[tuple[str, int], int]:
        """The column index of each of `adapters`."""
        return {adapter: index for index, adapter in enumerate(self.adapters)}


class TableFault(Struct, frozen=True):
    """The entries of one switch that are unusable for one reason. They hold `NO_ROUTE`."""

    switch: str
    reason: str
    """A predicate with `{}` for the destinations, such as `has no entry for {}`."""
    columns: tuple[int, ...]
    is_on_route: bool = True
    """Whether traffic between adapters reaches them. If not, a repair may use the switch."""


class SubnetTables(Struct, frozen=True, dict=True):
    """The tables of a subnet manager, while all links are up. Manifests store them."""

    source: str
    """The name of the file or directory, or OpenSM's version and engine."""
    ports: PortTables
    lids: tuple[int, ...]
    """The LID by which the subnet manager routes to each column's adapter."""
    faults: tuple[TableFault, ...] = ()

    @cached_property
    def _reasons(self) -> dict[str, dict[int, str]]:
        reasons: dict[str, dict[int, str]] = {}
        for fault in self.faults:
            reasons.setdefault(fault.switch, {}).update(dict.fromkeys(fault.columns, fault.reason))
        return reasons

    def describe_entry(self, switch: str, adapter: tuple[str, int]) -> str:
        """Describe the entry of `switch` for `adapter` if it is a fault, or else return ""."""
        column = self.ports.columns.get(adapter, -1)
        reason = self._reasons.get(switch, {}).get(column)
        return self.describe_fault(TableFault(switch, reason, (column,))) if reason else ""

    def describe_fault(self, fault: TableFault) -> str:
        """Return a clause that names the switch of `fault` and its first LIDs."""
        destinations = ", ".join(
            f"LID {self.lids[column]} ({self.lids[column]:#06x}, {self.ports.adapters[column][0]})"
            for column in fault.columns[:MAX_LISTED_LIDS]
        )
        if omitted_count := len(fault.columns[MAX_LISTED_LIDS:]):
            destinations += f" and {omitted_count:,} more"
        text = f"switch {fault.switch} {fault.reason.replace('{}', destinations)}"
        return text if fault.is_on_route else f"{text}; no route depends on that"


def pack_row(port_numbers: list[int]) -> bytes | tuple[int, ...]:
    """Return `port_numbers` as a row of `PortTables`."""
    return bytes(port_numbers) if max(port_numbers) < 256 else tuple(port_numbers)


@dataclass(frozen=True, eq=False)
class ForwardingState:
    """The forwarding tables of a network."""

    tables: dict[str, ForwardingTable]
    """The main table of each switch and endpoint."""
    adapter_tables: dict[str, list[ForwardingTable]]
    """By endpoint with several adapters, the table for packets from the addresses of each one."""
    prefixes: dict[str, str]
    """The longest prefix that matches each endpoint and VM."""
    upstream_buckets: dict[str, int]
    """By node, the maximum number of hash buckets into which earlier ECMP hops split its flows."""

    def get_repeat_count(self, node: str, ports: tuple[int, ...]) -> int:
        """Return how many times a data plane must list each of `ports` in an ECMP group of `node`.

        Every hop sees the same flow hash. The repetition prevents hash polarization, in which a
        flow's earlier choices determine this one.
        """
        if len(ports) <= 1:
            return 1
        return max(1, min(self.upstream_buckets.get(node, 1), MAX_HASH_BUCKETS // len(ports)))


def match_prefix(table: ForwardingTable, prefix: str) -> tuple[int, ...]:
    """Return the ports of the longest entry of `table` that contains the /24 or /32 `prefix`."""
    if prefix in table:
        return table[prefix]
    if prefix.endswith("/32") and (subnet := get_subnet(prefix)) in table:
        return table[subnet]
    return table.get(DEFAULT_ROUTE_PREFIX) or table.get(UNIVERSAL_PREFIX, ())


def get_subnet(ip: str | None) -> str:
    """Return the /24 prefix that contains `ip`."""
    assert ip, "switches have no address"
    return f"{ip.rpartition('.')[0]}.0/24"
