"""The tables by which an endpoint with several adapters selects the one that sends a packet."""

from collections import Counter
from functools import cache

from topologies.model import Topology
from topologies.routing.adapters import AdapterGraph, Uplink, Uplinks, list_senders, select_uplink
from topologies.routing.addressing import Destination
from topologies.routing.tables import ForwardingTable, match_prefix


def build_adapter_tables(
    topology: Topology, graph: AdapterGraph, destinations: dict[str, Destination]
) -> dict[str, list[ForwardingTable]]:
    """Return a table for the addresses of each adapter, by endpoint with several adapters.

    Its default route is that adapter. It lists the `destinations` for which another must send.
    """
    is_connected = len({link.plane for links in graph.uplinks_of.values() for link in links}) == 1

    @cache
    def build_table(uplinks: Uplinks, adapter: int) -> ForwardingTable:
        if not uplinks:
            return {}
        table: ForwardingTable = {
            topology.default_prefix: (select_uplink(uplinks, adapter).port_number,)
        }
        if is_connected:
            return table
        for prefix, destination in destinations.items():
            receivers = graph.uplinks_of[destination.endpoint]
            if senders := list_senders(uplinks, receivers, destination.adapter):
                ports = (select_uplink(senders, adapter).port_number,)
                if match_prefix(table, prefix) != ports:
                    table[prefix] = ports
        return table

    tables = {}
    for name in topology.multi_adapter_endpoints:
        # Leaves and rates have no effect here. Without them, most endpoints share their tables.
        uplinks = tuple(link._replace(leaf="", rate_bps=0) for link in graph.uplinks_of[name])
        adapter_count = len(topology.adapters_of[name])
        tables[name] = [build_table(uplinks, adapter) for adapter in range(adapter_count)]
    return tables


def build_main_tables(
    topology: Topology, graph: AdapterGraph, destinations: dict[str, Destination]
) -> dict[str, ForwardingTable]:
    """Return the table for the main address of each bare-metal node with several adapters.

    It spreads `destinations` over the adapters nearest to each, in proportion to their rates.
    """

    @cache
    def build_table(uplinks: Uplinks) -> ForwardingTable:
        table: ForwardingTable = {}
        route_counts: Counter[Uplink] = Counter()
        for prefix, (endpoint, adapter) in destinations.items():
            senders = graph.list_nearest_senders(uplinks, graph.uplinks_of[endpoint], adapter)
            if senders and topology.routing != "ecmp":
                senders = [min(senders, key=lambda link: (route_counts[link] + 1) / link.rate_bps)]
                route_counts.update(senders)
            if senders:
                table[prefix] = tuple(sorted(sender.port_number for sender in senders))
        return table

    tables = {}
    for index, name in enumerate(topology.adapter_ips):
        # Nodes start at different adapters, or all would reach a destination on the same rail.
        uplinks = graph.uplinks_of[name]
        offset = index % len(uplinks) if uplinks else 0
        tables[name] = build_table(uplinks[offset:] + uplinks[:offset])
    return tables
