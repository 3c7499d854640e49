import ipaddress
from collections import Counter
from functools import cache
from itertools import permutations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.ovs.tables import build_rules
from tests.support.fabrics import fabrics, generate_multi_plane_topology
from topologies.routing import routes
from topologies.sources import load


def find_shortest_paths(topology, first_port):
    """Return all shortest paths that start with `first_port`, by their last port."""
    paths_to, paths_by_last_port = {first_port.peer: {(first_port,)}}, {}
    frontier = [first_port.peer] if first_port.up else []
    while frontier:
        discovered = {}
        for name in frontier:
            for port in topology.ports_of[name].values():
                if port.up and port.peer not in paths_to:
                    extended = {(*path, port) for path in paths_to[name]}
                    if topology.node(port.peer).kind == "switch":
                        discovered.setdefault(port.peer, set()).update(extended)
                    else:
                        paths_by_last_port[port] = extended
        paths_to |= discovered
        frontier = list(discovered)
    return paths_by_last_port


def walk_tables(topology, tables, node, table, ip, path=()):
    """Return every path from `node`, which uses `table`, to `ip`. None marks a dropped packet."""
    assert len(path) <= len(topology.nodes), "forwarding loop"
    if path and topology.node(node).kind != "switch":
        return {path}
    matches = [(parse_prefix(prefix), ports) for prefix, ports in table]
    _, port_numbers = max(
        ((network.prefixlen, ports) for network, ports in matches if ip in network), default=(0, ())
    )
    if not port_numbers:
        return {None}
    ports = [topology.ports_of[node][number] for number in set(port_numbers)]
    assert all(port.up for port in ports)
    return set().union(
        *(
            walk_tables(topology, tables, port.peer, tables[port.peer], ip, (*path, port))
            for port in ports
        )
    )


parse_prefix = cache(ipaddress.ip_network)


def get_flow_end(topology, name, index):
    """Return the last octet's offset from the main address, and the adapter or None for any."""
    if topology.node(name).kind != "metal" or len(topology.adapters_of[name]) == 1:
        return 0, topology.node(name).adapter
    return (0, None) if index is None else (index + 1, index)


@st.composite
def generate_changed_topology(draw):
    """Draw a topology with up to three links down and one VM migrated."""
    topology = draw(fabrics | generate_multi_plane_topology())
    for link in draw(st.lists(st.sampled_from(topology.links), max_size=3)):
        topology = topology.with_link(
            f"{link.a}:{link.a_port}", f"{link.b}:{link.b_port}", up=False
        )
    vm, host = (draw(st.sampled_from(topology.list_names(kind))) for kind in ("vm", "host"))
    return topology.with_vm_on(vm, host)


@pytest.mark.parametrize("plane", ["linux", "ovs"])
@given(topology=fabrics | generate_multi_plane_topology() | generate_changed_topology())
def test_tables_and_path_follow_shortest_paths(plane, topology):
    routing = routes(topology)
    entries = {name: table.items() for name, table in routing.tables.items()}
    if plane == "ovs":
        for switch, switch_rules in build_rules(topology).items():
            entries[switch] = switch_rules
            by_priority = sorted(switch_rules, key=lambda rule: rule.priority)
            lengths = [int(rule.prefix.split("/")[1]) for rule in by_priority]
            assert lengths == sorted(lengths)
    paths_from = {
        port: find_shortest_paths(topology, port)
        for ports in topology.adapters_of.values()
        for port in ports
    }
    sources = {*topology.endpoints, *topology.workers[::2]}
    for source, worker in product(sorted(sources), topology.workers):
        if topology.host_of(source) == topology.host_of(worker):
            continue
        check_flow(routing, entries, paths_from, source, worker, None, (None, None))
        counts = [len(topology.adapter_ips.get(name, [None])) for name in (source, worker)]
        if counts != [1, 1]:
            for flow_hash in range(counts[0] * counts[1]):
                indexes = flow_hash % counts[0], flow_hash // counts[0]
                check_flow(routing, entries, paths_from, source, worker, flow_hash, indexes)


def check_flow(routing, entries, paths_from, source, worker, flow_hash, indexes):
    """Compare a walk through the tables' `entries` with `paths_from` and with `routing`."""
    topology = routing.topology
    source_host, host = topology.host_of(source), topology.host_of(worker)
    source_offset, source_adapter = get_flow_end(topology, source, indexes[0])
    offset, adapter = get_flow_end(topology, worker, indexes[1])
    ip = ipaddress.ip_address(topology.node(worker).ip) + offset
    if flow_hash is not None:
        source_ip = ipaddress.ip_address(topology.node(source).ip) + source_offset
        assert routing.get_flow_addresses(source, worker, flow_hash) == (str(source_ip), str(ip))
    table = entries[source_host]
    if source_adapter is not None and source_host in routing.adapter_tables:
        table = routing.adapter_tables[source_host][source_adapter].items()
    table_paths = walk_tables(topology, entries, source_host, table, ip)

    # Any adapters will do, unless the destination's is reachable; then likewise for the source's.
    senders = topology.adapters_of[source_host]
    pairs = [(first, last) for first in senders for last in paths_from[first] if last.peer == host]
    if not pairs:
        assert table_paths == {None}
        assert routing.path(source, worker, flow_hash) is None
        return
    if adapter is not None:
        number = topology.adapters_of[host][adapter].number
        pairs = [pair for pair in pairs if pair[1].peer_number == number] or pairs
    if source_adapter is not None:
        pairs = [pair for pair in pairs if pair[0] == senders[source_adapter]] or pairs
    used_pairs = {(path[0], path[-1]) for path in table_paths}
    assert used_pairs <= set(pairs)
    shortest_paths = set().union(*(paths_from[first][last] for first, last in used_pairs))
    if topology.routing == "static":
        assert len(table_paths) == 1
        assert table_paths <= shortest_paths
    else:
        assert table_paths == shortest_paths
    if source_adapter is None and adapter is None:
        min_length = min(len(path) for first, last in pairs for path in paths_from[first][last])
        assert {len(path) for path in table_paths} == {min_length}

    first, *others = table_paths
    common_ports = [port for port in first if all(port in other for other in others)]
    flow_ports = routing.get_flow_ports(source, worker, flow_hash)
    assert flow_ports.required == common_ports
    assert set(flow_ports.possible) == set().union(*table_paths)
    if flow_hash is None:
        assert routing.path(source, worker) == common_ports
    else:
        assert tuple(routing.path(source, worker, flow_hash)) in table_paths


@pytest.mark.parametrize("source", ["fat-tree,k=4,vms=0", "fat-tree,k=6,vms=0", "leaf-spine,vms=0"])
def test_all_pairs_load_the_links_of_a_tier_equally(source):
    topology = load(source)
    routing = routes(topology)
    pair_counts = Counter(
        port for pair in permutations(topology.workers, 2) for port in routing.path(*pair)
    )
    for tier in {port.tier for port in topology.ports}:
        assert len({pair_counts[port] for port in topology.ports if port.tier == tier}) == 1


def test_destinations_are_spread_in_proportion_to_link_rate():
    metal = [{"name": f"n{index}", "switch": "b" if index else "a"} for index in range(9)]
    links = [{"ends": ["a", "b"], "rate": rate} for rate in ("10Gbit", "30Gbit")]
    topology = load({"switches": ["a", "b"], "metal": metal, "links": links})
    rates = Counter(routes(topology).path("n0", f"n{index}")[1].rate_bps for index in range(1, 9))
    assert rates == {10e9: 2, 30e9: 6}
