"""Parse an adapter's node description, such as `node7 HCA-1 (rack 3)`."""

import re
from typing import NamedTuple

DEFAULT_HOST_NAMES = {"localhost", "ubuntu", "debian", "fedora", "linux", "none", "unknown"}

_FIRST_WORD = re.compile(r"\s*([\w.-]+)(?:[\s:;,/(]+(.*?))?\s*", re.DOTALL)
_SHORT_DEVICE = re.compile(r"[\w.:/-]*\d[\w.:/-]*|hca", re.IGNORECASE)
_DRIVER_DEVICE = r"hca[-_]?\d+|(?:mlx\d|hfi1)_\w+|(?:mthca|qib)\d+"
_DEVICE = re.compile(rf"\b(?:{_DRIVER_DEVICE}|ib[a-z]?\d\w*)\b", re.IGNORECASE)
_MODEL = r"mt\d{4,5}|(?:connectx|connect-?ib|bluefield|infinihost)[\w-]*|infiniband|hca"
_VENDOR = (
    r"mellanox|nvidia|qlogic|intel|cornelis|voltaire|topspin|cisco|silverstorm|pathscale"
    r"|hpe?|ibm|dell|sun|oracle|bull"
)
_PRODUCT = re.compile(rf"\b(?:{_MODEL}|{_VENDOR})\b", re.IGNORECASE)
_NOT_A_HOST = re.compile(rf"{_MODEL}|{_VENDOR}|{_DRIVER_DEVICE}|MF\d+", re.IGNORECASE)


class AdapterDescription(NamedTuple):
    host: str = ""
    """Empty for a factory string."""
    device: str = ""
    may_repeat: bool = False
    """Whether it names a model and no device, so that all cards of one host may have it."""


def parse_description(text: str) -> AdapterDescription:
    """Parse `text`. The first word is the host name if its form or the other words indicate so."""
    match = _FIRST_WORD.fullmatch(text)
    if not match:
        return AdapterDescription()
    host, remainder = match.groups("")
    if _NOT_A_HOST.fullmatch(host) and not _DEVICE.fullmatch(remainder):
        return AdapterDescription()
    if not remainder or _SHORT_DEVICE.fullmatch(remainder):
        return AdapterDescription(host, remainder)
    if device := _DEVICE.search(remainder):
        return AdapterDescription(host, device[0])
    is_numbered = any(map(str.isdigit, host))
    if _PRODUCT.search(remainder):
        return AdapterDescription(host, remainder, may_repeat=is_numbered)
    return (
        AdapterDescription(host, remainder)
        if is_numbered and not host.isupper()
        else AdapterDescription()
    )


def normalize_host_name(host: str) -> str:
    """Return `host` in lower case, or an empty string for a default such as `localhost`."""
    return "" if host.lower().partition(".")[0] in DEFAULT_HOST_NAMES else host.lower()
