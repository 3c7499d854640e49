"""Convert the dump of a real fabric to a topology that can be emulated."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from topologies.calibration.provenance import MeasuredValues, build_provenance
from topologies.errors import InputError
from topologies.graph import (
    DEFAULT_RATE,
    MAX_VMS_PER_HOST,
    CableSpec,
    Fabric,
    Graph,
    HostSpec,
    MetalSpec,
    SwitchSpec,
    check_size,
)
from topologies.infiniband.inventory import Cable, Inventory, Origin
from topologies.infiniband.machines import Machine, Site, has_host_name
from topologies.infiniband.selection import FabricSelection, select_fabric
from topologies.infiniband.speeds import RATES_BPS, find_nearest_speed, get_cable_speed
from topologies.model import Topology
from topologies.parsing.spec import Count
from topologies.units import Rate, format_count
lazy from topologies.infiniband.forwarding import bind_tables, load_fabric_tables

MAX_VM_NAME_PREFIX_LENGTH = 56


class DumpOptions(Fabric, frozen=True, kw_only=True):
    rate: Rate | None = None  # type: ignore[assignment]
    """The rate of every link, overriding the dump."""
    vms: Count = 0
    """VMs per machine. With 0 the machines are bare-metal nodes."""
    racks: str | int | None = None
    """The number of racks to keep, or their names: host lists, joined by `+`."""
    incomplete: bool = False
    """Whether to emulate the described part of an incomplete dump."""


class Dump(NamedTuple):
    """A parsed ibnetdiscover dump, which can be summarized even if it cannot be emulated."""

    name: str
    site: Site
    options: DumpOptions
    file_name: str = "the dump"
    option_keys: Mapping[str, Any] = frozendict()
    """`options` as the user wrote them."""
    measured: tuple[MeasuredValues, ...] = ()

    def build(self) -> Topology:
        """Convert the dump to a topology."""
        topology = import_topology(self.site, self.options, self.name)
        provenance = build_provenance(topology, self.option_keys, self.measured, self.file_name)
        return replace(topology, provenance=provenance)


def import_topology(site: Site, options: DumpOptions, name: str) -> Topology:
    """Build the topology `name` from the part of `site` that `options` selects."""
    inventory = site.inventory
    if not site.racks:
        raise InputError("there is nothing to emulate: no host in this dump is cabled to a switch")
    if inventory.gaps and not options.incomplete:
        raise InputError(
            f"the dump is incomplete: {'; '.join(inventory.gaps)}. Run ibnetdiscover again, or add"
            " `,incomplete=yes` to emulate the largest part that it describes"
        )
    selection = select_fabric(site, options.racks)
    if not options.needs_subnet_tables():
        return _build_topology(site, options, name, selection)
    # The tables are those of the whole fabric, so the selected racks keep their real routes.
    fabric = load_fabric_tables(site, options.routing, options.tables, selection.switch_names)
    selection = select_fabric(site, options.racks, fabric.find_path_switches)
    topology = _build_topology(
        site, replace(options, routing="static", tables=None), name, selection
    )
    return bind_tables(replace(topology, routing=options.routing), fabric)


def _build_topology(
    site: Site, options: DumpOptions, name: str, selection: FabricSelection
) -> Topology:
    inventory = site.inventory
    machines, switch_names = selection.machines, selection.switch_names
    node_names = {
        adapter.guid: machine.name for machine in machines for adapter in machine.adapters
    } | switch_names
    selected = inventory.select_devices([*node_names, *_find_passive_devices(site, switch_names)])
    cables = {
        index: cable
        for index, cable in enumerate(selected.cables)
        if _is_emulated(cable, node_names, switch_names)
    }

    # A machine's ports are numbered across all of its adapters.
    port_numbers = {
        (near.guid, near.port): number
        for machine in machines
        for number, (near, _) in enumerate(machine.cables, 1)
    }
    default_speed = _find_most_common_speed(inventory)
    links = []
    for cable in cables.values():
        ends = [
            f"{node_names[end.guid]}:{port_numbers.get((end.guid, end.port), end.port)}"
            for end in cable
        ]
        rate = options.rate or Rate(RATES_BPS[get_cable_speed(cable) or default_speed])
        links.append(CableSpec(ends, rate))

    notes = selection.notes + _describe_omissions(site, node_names, switch_names)
    unknown_speed_count = sum(not get_cable_speed(cable) for cable in cables.values())
    if unknown_speed_count and not options.rate:
        notes.append(
            f"Assumed {default_speed} for {format_count(unknown_speed_count, 'cable')} of unknown"
            " speed."
        )
    adapters = [adapter for machine in machines for adapter in machine.adapters]
    if unnamed_count := sum(not has_host_name(adapter) for adapter in adapters):
        notes.append(
            f"Found {format_count(unnamed_count, 'adapter')} without a host name (a factory"
            " description, or a default such as localhost): a host with several such cards counts"
            " as several hosts."
        )
    if inventory.gaps:
        name += " (incomplete dump)"
        notes.insert(0, f"The dump is incomplete: {'; '.join(inventory.gaps)}.")

    guids_by_node: list[tuple[str, tuple[int, ...]]] = [
        (switch_name, (guid,)) for guid, switch_name in switch_names.items()
    ]
    for machine in machines:
        guids_by_node.append((machine.name, tuple(adapter.guid for adapter in machine.adapters)))
    is_fully_counted = options.racks is not None or len(selected.devices) == len(inventory.devices)
    full_inventory = None if is_fully_counted else inventory
    return replace(
        _build_graph(site, options, selection, links).build(name),
        origin=Origin(selected, tuple(guids_by_node), tuple(cables), full_inventory),
        notes=tuple(notes),
    )


def _find_passive_devices(site: Site, switch_names: dict[int, str]) -> list[int]:
    """Return the GUIDs of the SHARP nodes and routers that are cabled to `switch_names`.

    They carry no emulated traffic, but stay in the inventory so that the tools show them.
    """
    routers = [device for device in site.inventory.devices if device.kind == "router"]
    return [
        device.guid
        for device in (*site.sharp_nodes, *routers)
        if any(far.guid in switch_names for _, far in site.inventory.cables_of[device.guid])
    ]


def _find_most_common_speed(inventory: Inventory) -> str:
    counts = Counter(filter(None, map(get_cable_speed, inventory.cables)))
    return counts.most_common(1)[0][0] if counts else find_nearest_speed(DEFAULT_RATE)


def _is_emulated(cable: Cable, node_names: dict[int, str], switch_names: dict[int, str]) -> bool:
    """Return whether `cable` joins two different emulated devices, at least one a switch."""
    near, far = cable[0].guid, cable[1].guid
    has_switch = near in switch_names or far in switch_names
    return near != far and near in node_names and far in node_names and has_switch


def _describe_omissions(
    site: Site, node_names: dict[int, str], switch_names: dict[int, str]
) -> list[str]:
    guid_pairs = [(near.guid, far.guid) for near, far in site.inventory.cables]
    is_switch = site.inventory.is_switch
    loop_count = sum(near == far and near in switch_names for near, far in guid_pairs)
    direct_count = sum(
        near in node_names and not is_switch(near) and not is_switch(far)
        for near, far in guid_pairs
    )
    uncabled_count = sum(not machine.cables for machine in site.machines)
    omissions = (
        (len(site.sharp_nodes), "SHARP aggregation node", ": part of a switch, not a host"),
        (site.inventory.count_devices("router"), "router", ": the other subnet is not in the dump"),
        (loop_count, "cable", " from a switch to itself: no route would use it"),
        (direct_count, "cable", " without a switch at either end: hosts do not forward packets"),
        (uncabled_count, "host", " without a cable to a switch"),
    )
    return [
        f"Omitted {format_count(count, noun)}{reason}."
        for count, noun, reason in omissions
        if count
    ]


def _build_graph(
    site: Site, options: DumpOptions, selection: FabricSelection, links: list[CableSpec]
) -> Graph:
    if options.vms > MAX_VMS_PER_HOST:
        raise InputError(f"vms is {options.vms:,}; the limit is {MAX_VMS_PER_HOST} per host")
    node_count = len(selection.switch_names) + len(selection.machines) * (1 + options.vms)
    check_size(node_count, len(links))
    used_names = {name.lower() for name in site.names.values()}
    hosts, metal = [], []
    for machine in selection.machines:
        description = machine.adapters[0].description
        if options.vms:
            vm_names = _generate_vm_names(machine, options.vms, used_names)
            hosts.append(HostSpec(machine.name, description, vms=vm_names))
        else:
            metal.append(MetalSpec(machine.name, description))
    switches = tuple(
        SwitchSpec(name, site.inventory.by_guid[guid].description)
        for guid, name in selection.switch_names.items()
    )
    common_keys: dict[str, Any] = options.get_common_keys() | {"rate": DEFAULT_RATE}
    return Graph(
        switches=switches, hosts=tuple(hosts), metal=tuple(metal), links=tuple(links), **common_keys
    )


def _generate_vm_names(machine: Machine, vm_count: int, used_names: set[str]) -> list[str]:
    """Name `vm_count` VMs after `machine`, or its GUID if a name is too long or in `used_names`."""
    numbers = range(1, vm_count + 1)
    names = [f"{machine.name}-vm{number}" for number in numbers]
    has_conflict = any(name.lower() in used_names for name in names)
    if has_conflict or len(machine.name) > MAX_VM_NAME_PREFIX_LENGTH:
        return [f"vm{number}-{machine.adapters[0].guid:016x}" for number in numbers]
    return names
