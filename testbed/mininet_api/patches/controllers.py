"""Controllers run in the sandbox. A `RemoteController` also reaches the machine's loopback."""

from pathlib import Path
from typing import Any

from mininet.log import warn
from mininet.node import Controller, RemoteController

from testbed.control.paths import PRIVATE_DIRECTORY
from testbed.errors import TestbedError, UnsupportedCallError
from testbed.mininet_api.patches.nodes import live_nodes
from testbed.mininet_api.patches.patching import Method, patch
from testbed.mininet_api.sandbox import protocol
from testbed.mininet_api.sandbox.client import get_sandbox
from testbed.mininet_api.sandbox.programs import CONTROLLER_NAMES
from testbed.polling import wait_until
lazy from workloads.experiments.data_plane import is_loopback_address

LISTEN_TIMEOUT_S = 120


def check_reachable(controller: Any) -> None:
    """Raise if `controller` is remote, and neither on loopback nor at the address of a node."""
    if not isinstance(controller, RemoteController) or is_loopback_address(controller.ip):
        return
    if not any(intf.ip == controller.ip for node in live_nodes for intf in node.intfList()):
        raise UnsupportedCallError(
            f"RemoteController {controller} at {controller.ip} is not supported: the network"
            " has no route out. Use 127.0.0.1, with an SSH tunnel if necessary"
        )


@patch(Controller, "isAvailable")
def find_default_controller(_: Method, __: type) -> str:
    """Return the name of the learning controller, which every sandbox has."""
    return CONTROLLER_NAMES[0]


@patch(Controller, "checkListening")
def check_port_is_free(_: Method, controller: Any) -> None:
    """Raise if a server in the sandbox listens on the port of `controller`."""
    if not controller.inNamespace and _is_listening(controller.ip, controller.port):
        raise TestbedError(f"cannot create {controller}: port {controller.port} is in use")


@patch(Controller, "start")
def start_controller(_: Method, controller: Any) -> None:
    """Start the program of `controller`, with its log in a private directory."""
    if controller.cdir is not None:
        controller.cmd("cd", controller.cdir)
    if not controller.cmd("command -v", controller.command.split()[0]):
        raise TestbedError(f"cannot start {controller}: {controller.command} is not installed")
    log_path = Path("/tmp" if get_sandbox().is_entered else PRIVATE_DIRECTORY, f"{controller}.log")
    controller.cmd(controller.command, controller.cargs % controller.port, f">{log_path} 2>&1 &")
    controller.execed = False
    if Path(controller.command).name in CONTROLLER_NAMES:
        # A switch that finds the port closed retries only after a second.
        sockets = Path(f"/proc/{controller.pid}/net/tcp")

        def is_ready() -> bool:
            if f":{controller.port:04X} 00000000:0000 0A" in sockets.read_text():
                return True
            if not controller.cmd("jobs -rp"):
                raise TestbedError(f"{controller} has exited: {controller.cmd('cat', log_path)}")
            return False

        wait_until(is_ready, LISTEN_TIMEOUT_S, interval_s=0.002)


@patch(RemoteController, "checkListening")
def find_remote_port(original: Method, controller: Any) -> None:
    """Choose the port of `controller`, and relay it as soon as a server listens on the machine's."""
    if controller.ip in ("localhost", "0.0.0.0"):
        controller.ip = "127.0.0.1"
    original(controller)
    _relay_port(controller.ip, controller.port, keeps_trying=True)


@patch(RemoteController, "isListening")
def probe_remote_port(_: Method, __: Any, ip: str, port: int) -> bool:
    """Return whether a controller listens on `ip` and `port`, in the sandbox or through a relay."""
    if _relay_port(ip, port, keeps_trying=False):
        return True
    warn(f"Unable to contact the remote controller at {ip}:{port}\n")
    return False


def _relay_port(ip: str, port: int, keeps_trying: bool) -> bool:
    if not is_loopback_address(ip):
        return False
    if _is_listening(ip, port):
        return True
    controllers = [node for node in live_nodes if isinstance(node, Controller)]
    if any(c.port == port and not isinstance(c, RemoteController) for c in controllers):
        return False  # the script's own controller, which has not started yet
    request = protocol.RelayPort(ip=ip, port=int(port), keeps_trying=keeps_trying)
    return get_sandbox().send_request(request, protocol.PortStatus).is_listening


def _is_listening(ip: str, port: int) -> bool:
    request = protocol.ProbeLoopbackPort(ip=ip, port=int(port))
    return (
        is_loopback_address(ip)
        and get_sandbox().send_request(request, protocol.PortStatus).is_listening
    )
