"""Match forwarding tables with the devices of a fabric, by GUID and LID."""

from collections.abc import Iterable
from functools import cached_property

from topologies.errors import InputError
from topologies.infiniband.forwarding.parser import NO_ENTRY, TableSet
from topologies.infiniband.inventory import Cable, CableEnd, Inventory
from topologies.infiniband.machines import Site
from topologies.units import format_count

MAX_LISTED_SWITCHES = 3


class FabricTables:
    """The `tables` of the whole fabric `site`, which come from `source`."""

    def __init__(self, site: Site, tables: TableSet, source: str) -> None:
        self.site, self.tables, self.source = site, tables, source
        self.notes: list[str] = []
        self.host_cables = [cable for machine in site.machines for cable in machine.cables]
        """Each has the adapter's end first."""

    @cached_property
    def peers(self) -> dict[int, dict[int, CableEnd]]:
        """The far end of each port of each switch."""
        inventory = self.site.inventory
        return {
            guid: {near.port: far for near, far in cables}
            for guid, cables in inventory.cables_of.items()
            if inventory.is_switch(guid)
        }

    def get_lid(self, cable: Cable) -> int:
        """Return the LID by which the tables route to the adapter on `cable`.

        The subnet manager may have reassigned LIDs since the dump, and a simulator may have changed
        port GUIDs. So of the comments' LID and the dump's, the one that reaches the adapter counts.
        """
        adapter, switch = cable
        lids = self.tables.lids.get(adapter.port_guid, adapter.lid), adapter.lid
        return next(
            (lid for lid in lids if self.get_port(switch.guid, lid) == switch.port), lids[0]
        )

    def get_port(self, guid: int, lid: int) -> int:
        """Return the entry of the switch `guid` for `lid`, or `NO_ENTRY`."""
        table = self.tables.by_guid.get(guid)
        return table.get_port(lid) if table else NO_ENTRY

    def find_path_switches(self, cables: list[Cable]) -> set[int]:
        """Return the GUIDs of the switches on the routes between the adapters on `cables`."""
        leaves, switches = {switch.guid for _, switch in cables}, set()
        for cable in cables:
            lid, visited = self.get_lid(cable), set()
            for guid in leaves:
                while guid in self.peers and guid not in visited:
                    visited.add(guid)
                    if peer := self.peers[guid].get(self.get_port(guid, lid)):
                        guid = peer.guid
            switches |= visited
        return switches

    def check_same_fabric(self) -> None:
        """Raise `InputError` if most tables, or most of their last hops, do not fit the fabric.

        Add the smaller differences to `notes`.
        """
        table_count, foreign_guids = len(self.tables.by_guid), self._list_foreign_guids()
        # An incomplete dump lacks switches of its own fabric.
        max_foreign_count = table_count - 1 if self.site.inventory.gaps else table_count // 2
        if len(foreign_guids) > max_foreign_count:
            raise InputError(
                f"these are the tables of another fabric: the topology lacks {len(foreign_guids):,}"
                f" of their {table_count:,} switches, {self._format_switches(foreign_guids)}"
            )
        last_hops = [
            (cable, port)
            for cable in self.host_cables
            if (port := self.get_port(cable[1].guid, self.get_lid(cable))) != NO_ENTRY
        ]
        wrong_hops = [(cable, port) for cable, port in last_hops if port != cable[1].port]
        if 2 * len(wrong_hops) > len(last_hops):
            cable, port = wrong_hops[0]
            raise InputError(
                "these are the tables of another fabric, or of other cabling or LIDs:"
                f" {len(wrong_hops):,} of {len(last_hops):,} adapters are not at the port that their"
                f" switch's table gives. For example, switch {self.site.names[cable[1].guid]} has"
                f" port {port} for LID {self.get_lid(cable)}, which is at port {cable[1].port}"
            )
        self.notes += self._describe_differences()

    def _describe_differences(self) -> list[str]:
        notes = []
        if guids := self._list_foreign_guids():
            notes.append(
                f"Ignored {format_count(len(guids), 'forwarding table')} whose switch is not in the"
                f" dump: {self._format_switches(guids)}."
            )
        if count := sum(self.get_lid(cable) != cable[0].lid for cable in self.host_cables):
            notes.append(
                f"Matched {format_count(count, 'adapter')} by port GUID: the forwarding tables have"
                " other LIDs than the dump."
            )
        if lmc := max(adapter.lmc for adapter, _ in self.host_cables):
            notes.append(
                f"Adapters have up to {2**lmc} LIDs (LMC {lmc}). All traffic takes the routes to"
                " the first."
            )
        return notes

    def _list_foreign_guids(self) -> list[int]:
        return [guid for guid in self.tables.by_guid if guid not in self.peers]

    def _format_switches(self, guids: list[int]) -> str:
        lids = {guid: self.tables.by_guid[guid].switch_lid for guid in guids[:MAX_LISTED_SWITCHES]}
        text = ", ".join(
            f"{guid:#018x} (LID {lid})" if lid else f"{guid:#018x}" for guid, lid in lids.items()
        )
        omitted_count = len(guids) - len(lids)
        return f"{text} and {omitted_count:,} more" if omitted_count else text


def list_planes(inventory: Inventory, guids: Iterable[int]) -> list[set[int]]:
    """Return the GUIDs of each connected component of `inventory` with one of the switches `guids`."""
    planes: list[set[int]] = []
    for guid in guids:
        if not any(guid in plane for plane in planes):
            planes.append(inventory.find_reachable(guid))
    return planes
