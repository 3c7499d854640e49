"""Select the machines and switches of a dump that are emulated."""

from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from topologies.errors import InputError, create_choice_error, format_value
from topologies.infiniband.inventory import Cable, Inventory
from topologies.infiniband.machines import Machine, Site
from topologies.parsing.host_lists import expand_host_list
from topologies.routing.search import compute_distances
from topologies.units import format_count

MAX_COUNT_DIGITS = 9


class FabricSelection(NamedTuple):
    machines: list[Machine]
    switch_names: dict[int, str]
    """By GUID, in the order of the dump."""
    notes: list[str]
    """What was omitted, and why."""


def select_fabric(
    site: Site,
    rack_selector: str | int | None,
    find_route_switches: Callable[[list[Cable]], set[int]] | None = None,
) -> FabricSelection:
    """Select the racks of `site` that `rack_selector` (the `racks` option) names or counts.

    If the dump is incomplete, only its largest partition with a rack is considered.
    `find_route_switches` returns the switches on the real routes between the given host cables.
    """
    inventory, racks, notes = site.inventory, site.racks, []
    guids = set(inventory.by_guid)
    if inventory.gaps:
        partitions = {guid: partition for partition in site.partitions for guid in partition}
        guids = max((partitions[members[0].rack_guid] for members in racks.values()), key=len)
        racks = {rack: members for rack, members in racks.items() if members[0].rack_guid in guids}
        if host_count := sum(len(site.racks[rack]) for rack in site.racks if rack not in racks):
            notes.append(f"Omitted {format_count(host_count, 'host')} with no path to the others.")
    rack_names = _select_racks(list(racks), rack_selector)
    machines = [
        machine._replace(cables=[cable for cable in machine.cables if cable[1].guid in guids])
        for rack in rack_names
        for machine in racks[rack]
    ]
    if len(rack_names) < len(racks):
        cables = [cable for machine in machines for cable in machine.cables]
        guids = _find_shortest_path_switches(inventory, {far.guid for _, far in cables})
        paths = "shortest path"
        if find_route_switches:
            guids |= find_route_switches(cables)
            paths = "route or shortest path"
        omitted_racks = format_count(len(racks) - len(rack_names), "rack")
        omitted_hosts = format_count(sum(map(len, racks.values())) - len(machines), "host")
        notes.append(
            f"Omitted {omitted_racks} with {omitted_hosts} because of the `racks` option, and the"
            f" switches that are on no {paths} between the selected racks."
        )
    switch_names = {
        device.guid: site.names[device.guid]
        for device in inventory.devices
        if device.kind == "switch" and device.guid in guids
    }
    return FabricSelection(machines, switch_names, notes)


def _select_racks(racks: list[str], selector: str | int | None) -> list[str]:
    if selector is None:
        return racks
    text = str(selector).strip()
    if text.isdecimal():
        if len(text) > MAX_COUNT_DIGITS or not 1 <= int(text) <= len(racks):
            raise InputError(
                f"racks is {format_value(selector)}; expected a number from 1 to {len(racks):,},"
                " the dump's rack count"
            )
        return racks[: int(text)]
    names = {name.lower() for name in expand_host_list(text.split("+"), racks) or [text]}
    if unknown_names := names - {rack.lower() for rack in racks}:
        raise create_choice_error("rack", min(unknown_names), racks)
    return [rack for rack in racks if rack.lower() in names]


def _find_shortest_path_switches(inventory: Inventory, leaves: set[int]) -> set[int]:
    """Return the GUIDs of the switches on any shortest path between two of `leaves`."""
    peers = {
        guid: {far.guid for _, far in cables if inventory.is_switch(far.guid)}
        for guid, cables in inventory.cables_of.items()
        if inventory.is_switch(guid)
    }
    switches = set(leaves)
    for leaf in leaves:
        distances = compute_distances([leaf], peers.__getitem__)
        # Walk back towards `leaf`, one distance at a time.
        on_paths: set[int] = set()
        for _, level in groupby(reversed(distances), key=distances.__getitem__):
            on_paths = {guid for guid in level if guid in leaves or peers[guid] & on_paths}
            switches |= on_paths
    return switches
