"""Small fabrics whose contention follows from arithmetic. All links have `RATE_BPS` by default."""

from topologies.infiniband.emulated import Subnet
from topologies.routing.port_tables import get_port_tables
from topologies.sources import load

RATE_BPS = 10e9
GOODPUT_BPS = RATE_BPS * (4092 - 52) / (4092 + 14)


def build_fabric(host_counts, links, **keys):
    """Return a graph with `host_counts` bare-metal nodes by switch, named as in `a1`."""
    return {
        "rate": "10Gbit",
        "switches": list(host_counts),
        "metal": [
            {"name": f"{switch}{number}", "switch": [switch]}
            for switch, count in host_counts.items()
            for number in range(1, count + 1)
        ],
        "links": links,
    } | keys


def build_dumbbell(host_count=2, cable_count=1, **keys):
    return build_fabric(dict.fromkeys("ab", host_count), [["a", "b"]] * cable_count, **keys)


def build_short_trunk(host_count=6):
    """Three leaves with 3 cables to one spine, except for leaf `c`, which has 2."""
    links = [["a", "top"]] * 3 + [["b", "top"]] * 3 + [["c", "top"]] * 2
    return build_fabric(dict.fromkeys("abc", host_count) | {"top": 0}, links)


def write_tables(keys, path, changes):
    """Write the static tables of the graph `keys`, with `changes` by switch and node.

    None omits an entry. Return each node's LID.
    """
    topology = load(keys)
    subnet, tables, lines = Subnet(topology), get_port_tables(topology), []
    guids = {port.node: guid for (guid, _), port in subnet.ports.items()}
    lids = {node: subnet.list_adapters(node)[0].ports[0].end.lid for node in topology.endpoints}
    for switch, row in tables.egress_ports.items():
        lines.append(f"dump_ucast_routes: Switch {guids[switch]:#018x}")
        for node, number in zip(lids, row, strict=True):
            if number := changes.get((switch, node), number):
                lines.append(f"{lids[node]:#06x} : {number:03} : 01 : yes")
    path.write_text("\n".join(lines) + "\n")
    return lids
