"""The part of the controller that runs with any app: connections, barriers and port statistics."""

import threading
from collections.abc import Callable
from typing import Any, ClassVar

from os_ken.base.app_manager import SERVICE_BRICKS
from os_ken.controller import ofp_event
from os_ken.controller.event import EventBase
from os_ken.controller.handler import DEAD_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from os_ken.ofproto import ofproto_v1_0, ofproto_v1_3

from testbed.control.counters import MISSING, PACKET_COUNT_MODULUS
from testbed.errors import TestbedError
from testbed.ovs.app import FabricApp

REPLY_TIMEOUT_S = 100
FLUSH_TIMEOUT_S = 5
UNSUPPORTED_COUNTER = 2**64 - 1
REPLY_MORE_FLAG = 1
"""Each OpenFlow version has another name for it."""

_REPLY_EVENTS = (
    ofp_event.EventOFPBarrierReply,
    ofp_event.EventOFPPortStatsReply,
    ofp_event.EventOFPStatsReply,
)


class _FlushEvent(EventBase):
    """An app handles it after all events that were queued earlier."""

    def __init__(self) -> None:
        super().__init__()
        self.handled = threading.Event()


class ControllerAgent(FabricApp):
    """Tracks the switches' connections, and makes blocking requests to all of them."""

    OFP_VERSIONS: ClassVar = None  # the other apps select the version

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._condition = threading.Condition()
        self._pending_xids: set[tuple[int, int]] = set()
        self._replies: list[Any] = []
        self._errors: list[str] = []

    def start(self) -> None:
        """Start the app, and hide the replies to its requests from the other apps."""
        super().start()
        dispatcher = SERVICE_BRICKS["ofp_event"]
        send_to_observers = dispatcher.send_event_to_observers

        def route_event(event: Any, state: str | None = None) -> None:
            if (
                isinstance(event, _REPLY_EVENTS)
                and (event.msg.datapath.id, event.msg.xid) in self._pending_xids
            ):
                self.send_event(self.name, event, state)
            else:
                send_to_observers(event, state)

        dispatcher.send_event_to_observers = route_event

    def discard_errors(self) -> None:
        """Keep the messages that the switches have rejected so far from failing a later request."""
        self._errors = []

    def wait_for_switches(self) -> None:
        """Return once all switches are connected."""
        self._wait_until(lambda: len(self.fabric.datapaths) == len(self.fabric.switches), "connect")

    def flush_event_queues(self) -> None:
        """Wait for each app to handle its queued events, so that a failing handler fails first.

        A handler may block on purpose, so exceeding `FLUSH_TIMEOUT_S` is no error.
        """
        for name, app in SERVICE_BRICKS.items():
            if _FlushEvent not in app.event_handlers:
                app.register_handler(_FlushEvent, lambda event: event.handled.set())
            event = _FlushEvent()
            self.send_event(name, event)
            event.handled.wait(FLUSH_TIMEOUT_S)

    def wait_for_barriers(self) -> None:
        """Return once every switch has applied all earlier messages. Raise if one rejected any."""
        self._query_switches(lambda datapath: datapath.ofproto_parser.OFPBarrierRequest(datapath))
        errors, self._errors = self._errors, []
        if errors:
            raise TestbedError(errors[0])

    def read_port_statistics(self) -> dict[tuple[str, int], tuple[int, int, int]]:
        """Return sent bytes, sent packets and dropped packets, by switch and port number."""
        replies = self._query_switches(_create_port_statistics_request)
        return {
            (self.fabric.switches[reply.datapath.id], port.port_no): convert_port_statistics(port)
            for reply in replies
            for port in reply.body
        }

    def _query_switches(self, create_request: Callable[[Any], Any]) -> list[Any]:
        self.wait_for_switches()
        requests = [create_request(datapath) for datapath in list(self.fabric.datapaths.values())]
        with self._condition:
            self._pending_xids = {
                (request.datapath.id, request.datapath.set_xid(request)) for request in requests
            }
            self._replies = []
        for request in requests:
            request.datapath.send_msg(request)
        self._wait_until(lambda: not self._pending_xids, "reply")
        return self._replies

    def _wait_until(self, predicate: Callable[[], bool], action: str) -> None:
        with self._condition:
            if not self._condition.wait_for(predicate, REPLY_TIMEOUT_S):
                raise TestbedError(f"a switch did not {action} within {REPLY_TIMEOUT_S} s")

    @set_ev_cls(ofp_event.EventOFPStateChange, [MAIN_DISPATCHER, DEAD_DISPATCHER])
    def _on_connection(self, event: Any) -> None:
        with self._condition:
            switch = self.fabric.switches.get(event.datapath.id)
            if switch and event.state == MAIN_DISPATCHER:
                self.fabric.datapaths[switch] = event.datapath
            elif switch and self.fabric.datapaths.get(switch) is event.datapath:
                raise TestbedError(f"{switch} has lost its connection to the controller")
            self._condition.notify()

    @set_ev_cls(list(_REPLY_EVENTS), MAIN_DISPATCHER)
    def _on_reply(self, event: Any) -> None:
        reply = event.msg
        with self._condition:
            if (reply.datapath.id, reply.xid) in self._pending_xids:
                self._replies.append(reply)
                if not getattr(reply, "flags", 0) & REPLY_MORE_FLAG:
                    self._pending_xids.remove((reply.datapath.id, reply.xid))
                if not self._pending_xids:
                    self._condition.notify()

    @set_ev_cls(ofp_event.EventOFPErrorMsg, MAIN_DISPATCHER)
    def _on_error(self, event: Any) -> None:
        error, protocol = event.msg, event.msg.datapath.ofproto
        # After a restart the switches still have the routing app's groups.
        group_exists = ofproto_v1_3.OFPET_GROUP_MOD_FAILED, ofproto_v1_3.OFPGMFC_GROUP_EXISTS
        if (error.type, error.code) != group_exists:
            reason = protocol.ofp_error_code_to_str(error.type, error.code)
            self._errors.append(
                f"{self.fabric.switches[error.datapath.id]} rejected an OpenFlow message: {reason}"
            )
            self.logger.warning(self._errors[-1])


def _create_port_statistics_request(datapath: Any) -> Any:
    protocol = datapath.ofproto
    all_ports = protocol.OFPP_NONE if protocol is ofproto_v1_0 else protocol.OFPP_ANY
    return datapath.ofproto_parser.OFPPortStatsRequest(datapath, flags=0, port_no=all_ports)


def convert_port_statistics(port: Any) -> tuple[int, int, int]:
    """Return sent bytes, sent packets and drops from the OpenFlow statistics of one `port`."""
    drops = (port.tx_dropped, port.rx_dropped)
    packet_count = port.tx_packets % PACKET_COUNT_MODULUS
    return (
        MISSING if port.tx_bytes == UNSUPPORTED_COUNTER else port.tx_bytes,
        MISSING if port.tx_packets == UNSUPPORTED_COUNTER else packet_count,
        MISSING if UNSUPPORTED_COUNTER in drops else sum(drops),
    )
