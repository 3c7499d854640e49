"""A learning switch for OpenFlow 1.0."""

from typing import Any, ClassVar

from os_ken.controller import ofp_event
from os_ken.controller.handler import MAIN_DISPATCHER, set_ev_cls
from os_ken.ofproto import ofproto_v1_0 as protocol
from os_ken.ofproto import ofproto_v1_0_parser as parser

from testbed.ovs.user_controllers.learning import LearningSwitch


class SimpleSwitch(LearningSwitch):
    OFP_VERSIONS: ClassVar = [protocol.OFP_VERSION]

    def add_flow(self, datapath: Any, in_port: int, dst: str, src: str, actions: Any) -> None:
        """Add a flow that applies `actions` to frames on `in_port` from `src` to `dst`."""
        match = parser.OFPMatch(in_port=in_port, dl_src=src, dl_dst=dst)
        flags = protocol.OFPFF_SEND_FLOW_REM
        datapath.send_msg(parser.OFPFlowMod(datapath, match, flags=flags, actions=actions))

    @set_ev_cls(ofp_event.EventOFPPacketIn, MAIN_DISPATCHER)
    def _packet_in_handler(self, event: Any) -> None:
        self._forward_packet(event.msg, event.msg.in_port)

    def _add_learned_flow(self, datapath: Any, in_port: int, header: Any, actions: Any) -> None:
        self.add_flow(datapath, in_port, header.dst, header.src, actions)
