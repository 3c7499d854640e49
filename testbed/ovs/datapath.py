"""Which of Open vSwitch's datapaths this kernel offers."""

from functools import cache

from testbed.errors import TestbedError
from testbed.kernel.netlink import Netlink, encode_message, encode_string

_GENERIC_NETLINK, _CONTROL, _GET_FAMILY, _FAMILY_NAME = 16, 16, 3, 2


@cache
def has_kernel_datapath() -> bool:
    """Return whether the kernel has Open vSwitch's module."""
    return has_family("ovs_datapath")


def has_family(name: str) -> bool:
    """Return whether the generic netlink family `name` exists. The query loads its module."""
    request = encode_message(
        _CONTROL, 0, bytes([_GET_FAMILY, 1, 0, 0]), encode_string(_FAMILY_NAME, name)
    )
    netlink = Netlink("the kernel", _GENERIC_NETLINK)
    with netlink.socket:
        try:
            netlink.apply(f"find {name}", [request])
        except TestbedError:
            return False
    return True
