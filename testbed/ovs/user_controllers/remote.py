"""The switches' connections to a controller on the machine's loopback."""

from testbed.control.messages import RemoteController
from testbed.errors import TestbedError
from testbed.kernel.namespaces import NetworkNamespace
from testbed.ovs.bridges import RELAY_PORT
from testbed.ovs.relay import LoopbackRelay, listen_on_loopback
from testbed.polling import wait_until

CONNECT_TIMEOUT_S = 10
RECONNECT_TIMEOUT_S = 3
"""A switch retries every second."""
MIN_IDLE_S = 0.2
IDLE_TIMEOUT_S = 1
POLL_INTERVAL_S = 0.01


class RemoteConnections:
    """Connects `switch_count` switches to `controller`. Create it in the machine's namespace."""

    def __init__(self, controller: RemoteController, switch_count: int) -> None:
        self._relay = LoopbackRelay(controller.ip, controller.port)
        self._switch_count = switch_count
        self.label = f"the remote controller at {self._relay.target}"

    def listen(self, namespace: NetworkNamespace) -> None:
        """Enter the switches' `namespace`, and accept their connections there."""
        namespace.enter()
        with listen_on_loopback(RELAY_PORT) as listener:
            self._relay.add_listener(listener)

    def wait_for_handshakes(self) -> None:
        """Return once all switches are connected, and the controller has sent its first rules.

        OpenFlow does not mark their end, so a pause does. A controller need not ever pause.
        """
        self.check_connected(CONNECT_TIMEOUT_S)
        wait_until(
            lambda: self._relay.get_status().idle_s >= MIN_IDLE_S, IDLE_TIMEOUT_S, POLL_INTERVAL_S
        )
        self.check_connected()

    def check_connected(self, timeout_s: float = RECONNECT_TIMEOUT_S) -> None:
        """Raise `TestbedError` unless all switches are connected within `timeout_s`."""

        def is_connected() -> bool:
            return self._relay.get_status().connection_count >= self._switch_count

        if not wait_until(is_connected, timeout_s, POLL_INTERVAL_S):
            status = self._relay.get_status()
            cause = status.connect_error or "it accepts connections, but no OpenFlow handshake"
            raise TestbedError(
                f"{status.connection_count} of {self._switch_count} switches are connected to"
                f" {self.label} after {timeout_s} s: {cause}"
            )
