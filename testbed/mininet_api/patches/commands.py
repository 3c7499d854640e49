"""Execute Mininet's set-up commands as system calls, so that a node needs no shell to come up."""

import re
from collections.abc import Callable
from typing import Any

_DEVICE = r"([\w.-]{1,15})"
_IP = r"((?:(?:0|[1-9]\d*)\.){3}(?:0|[1-9]\d*))"
_MAC = r"((?:[0-9a-fA-F]{1,2}:){5}[0-9a-fA-F]{1,2})"


def _set_state(node: Any, device: str, state: str) -> None:
    node.namespace.devices.set_state(device, state == "up")


def _set_mac(node: Any, device: str, mac: str) -> None:
    node.namespace.devices.set_mac(device, mac)


def _set_address(node: Any, device: str, ip: str, prefix_length: str) -> None:
    node.namespace.devices.set_address(device, ip, int(prefix_length))
    node.namespace.devices.set_state(device, True)


def _add_neighbor(node: Any, ip: str, mac: str) -> None:
    node.namespace.devices.add_neighbor(ip, mac)


def _set_offloads(node: Any, device: str, gro: str, tx: str, rx: str) -> None:
    if device in node.software_checksum_devices:
        tx = "off"
    for feature, state in {"gro": gro, "tx": tx, "rx": rx}.items():
        node.namespace.devices.set_offload(device, feature, state == "on")


_HANDLERS: dict[str, Callable[..., None]] = {
    rf"ifconfig {_DEVICE} (up|down)": _set_state,
    rf"ifconfig {_DEVICE} hw ether {_MAC}": _set_mac,
    rf"ifconfig {_DEVICE} {_IP}/([12]?\d|3[012])(?: up)?": _set_address,
    rf"arp -s {_IP} {_MAC}": _add_neighbor,
    rf"ethtool -K {_DEVICE} gro (on|off) tx (on|off) rx (on|off)": _set_offloads,
    "service network-manager restart": lambda node: None,  # from `NAT`; it is the machine's service
}


def execute_in_process(node: Any, command: str) -> bool:
    """Execute `command` for `node` if it is a set-up command, and return whether that succeeded.

    After a failure, the real program in the node's shell prints the error that scripts expect.
    """
    for pattern, handler in _HANDLERS.items():
        if match := re.fullmatch(pattern, command):
            try:
                handler(node, *match.groups())
            except OSError:
                return False
            return True
    return False
