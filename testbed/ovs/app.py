"""The testbed's interface for users' os-ken apps.

Any `OSKenApp` can be loaded. One that needs the topology requests `FabricContext` from os-ken, or
subclasses `FabricApp`.
"""

import ipaddress
from typing import Any, ClassVar

from os_ken.base.app_manager import OSKenApp
from os_ken.ofproto import ofproto_v1_3

from testbed.control.scale import Scale
from topologies.model import Topology


class FabricContext:
    """The testbed's current state, fields the controller updates."""

    topology: Topology
    scale: Scale
    datapaths: dict[str, Any]
    """os-ken's connection to each switch, by name."""
    switches: dict[int, str]
    """Each switch's name, by datapath id."""


class FabricApp(OSKenApp):
    """An OpenFlow 1.3 app with the testbed's state in `self.fabric`."""

    OFP_VERSIONS: ClassVar[list[int] | None] = [ofproto_v1_3.OFP_VERSION]
    _CONTEXTS: ClassVar = {"fabric": FabricContext}

    def __init__(self, *args: Any, fabric: FabricContext, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fabric = fabric

    def install(self) -> None:
        """Install rules. Called once all switches are connected, and after every network change.

        The switches have applied its messages by the time `up`, `link` or `migrate` returns.
        """

    def prune(self) -> None:
        """Remove stale rules. Called after a change, once the previous paths have drained."""


def ipv4_match(datapath: Any, **prefixes: str) -> Any:
    """Return a match for `datapath` on IPv4 `prefixes`, such as `ipv4_dst="10.0.3.0/24"`."""
    networks = {field: ipaddress.IPv4Network(prefix) for field, prefix in prefixes.items()}
    masked = {
        field: (str(net.network_address), str(net.netmask)) for field, net in networks.items()
    }
    return datapath.ofproto_parser.OFPMatch(eth_type=0x0800, **masked)


def add_flow(datapath: Any, priority: int, match: Any, action: Any, **options: int) -> None:
    """Add a flow with `priority`, `match` and `action` to `datapath`. The action None drops.

    `options` are further fields of `OFPFlowMod`.
    """
    parser = datapath.ofproto_parser
    instruction = parser.OFPInstructionActions(
        datapath.ofproto.OFPIT_APPLY_ACTIONS, [action] if action else []
    )
    datapath.send_msg(
        parser.OFPFlowMod(
            datapath, priority=priority, match=match, instructions=[instruction], **options
        )
    )


def delete_flows(datapath: Any, **fields: Any) -> None:
    """Delete the flows of `datapath` that match the `OFPFlowMod` `fields`; with a priority, strictly."""
    protocol = datapath.ofproto
    command = protocol.OFPFC_DELETE_STRICT if "priority" in fields else protocol.OFPFC_DELETE
    datapath.send_msg(
        datapath.ofproto_parser.OFPFlowMod(
            datapath,
            command=command,
            out_port=protocol.OFPP_ANY,
            out_group=protocol.OFPG_ANY,
            **fields,
        )
    )
