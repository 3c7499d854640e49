"""Parse and check the addresses and device names that a user chooses for a topology."""

import re
from ipaddress import IPv4Interface

from topologies.errors import InputError, format_value
from topologies.model import InterfaceConfig, Topology
from topologies.routing.tables import get_subnet

_DEVICE_NAME = re.compile(r"(?!(lo|all|default|ovs-netdev|ovs-system)$)\w[\w.-]{0,14}", re.ASCII)
_MAC = re.compile(r"([0-9a-f]{1,2}:){5}[0-9a-f]{1,2}", re.IGNORECASE)


def parse_address(text: str) -> IPv4Interface:
    """Parse `text` as a unicast IPv4 address with a prefix length."""
    try:
        address = IPv4Interface(text)
    except ValueError:
        raise InputError(f"{format_value(text)} is not an IPv4 address like 10.0.0.1/8") from None
    ip = address.ip
    is_reserved = ip.is_loopback or ip.is_link_local or not 0 < ip.packed[0] < 224
    if is_reserved or not address.network.prefixlen:
        raise InputError(f"{text} is reserved, and cannot be the address of a node")
    return address


def normalize_interface(config: InterfaceConfig) -> InterfaceConfig:
    """Validate `config`, and return it with its addresses in canonical form."""
    if not _DEVICE_NAME.fullmatch(config.name):
        raise InputError(
            f"{format_value(config.name)} cannot be an interface name: use up to 15 letters, digits,"
            " '.', '_' and '-', and avoid 'lo', 'all' and 'default'"
        )
    mac = None if config.mac is None else _normalize_mac(config.mac)
    ip = None if config.ip is None else str(parse_address(config.ip))
    return InterfaceConfig(config.name, mac, ip)


def check_interfaces(topology: Topology) -> None:
    """Raise `InputError` if the device names or the addresses of `topology` conflict."""
    # Open vSwitch has the bridges and the ports of all switches in one namespace.
    owners = {("", name): f"the switch {name}" for name in topology.list_names("switch")}
    for port in topology.ports:
        node = topology.by_name[port.node]
        if port.config and node.kind == "host":
            raise InputError(f"{port}: a host with VMs cannot have `interfaces`")
        if port.configured_ip and not (node.prefix_length and node.name in topology.adapter_ips):
            raise InputError(
                f"{port}: an interface can have an `ip` only on a bare-metal node with an `ip`"
                " and several links"
            )
        key = ("" if node.kind == "switch" and port.config else node.name, port.interface)
        if key in owners:
            raise InputError(f"{port}: {owners[key]} has the same interface name")
        owners[key] = str(port)
    _check_addresses(topology)


def _normalize_mac(text: str) -> str:
    octets = bytes(int(part, 16) for part in text.split(":")) if _MAC.fullmatch(text) else b""
    if not any(octets) or octets[0] & 1:
        raise InputError(f"{format_value(text)} is not a unicast MAC address")
    return octets.hex(":")


def _check_addresses(topology: Topology) -> None:
    addresses = [
        (node.name, IPv4Interface(f"{node.ip}/{node.prefix_length}"))
        for node in topology.nodes
        if node.prefix_length
    ]
    addresses += [
        (port.node, IPv4Interface(port.config.ip))
        for port in topology.ports
        if port.config and port.config.ip
    ]
    subnet_owners = {
        get_subnet(node.ip): node.name
        for node in map(topology.node, topology.endpoints)
        if not node.prefix_length
    }
    uses = {
        str(address.network.broadcast_address): f"the broadcast address of {address.network}"
        for _, address in addresses
        if address.network.num_addresses > 2
    }
    for name, address in addresses:
        ip = str(address.ip)
        if ip in uses:
            raise InputError(f"{name} cannot have {ip}, which is {uses[ip]}")
        if owner := subnet_owners.get(get_subnet(ip)):
            raise InputError(f"{name} cannot have {ip}, since {owner} owns {get_subnet(ip)}")
        uses[ip] = f"an address of {name}"
