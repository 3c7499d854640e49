"""A small fabric with forwarding tables of its own, which differ from the shortest paths."""

from collections import Counter
from itertools import permutations

from tests.support.helpers import get_public_data
from topologies.exporters.yaml_graph import FORMATS
from topologies.infiniband.emulated import Subnet
from topologies.routing import routes
from topologies.sources import load

# `dual` has an adapter on two leaves. The switch `x` is on no shortest path between leaves.
CABLES = [
    "a1:1 a:1", "a2:1 a:2", "dual:1 a:3", "b1:1 b:1", "b2:1 b:2", "dual:2 b:3", "c1:1 c:1",
    "a:5 s1:1", "b:5 s1:2", "c:5 s1:3", "a:6 s2:1", "b:6 s2:2", "c:6 s2:3", "s2:4 x:1", "x:2 b:7",
]  # fmt: skip
LIDS = {"a1": 7, "a2": 8, "b1": 9, "b2": 10, "c1": 11, "dual:1": 12, "dual:2": 13}
PORTS = {
    #      a1 a2 b1 b2 c1 dual:1 dual:2
    "a":  [1, 2, 5, 6, 6, 3, 6],
    "b":  [5, 6, 1, 2, 6, 5, 3],
    "c":  [5, 6, 5, 6, 1, 5, 6],
    "s1": [1, 1, 2, 2, 3, 1, 2],
    "s2": [1, 1, 2, 4, 3, 1, 2],
    "x":  [1, 1, 2, 2, 1, 1, 2],
}  # fmt: skip
FABRIC = load({
    "rate": "SDR",
    "switches": list(PORTS),
    "metal": [{"name": name} for name in ("a1", "a2", "b1", "b2", "c1", "dual")],
    "links": [cable.split() for cable in CABLES],
})  # fmt: skip
INVENTORY = Subnet(FABRIC).inventory
SWITCHES = {device.description: device for device in INVENTORY.devices if device.kind == "switch"}
PORT_GUIDS = {end.lid: end.port_guid for cable in INVENTORY.cables for end in cable}
FORMS = {
    "ibroute": (
        "Unicast lids [0x0-0xd] of switch Lid {lid} guid {guid:#018x} ({name}):\n"
        "  Lid  Out   Destination\n       Port     Info \n",
        "{lid:#06x} {port:03} : (Channel Adapter portguid {guid:#018x}: 'node HCA-1')\n",
        "7 valid lids dumped \n",
    ),
    "dump_fts -n": (
        "Unicast lids [0x0-0xd] of switch DR path slid 0; dlid 0; 0,1,5 guid {guid:#018x} ({name}):\n",
        "{lid:#06x} {port:03} \n",
        "7 valid lids dumped \n",
    ),
    "opensm-lfts.dump": (
        "Unicast lids [0-13] of switch Lid {lid} guid {guid:#018x} ('{name}'):\n",
        "{lid:#06x} {port:03} # Channel Adapter portguid {guid:#018x}: 'node HCA-1'\n",
        "13 lids dumped\n",
    ),
    "ibdiagnet.fdbs": (
        "osm_ucast_mgr_dump_ucast_routes: Switch {guid:#018x}\nPLFT_NUM: 0\n"
        "LID    : Port : Hops : Optimal\n0x0001 : UNREACHABLE\n",
        "0x{lid:04X} : {port:03}  : 00   : yes\n",
        "\n",
    ),
}


def format_tables(changes=None, form="ibroute", switches=PORTS, lid_offset=0):
    """Return the tables of `switches`. `changes` has other ports, or None, by switch and adapter."""
    header, entry, trailer = FORMS[form]
    lines = []
    for name in switches:
        lines.append(header.format(lid=SWITCHES[name].lid, guid=SWITCHES[name].guid, name=name))
        for (adapter, lid), port in zip(LIDS.items(), PORTS[name], strict=True):
            port = (changes or {}).get((name, adapter), port)
            if port is not None:
                lines.append(entry.format(lid=lid + lid_offset, port=port, guid=PORT_GUIDS[lid]))
        lines.append(trailer)
    return "".join(lines)


def write_fabric(directory, tables=None):
    """Write the dump and the text `tables` into `directory`, and return the TOPOLOGY argument."""
    (directory / "fabric.txt").write_text(FORMATS["ibnetdiscover"](FABRIC))
    (directory / "tables.txt").write_text(format_tables() if tables is None else tables)
    return f"{directory / 'fabric.txt'},tables={directory / 'tables.txt'}"


def get_plafrim_source(tables="plafrim/ibroute"):
    dump = get_public_data("ibnetdiscover/plafrim.txt")
    return f"{dump},tables={get_public_data(f'forwarding/{tables}')}"


def format_path(topology, source, destination, flow_hash=0):
    """Return the switches' egress ports as in `a:5 s1:2 b:1`, or None without a route."""
    path = routes(topology).path(source, destination, flow_hash)
    return path and " ".join(f"{port.node}:{port.number}" for port in path[1:])


def count_routes(topology):
    """Count the ordered pairs of endpoints on each directed link between switches."""
    routing = routes(topology)
    pairs = permutations(topology.endpoints, 2)
    return Counter(port for pair in pairs for port in routing.path(*pair)[1:-1])
