"""Convert a fabric's forwarding tables to those of a topology, and find their faults."""

from collections import Counter, defaultdict

from msgspec.structs import replace

from topologies.infiniband.emulated import Subnet
from topologies.infiniband.forwarding.matching import FabricTables, list_planes
from topologies.infiniband.forwarding.parser import NO_ENTRY
from topologies.model import Topology
from topologies.routing.port_tables import list_adapters
from topologies.routing.tables import NO_ROUTE, PortTables, SubnetTables, TableFault
from topologies.units import format_count

MAX_LISTED_FAULTS = 10
_UNKNOWN, _ON_PATH, _ARRIVES, _FAULT, _NO_PATH = range(5)
"""The states of an entry. A `_NO_PATH` leaves the topology, or starts on another plane."""


def bind_tables(topology: Topology, fabric: FabricTables) -> Topology:
    """Return `topology`, which is `fabric` or a part of it, with its tables and notes on faults."""
    binder = _TableBinder(topology, fabric)
    tables = binder.build_tables()
    if topology.routing != "static":  # updn and ftree omit entries that no route needs
        tables = replace(tables, faults=tuple(f for f in tables.faults if f.is_on_route))
    notes = list(fabric.notes)
    if tables.faults:
        entry_count = sum(len(fault.columns) for fault in tables.faults)
        adapter_count = len(tables.lids)
        notes.append(
            f"The forwarding tables have {format_count(entry_count, 'fault')}, and"
            f" {binder.unrouted_pair_count:,} of {adapter_count * (adapter_count - 1):,} ordered"
            " pairs of adapters have no route. No entry was filled in."
        )
        for fault in tables.faults[:MAX_LISTED_FAULTS]:
            notes.append(f"Fault: {tables.describe_fault(fault)}.")
        if len(tables.faults) > MAX_LISTED_FAULTS:
            notes.append("`topology show --json` lists all faults of the forwarding tables.")
    return replace(topology, tables=tables, notes=(*topology.notes, *notes))


class _TableBinder:
    """Follows every entry to its end, one destination at a time."""

    def __init__(self, topology: Topology, fabric: FabricTables) -> None:
        self._fabric, self._adapters = fabric, list_adapters(topology)
        self._switches = topology.list_names("switch")
        ends = {(port.node, port.number): end for end, port in Subnet(topology).ports.items()}
        guids = {name: guid for (name, _), (guid, _) in ends.items()}
        self._guids = [guids[name] for name in self._switches]
        self._rows = {guid: row for row, guid in enumerate(self._guids)}
        cables_of = fabric.site.inventory.cables_of
        cables = {(c[0].guid, c[0].port): c for guid in cables_of for c in cables_of[guid]}
        self._cables = [cables[ends[adapter]] for adapter in self._adapters]
        self._lids = [fabric.get_lid(cable) for cable in self._cables]
        self._source_counts = Counter(self._rows[switch.guid] for _, switch in self._cables)
        self._next_rows = [
            {
                port: self._rows[peer.guid]
                for port, peer in fabric.peers[guid].items()
                if peer.guid in self._rows and port < NO_ENTRY
            }
            for guid in self._guids
        ]
        self._entries = [self._copy_entries(guid) for guid in self._guids]
        self._faults: dict[tuple[bool, int, str], list[int]] = defaultdict(list)
        """Columns by whether no route reaches them, row and reason."""
        self._reasons: dict[int, str] = {}
        """The faults of the current column, by row."""
        self.unrouted_pair_count = 0

    def build_tables(self) -> SubnetTables:
        planes = list_planes(self._fabric.site.inventory, self._guids)
        for plane in planes:
            initial_states = [_UNKNOWN if guid in plane else _NO_PATH for guid in self._guids]
            for column, (_, leaf) in enumerate(self._cables):
                if leaf.guid in plane:
                    self._check_column(column, initial_states.copy())
        faults = tuple(
            TableFault(self._switches[row], reason, tuple(columns), not is_unused)
            for (is_unused, row, reason), columns in sorted(self._faults.items())
        )
        ports = PortTables(self._adapters, tuple(self._switches), tuple(map(bytes, self._entries)))
        return SubnetTables(self._fabric.source, ports, tuple(self._lids), faults)

    def _copy_entries(self, guid: int) -> bytearray:
        table = self._fabric.tables.by_guid.get(guid)
        if not table:
            return bytearray(len(self._lids))
        return bytearray(
            NO_ROUTE if lid in table.conflicts else table.get_port(lid) for lid in self._lids
        )

    def _check_column(self, column: int, states: list[int]) -> None:
        """Set the entries of `column` that are faults or leave the topology to `NO_ROUTE`."""
        entries, next_rows = self._entries, self._next_rows
        leaf = self._cables[column][1]
        leaf_row = self._rows[leaf.guid]
        if entries[leaf_row][column] == leaf.port != NO_ENTRY:
            states[leaf_row] = _ARRIVES
        for row in range(len(states)):
            path = []
            while states[row] == _UNKNOWN:
                next_row = next_rows[row].get(entries[row][column])
                if next_row is None:
                    states[row] = self._end_path(row, column)
                else:
                    states[row] = _ON_PATH
                    path.append(row)
                    row = next_row
            state = states[row]
            if state == _ON_PATH:
                state = _FAULT
                self._add_loop(path[path.index(row) :])
            for path_row in path:
                states[path_row] = state
        if _FAULT in states or _NO_PATH in states:
            self._record_faults(column, states)

    def _record_faults(self, column: int, states: list[int]) -> None:
        """Keep only those entries of `column` that arrive, or that lead traffic to a fault."""
        reached_rows = set()
        for source_row, source_count in self._source_counts.items():
            if states[source_row] == _FAULT:
                is_own_leaf = self._guids[source_row] == self._cables[column][1].guid
                self.unrouted_pair_count += source_count - is_own_leaf
                row = source_row
                while row not in reached_rows:
                    reached_rows.add(row)
                    row = self._next_rows[row].get(self._entries[row][column], row)
        for row, state in enumerate(states):
            if row in self._reasons:
                self._faults[row not in reached_rows, row, self._reasons[row]].append(column)
            if row in self._reasons or (state != _ARRIVES and row not in reached_rows):
                self._entries[row][column] = NO_ROUTE
        self._reasons.clear()

    def _add_loop(self, rows: list[int]) -> None:
        start = rows.index(min(rows))
        names = [self._switches[row] for row in (*rows[start:], *rows[: start + 1])]
        self._reasons |= dict.fromkeys(rows, f"sends {{}} into the loop {' > '.join(names)}")

    def _end_path(self, row: int, column: int) -> int:
        """Return the state of an entry that leads neither to a switch nor to its destination."""
        fabric, guid, lid = self._fabric, self._guids[row], self._lids[column]
        table, port = fabric.tables.by_guid.get(guid), fabric.get_port(guid, lid)
        peer = fabric.peers[guid].get(port)
        if not table:
            reason = "has no table, and so no entry for {}"
        elif lid in table.conflicts:
            ports = " and ".join(str(number or NO_ENTRY) for number in sorted(table.conflicts[lid]))
            reason = f"lists both ports {ports} for {{}}"
        elif port == NO_ENTRY:
            reason = "has no entry for {}"
        elif port == 0:
            reason = "has no route to {}"
        elif not peer:
            reason = f"sends {{}} to port {port}, which has no cable"
        elif peer.guid not in fabric.peers:
            reason = f"sends {{}} to the wrong adapter, with LID {peer.lid} at port {port}"
        else:  # a switch that is on no route between the selected racks
            return _NO_PATH
        self._reasons[row] = reason
        return _FAULT
