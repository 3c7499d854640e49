"""`controller [-v] ptcp:[PORT][:IP]`: an OpenFlow 1.0 and 1.3 learning switch controller.

It stands in for the OpenFlow reference controller, which is Mininet's default and which
distributions do not package. It uses the standard library alone, since importing os-ken takes longer
than starting a whole network. Constants are from the OpenFlow 1.0.0 and 1.3.5 specifications.
"""

import _socket
import struct
import sys
lazy import selectors
lazy import socket

DEFAULT_PORT = 6633
IDLE_TIMEOUT_S = 60
OPENFLOW_10, OPENFLOW_13 = 1, 4

_HELLO, _ECHO_REQUEST, _ECHO_REPLY, _FEATURES_REQUEST, _SET_CONFIG = 0, 2, 3, 5, 9
_PACKET_IN, _PACKET_OUT, _FLOW_MOD = 10, 13, 14
_FLOOD, _CONTROLLER, _ANY, _NO_BUFFER = 0xFFFFFFFB, 0xFFFFFFFD, 0xFFFFFFFF, 0xFFFFFFFF
_MAX_PACKET_BYTES = 0xFFFF
_OXM_IN_PORT, _OXM_ETH_DST, _OXM_ETH_SRC = 0x80000004, 0x80000606, 0x80000806
_HEADER = struct.Struct("!BBHI")


class SwitchConnection:
    """One switch on `connection`, with the port of each MAC address that it has seen."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self._version = OPENFLOW_10
        self._buffer = b""
        self._ports_by_mac: dict[bytes, int] = {}

    def receive_messages(self) -> None:
        """Handle the messages that have arrived. Raise `ConnectionError` at the end of the stream."""
        if not (data := self.connection.recv(2**16)):
            raise ConnectionResetError
        self._buffer += data
        while len(self._buffer) >= _HEADER.size:
            version, kind, length, xid = _HEADER.unpack_from(self._buffer)
            if length < _HEADER.size:
                raise ConnectionAbortedError
            if length > len(self._buffer):
                break
            body, self._buffer = self._buffer[_HEADER.size : length], self._buffer[length:]
            if kind == _HELLO:
                self._configure_switch(version, body)
            elif kind == _ECHO_REQUEST:
                self._send_message(_ECHO_REPLY, body, xid)
            elif kind == _PACKET_IN:
                self._forward_packet(*self._parse_packet_in(body))

    def _configure_switch(self, version: int, hello: bytes) -> None:
        bitmap = int.from_bytes(hello[4:8]) if hello else 2 ** (version + 1) - 1
        # Prefer 1.0, the reference controller's version. It needs no flow that `del-flows` removes.
        self._version = OPENFLOW_10 if bitmap & 1 << OPENFLOW_10 else OPENFLOW_13
        self._send_message(_HELLO, b"")
        self._send_message(_FEATURES_REQUEST, b"")
        self._send_message(_SET_CONFIG, struct.pack("!HH", 0, _MAX_PACKET_BYTES))
        if self._version == OPENFLOW_13:  # 1.0 sends table misses by default
            self._add_flow_13(b"", _CONTROLLER, priority=0, idle_timeout_s=0)

    def _parse_packet_in(self, body: bytes) -> tuple[int, bytes]:
        if self._version == OPENFLOW_10:
            return int.from_bytes(body[6:8]), body[10:]
        match_length = int.from_bytes(body[18:20])
        offset = body.index(_OXM_IN_PORT.to_bytes(4), 20) + 4
        return int.from_bytes(body[offset : offset + 4]), body[18 + (match_length + 7) // 8 * 8 :]

    def _forward_packet(self, in_port: int, frame: bytes) -> None:
        destination, source = frame[:6], frame[6:12]
        self._ports_by_mac[source] = in_port
        out_port = self._ports_by_mac.get(destination, _FLOOD)
        if out_port == in_port:
            return
        if out_port != _FLOOD:
            self._add_flow(in_port, source, destination, out_port)
        action = self._encode_output(out_port)
        layout = "!IHH" if self._version == OPENFLOW_10 else "!IIH6x"
        header = struct.pack(layout, _NO_BUFFER, in_port, len(action))
        self._send_message(_PACKET_OUT, header + action + frame)

    def _add_flow(self, in_port: int, source: bytes, destination: bytes, out_port: int) -> None:
        if self._version == OPENFLOW_13:
            fields = _OXM_IN_PORT, in_port, _OXM_ETH_DST, destination, _OXM_ETH_SRC, source
            self._add_flow_13(struct.pack("!III6sI6s", *fields), out_port, 1, IDLE_TIMEOUT_S)
            return
        wildcards = (1 << 22) - 1 & ~0b1101  # all but the ingress port and both MAC addresses
        match = struct.pack("!IH6s6s22x", wildcards, in_port, source, destination)
        settings = struct.pack("!10xH2xHIH2x", IDLE_TIMEOUT_S, 1, _NO_BUFFER, _ANY & 0xFFFF)
        self._send_message(_FLOW_MOD, match + settings + self._encode_output(out_port))

    def _add_flow_13(
        self, fields: bytes, out_port: int, priority: int, idle_timeout_s: int
    ) -> None:
        settings = struct.pack("!18xH2xHIII4x", idle_timeout_s, priority, _NO_BUFFER, _ANY, _ANY)
        match = struct.pack("!HH", 1, 4 + len(fields)) + fields + bytes(-(4 + len(fields)) % 8)
        apply_actions = struct.pack("!HH4x", 4, 24) + self._encode_output(out_port)
        self._send_message(_FLOW_MOD, settings + match + apply_actions)

    def _encode_output(self, port: int) -> bytes:
        if self._version == OPENFLOW_10:
            return struct.pack("!HHHH", 0, 8, port & 0xFFFF, _MAX_PACKET_BYTES)
        return struct.pack("!HHIH6x", 0, 16, port, _MAX_PACKET_BYTES)

    def _send_message(self, kind: int, body: bytes, xid: int = 0) -> None:
        header = _HEADER.pack(self._version, kind, _HEADER.size + len(body), xid)
        self.connection.sendall(header + body)


def main() -> None:
    """Serve switches on the address in `sys.argv`, until a signal ends the process."""
    arguments = [argument for argument in sys.argv[1:] if argument not in ("-v", "--verbose")]
    if len(arguments) != 1 or not arguments[0].startswith("ptcp:"):
        sys.exit(f"controller: expected [-v] ptcp:[PORT][:IP], got {' '.join(sys.argv[1:])}")
    port, _, ip = arguments[0].removeprefix("ptcp:").partition(":")
    # The network's start waits for this port, so open it before the slow import of `socket`.
    raw_listener = _socket.socket()
    raw_listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    raw_listener.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    raw_listener.bind((ip, int(port or DEFAULT_PORT)))
    raw_listener.listen(_socket.SOMAXCONN)
    listener = socket.socket(fileno=raw_listener.detach())
    selector = selectors.DefaultSelector()
    selector.register(listener, selectors.EVENT_READ)
    while True:
        for key, _ in selector.select():
            try:
                if key.data:
                    key.data.receive_messages()
                else:
                    connection, _ = listener.accept()
                    selector.register(
                        connection, selectors.EVENT_READ, SwitchConnection(connection)
                    )
            except ConnectionError:
                if key.data:
                    selector.unregister(key.fd)
                    key.data.connection.close()


if __name__ == "__main__":
    main()
