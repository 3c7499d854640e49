"""The part of a learning switch that no OpenFlow version affects."""

from typing import Any

from os_ken.base.app_manager import OSKenApp
from os_ken.lib.packet.ether_types import ETH_TYPE_LLDP
from os_ken.lib.packet.ethernet import ethernet


class LearningSwitch(OSKenApp):
    """Learns the port of each source address, and floods frames for unknown destinations."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.mac_to_port: dict[int, dict[str, int]] = {}
        """By datapath id."""

    def _forward_packet(self, packet_in: Any, in_port: int) -> None:
        header, *_ = ethernet.parser(packet_in.data)
        if header.ethertype == ETH_TYPE_LLDP:
            return
        datapath = packet_in.datapath
        parser, protocol = datapath.ofproto_parser, datapath.ofproto
        ports = self.mac_to_port.setdefault(datapath.id, {})
        ports[header.src] = in_port
        actions = [parser.OFPActionOutput(ports.get(header.dst, protocol.OFPP_FLOOD))]
        if header.dst in ports:
            self._add_learned_flow(datapath, in_port, header, actions)
        datapath.send_msg(
            parser.OFPPacketOut(datapath, protocol.OFP_NO_BUFFER, in_port, actions, packet_in.data)
        )

    def _add_learned_flow(self, datapath: Any, in_port: int, header: Any, actions: Any) -> None:
        """Apply `actions` to further frames from `in_port` with the addresses of `header`."""
        raise NotImplementedError
