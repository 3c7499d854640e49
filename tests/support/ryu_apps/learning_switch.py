"""A learning switch for Ryu. The environment variable OPENFLOW_VERSION selects 1.0 or 1.3."""

import os

from address_table import AddressTable
from ryu.base import app_manager
from ryu.controller import ofp_event
from ryu.controller.handler import CONFIG_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from ryu.lib.packet import ethernet, packet
from ryu.ofproto import ofproto_v1_0, ofproto_v1_3

PROTOCOL = {"1.0": ofproto_v1_0, "1.3": ofproto_v1_3}[os.environ["OPENFLOW_VERSION"]]


class LearningSwitch(app_manager.RyuApp):
    OFP_VERSIONS = (PROTOCOL.OFP_VERSION,)
    _CONTEXTS = {"ports": AddressTable}  # noqa: RUF012

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.ports = kwargs["ports"]

    @set_ev_cls(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)
    def install_table_miss(self, event):
        datapath = event.msg.datapath
        self.logger.info("version %d", datapath.ofproto.OFP_VERSION)
        if PROTOCOL is ofproto_v1_3:
            action = datapath.ofproto_parser.OFPActionOutput(PROTOCOL.OFPP_CONTROLLER, 0xFFFF)
            add_flow(datapath, 0, [action])

    @set_ev_cls(ofp_event.EventOFPPortStatus, MAIN_DISPATCHER)
    def log_port_state(self, event):
        port = event.msg.desc
        state = "down" if port.state & PROTOCOL.OFPPS_LINK_DOWN else "up"
        self.logger.info("switch %d port %d %s", event.msg.datapath.id, port.port_no, state)

    @set_ev_cls(ofp_event.EventOFPPacketIn, MAIN_DISPATCHER)
    def forward_packet(self, event):
        message, datapath = event.msg, event.msg.datapath
        parser = datapath.ofproto_parser
        in_port = message.in_port if PROTOCOL is ofproto_v1_0 else message.match["in_port"]
        header = packet.Packet(message.data).get_protocol(ethernet.ethernet)
        self.ports[datapath.id, header.src] = in_port
        out_port = self.ports.get((datapath.id, header.dst))
        actions = [parser.OFPActionOutput(out_port or PROTOCOL.OFPP_FLOOD)]
        if out_port:
            prefix = "dl" if PROTOCOL is ofproto_v1_0 else "eth"
            addresses = {f"{prefix}_src": header.src, f"{prefix}_dst": header.dst}
            add_flow(datapath, 1, actions, **addresses)
        datapath.send_msg(
            parser.OFPPacketOut(datapath, PROTOCOL.OFP_NO_BUFFER, in_port, actions, message.data)
        )


def add_flow(datapath, priority, actions, **fields):
    parser = datapath.ofproto_parser
    options = {"actions": actions}
    if PROTOCOL is ofproto_v1_3:
        instruction = parser.OFPInstructionActions(PROTOCOL.OFPIT_APPLY_ACTIONS, actions)
        options = {"instructions": [instruction]}
    match = parser.OFPMatch(**fields)
    datapath.send_msg(parser.OFPFlowMod(datapath, priority=priority, match=match, **options))
