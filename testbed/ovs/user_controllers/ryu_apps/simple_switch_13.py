"""A learning switch for OpenFlow 1.3."""

from typing import Any, ClassVar

from os_ken.controller import ofp_event
from os_ken.controller.handler import CONFIG_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from os_ken.ofproto import ofproto_v1_3 as protocol
from os_ken.ofproto import ofproto_v1_3_parser as parser

from testbed.ovs.user_controllers.learning import LearningSwitch


class SimpleSwitch13(LearningSwitch):
    OFP_VERSIONS: ClassVar = [protocol.OFP_VERSION]

    def add_flow(
        self, datapath: Any, priority: int, match: Any, actions: Any, buffer_id: int | None = None
    ) -> None:
        """Add a flow that applies `actions` to `match`, and to the buffered packet `buffer_id`."""
        flow = parser.OFPFlowMod(
            datapath,
            priority=priority,
            match=match,
            buffer_id=buffer_id or protocol.OFP_NO_BUFFER,
            instructions=[parser.OFPInstructionActions(protocol.OFPIT_APPLY_ACTIONS, actions)],
        )
        datapath.send_msg(flow)

    @set_ev_cls(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)
    def switch_features_handler(self, event: Any) -> None:
        """Have a new switch send the packets that match no flow to the controller."""
        action = parser.OFPActionOutput(protocol.OFPP_CONTROLLER, protocol.OFPCML_NO_BUFFER)
        self.add_flow(event.msg.datapath, 0, parser.OFPMatch(), [action])

    @set_ev_cls(ofp_event.EventOFPPacketIn, MAIN_DISPATCHER)
    def _packet_in_handler(self, event: Any) -> None:
        self._forward_packet(event.msg, event.msg.match["in_port"])

    def _add_learned_flow(self, datapath: Any, in_port: int, header: Any, actions: Any) -> None:
        match = parser.OFPMatch(in_port=in_port, eth_src=header.src, eth_dst=header.dst)
        self.add_flow(datapath, 1, match, actions)
