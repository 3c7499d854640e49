"""Export a topology as an explicit graph in YAML. `FORMATS` has the exporter of each format."""

from collections.abc import Callable

import yaml

from topologies.errors import InputError
from topologies.exporters.slurm import format_topology_conf
from topologies.exporters.svg import draw_topology
from topologies.graph import CableSpec, Graph, HostSpec, MetalSpec, SwitchSpec
from topologies.infiniband.emulated import Subnet
from topologies.infiniband.writing import format_dump, format_port_rows
from topologies.model import Node, Topology
from topologies.parsing.spec import to_builtins
from topologies.units import Duration, Rate


def format_yaml(topology: Topology) -> str:
    """Return `topology` as an explicit graph, which loads as an equal topology."""
    if topology.tables and (topology.origin or topology.routing == "static"):
        raise InputError(
            "YAML holds no GUIDs, LIDs or forwarding tables, so the routes would change: export"
            " without `tables` and `routing`, or with `--format ibnetdiscover`"
        )

    def list_nodes(kind: str) -> list[Node]:
        return [node for node in topology.nodes if node.kind == kind]

    graph = Graph(
        latency=Duration(topology.latency_s),
        mtu=topology.mtu,
        routing=topology.routing,
        master=topology.master,
        vm_discovery=topology.vm_discovery,
        auto_scale=topology.auto_scale,
        switches=tuple(
            SwitchSpec(node.name, node.description, node.datapath_id)
            if node.description or node.datapath_id
            else node.name
            for node in list_nodes("switch")
        ),
        hosts=tuple(
            HostSpec(
                node.name,
                node.description,
                vms=topology.workers_on[node.name],
                loopback=Rate(node.loopback_bps or 0),
            )
            for node in list_nodes("host")
        ),
        metal=tuple(
            MetalSpec(
                node.name,
                node.description,
                ip=f"{node.ip}/{node.prefix_length}" if node.prefix_length else None,
            )
            for node in list_nodes("metal")
        ),
        links=tuple(
            CableSpec(
                [f"{link.a}:{link.a_port}", f"{link.b}:{link.b_port}"],
                Rate(link.rate_bps),
                Duration(link.delay_s) if link.delay_s else None,
                link.loss or None,
                list(link.interfaces) if link.interfaces else None,
            )
            for link in topology.links
        ),
    )
    data = {"name": topology.name} | to_builtins(graph)
    return yaml.dump(
        data, Dumper=yaml.CSafeDumper, sort_keys=False, default_flow_style=None, allow_unicode=True
    )


FORMATS: dict[str, Callable[[Topology], str]] = {
    "yaml": format_yaml,
    "svg": draw_topology,
    "ibnetdiscover": lambda topology: format_dump(Subnet(topology).inventory),
    "ibnetdiscover-ports": lambda topology: format_port_rows(Subnet(topology).inventory),
    "slurm": format_topology_conf,
}
