"""Infer the machines and racks of a dump, which lists only adapters and switches."""

import re
from collections import Counter, defaultdict
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from topologies.infiniband.inventory import Cable, Device, Inventory
from topologies.infiniband.machines.descriptions import normalize_host_name, parse_description
from topologies.infiniband.machines.naming import assign_names

SHARP_MODEL = 0xCF09
MAX_ADAPTERS_PER_HOST = 8
GUIDS_PER_CARD = 2**16
"""The bound on the distance between a card's GUIDs and its system image GUID.

Some firmware gives all cards the same system image GUID, which then identifies no card.
"""


class Machine(NamedTuple):
    name: str
    adapters: list[Device]
    cables: list[Cable]
    """Its cables to switches, with the machine's end first."""

    @property
    def rack_guid(self) -> int:
        """The GUID of the switch on the first cable, which defines the machine's rack."""
        return self.cables[0][1].guid


class Site:
    """An inventory with its adapters grouped into named machines and racks."""

    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        switches = [device for device in inventory.devices if device.kind == "switch"]
        adapters = [device for device in inventory.devices if device.kind == "adapter"]
        self.sharp_nodes = [adapter for adapter in adapters if _is_sharp_node(adapter)]
        groups = self._group_by_machine(
            [adapter for adapter in adapters if not _is_sharp_node(adapter)]
        )
        self.names = assign_names(groups, switches)
        """A valid host name for the GUID of each switch and of each machine's first adapter."""
        self.machines = [
            Machine(self.names[group[0].guid], group, self._find_switch_cables(group))
            for group in groups
        ]
        self.machines.sort(key=lambda machine: build_natural_sort_key(machine.name))

    @cached_property
    def racks(self) -> dict[str, list[Machine]]:
        """The cabled machines, by the name of their rack's switch."""
        racks: dict[str, list[Machine]] = {}
        for machine in self.machines:
            if machine.cables:
                racks.setdefault(self.names[machine.rack_guid], []).append(machine)
        return {rack: racks[rack] for rack in sorted(racks, key=build_natural_sort_key)}

    @cached_property
    def partitions(self) -> list[set[int]]:
        """The GUIDs of each disconnected part. The planes of a multi-plane fabric are one part.

        Planes are connected components that are joined only by hosts with a port in each.
        """
        components = self.inventory.find_components()
        component_indexes = {
            guid: index for index, component in enumerate(components) for guid in component
        }
        # An attachment is the set of components to which a host is cabled.
        attachments = {
            frozenset(component_indexes[far.guid] for _, far in machine.cables)
            for machine in self.machines
            if machine.cables
        }
        attachments_by_component: dict[int, set[frozenset[int]]] = defaultdict(set)
        for attachment in attachments:
            for index in attachment:
                attachments_by_component[index].add(attachment)
        is_connected = all(first & second for first, second in combinations(attachments, 2))
        partitions: dict[object, set[int]] = defaultdict(set)
        for index, component in enumerate(components):
            if index not in attachments_by_component:
                partitions[index] = component
            elif is_connected:
                partitions["all hosts"] |= component
            else:
                partitions[frozenset(attachments_by_component[index])] |= component
        return list(partitions.values())

    @cached_property
    def is_multi_plane(self) -> bool:
        """Whether a partition consists of several planes."""
        return len(self.partitions) < len(self.inventory.find_components())

    def _find_switch_cables(self, adapters: list[Device]) -> list[Cable]:
        cables = (cable for adapter in adapters for cable in self.inventory.cables_of[adapter.guid])
        return [cable for cable in cables if self.inventory.is_switch(cable[1].guid)]

    def _group_by_machine(self, adapters: list[Device]) -> list[list[Device]]:
        """Group the `adapters` that have the same host name, or are functions of the same card.

        Adapters stay separate if the evidence is ambiguous.
        """
        descriptions = {
            adapter.guid: parse_description(adapter.description) for adapter in adapters
        }
        hosts = {guid: normalize_host_name(parsed.host) for guid, parsed in descriptions.items()}
        # If a host name has the same device and port twice, two machines have that name.
        slots = {
            guid: (hosts[guid], parsed.device, self._get_first_port(guid))
            for guid, parsed in descriptions.items()
        }
        slot_counts = Counter(slots.values())
        ambiguous_hosts = {""} | {
            hosts[guid]
            for guid, slot in slots.items()
            if slot_counts[slot] > (MAX_ADAPTERS_PER_HOST if descriptions[guid].may_repeat else 1)
        }
        hosts_by_card: dict[int, set[str]] = defaultdict(set)
        for adapter in adapters:
            if hosts[adapter.guid] not in ambiguous_hosts:
                hosts_by_card[_get_card_guid(adapter)].add(hosts[adapter.guid])
        groups: dict[object, list[Device]] = defaultdict(list)
        for adapter in adapters:
            host, card_guid = hosts[adapter.guid], _get_card_guid(adapter)
            if host not in ambiguous_hosts:
                groups[host].append(adapter)
            elif not host and len(hosts_by_card[card_guid]) == 1:
                (card_host,) = hosts_by_card[card_guid]
                groups[card_host].append(adapter)
            else:
                groups[card_guid, host].append(adapter)

        def build_sort_key(adapter: Device) -> tuple[object, ...]:
            device, port = descriptions[adapter.guid].device, self._get_first_port(adapter.guid)
            return not device, build_natural_sort_key(device), port, adapter.guid

        for group in groups.values():
            if len(group) > 1:
                group.sort(key=build_sort_key)
        return list(groups.values())

    def _get_first_port(self, guid: int) -> int:
        cables = self.inventory.cables_of[guid]
        return cables[0][0].port if cables else 0


def has_host_name(adapter: Device) -> bool:
    """Return False if `adapter` has a factory description or a default name like `localhost`."""
    return bool(normalize_host_name(parse_description(adapter.description).host))


def build_natural_sort_key(name: str) -> list[str | int]:
    """Return a key for `name` that sorts node2 before node10."""
    parts = re.split(r"([0-9]{1,30})", name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _is_sharp_node(adapter: Device) -> bool:
    return adapter.model == SHARP_MODEL or "aggregation node" in adapter.description.lower()


def _get_card_guid(adapter: Device) -> int:
    if adapter.system_guid and abs(adapter.system_guid - adapter.guid) < GUIDS_PER_CARD:
        return adapter.system_guid
    return adapter.guid
