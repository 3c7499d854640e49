"""Derive a unique, valid host name for each switch and machine from its description."""

import re
from collections import Counter
from typing import NamedTuple

from topologies.graph import is_host_name
from topologies.infiniband.inventory import Device
from topologies.infiniband.machines.descriptions import normalize_host_name, parse_description

MAX_STEM_LENGTH = 40
_MANAGED_SWITCH = re.compile(r"MF\d+;([^:]+):[^/]*/?(.*)")


class _NameCandidates(NamedTuple):
    preferred: list[str]
    """Best first."""
    fallback_stem: str
    """Used with the GUID appended, if no preferred name is valid and unique."""


def assign_names(adapter_groups: list[list[Device]], switches: list[Device]) -> dict[int, str]:
    """Return names by GUID, for `switches` and the first adapter of each of `adapter_groups`."""
    candidates = {group[0].guid: _list_machine_names(group) for group in adapter_groups}
    candidates |= {switch.guid: _list_switch_names(switch) for switch in switches}
    fallbacks = {guid: f"{stem}-{guid:016x}" for guid, (_, stem) in candidates.items()}
    used_names = {name.lower() for name in fallbacks.values()}
    names: dict[int, str] = {}
    for rank in range(max((len(preferred) for preferred, _ in candidates.values()), default=0)):
        proposals = {
            guid: preferred[rank]
            for guid, (preferred, _) in candidates.items()
            if guid not in names and rank < len(preferred)
        }
        counts = Counter(name.lower() for name in proposals.values())
        for guid, name in proposals.items():
            if counts[name.lower()] == 1 and name.lower() not in used_names and is_host_name(name):
                names[guid] = name
                used_names.add(name.lower())
    return fallbacks | names


def _list_machine_names(adapters: list[Device]) -> _NameCandidates:
    hosts = [parse_description(adapter.description).host for adapter in adapters]
    host = next(filter(normalize_host_name, hosts), hosts[0])
    return _NameCandidates([host], _build_stem(host) or "node")


def _list_switch_names(switch: Device) -> _NameCandidates:
    if match := _MANAGED_SWITCH.fullmatch(switch.description.strip()):
        name, slot = _build_stem(match[1]), _build_stem(match[2])
        return _NameCandidates([name, f"{name}-{slot}"], name or "switch")
    stem = _build_stem(switch.description)
    name = switch.description if is_host_name(switch.description) else stem
    return _NameCandidates([name], stem or "switch")


def _build_stem(text: str) -> str:
    """Join the words of `text` with hyphens, using only characters that a host name may have."""
    return "-".join(re.findall(r"[A-Za-z0-9][A-Za-z0-9_.]*", text))[:MAX_STEM_LENGTH].rstrip("-.")
