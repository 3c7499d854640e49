"""The InfiniBand plug-in: it looks up the GUIDs from sysfs in the output of `ibnetdiscover`.

A physical node's node GUID or port GUID is in the dump. A VM's is not, but the VM shares the system
image GUID of its host's adapter.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from testbed.detection.plugin import PluginResult
from topologies.infiniband.machines import GUIDS_PER_CARD, Site
from topologies.infiniband.reading import read_dump

_GUID = r"((?:[0-9a-f]{4}:){3}[0-9a-f]{4})"
_ADAPTER_LINE = re.compile(rf"^adapter {_GUID} {_GUID}(.*)", re.MULTILINE)
_GID = re.compile(f"{_GUID}:{_GUID}")


class SysfsAdapter(NamedTuple):
    """An adapter's GUIDs, as sysfs shows them inside a node."""

    system_guid: int
    node_guid: int
    port_guids: list[int]


class InfiniBand:
    """The default `Plugin`."""

    probe = (
        "for d in /sys/class/infiniband/*; do"
        ' read s <"$d/sys_image_guid" && read n <"$d/node_guid" || continue;'
        ' for f in "$d"/ports/*/gids/0; do read g <"$f" && n="$n $g"; done;'
        ' echo "adapter $s $n"; done 2>/dev/null; exit 0'
    )
    survey = 'PATH="$PATH:/usr/sbin:/sbin" ibnetdiscover'

    def may_survey(self, answer: str) -> bool:
        """Return whether `answer` lists a physical function.

        A virtual function's GUID is outside the range of its card's GUIDs.
        """
        return any(
            abs(adapter.node_guid - adapter.system_guid) < GUIDS_PER_CARD
            for adapter in _parse_adapters(answer)
        )

    def locate(self, survey: str, answers: Mapping[str, str]) -> PluginResult:
        """Look up each worker's GUIDs from `answers` in the dump `survey`."""
        index = _GuidIndex(Site(read_dump(survey)))
        adapters = {worker: _parse_adapters(answer) for worker, answer in answers.items()}
        physical_guids = {worker: index.find_physical_guids(adapters[worker]) for worker in answers}
        # Containers report their host's GUIDs. Only a GUID's sole reporter is a bare-metal node.
        report_counts = Counter(guid for guids in physical_guids.values() for guid in guids)
        metal_by_guid = {
            guid: worker
            for worker, guids in physical_guids.items()
            for guid in guids
            if report_counts[guid] == 1
        }
        metal_workers = set(metal_by_guid.values())

        result: dict[str, tuple[str, str] | str] = {}
        for worker in answers:
            try:
                guid = (physical_guids[worker] or index.find_host_guids(adapters[worker]))[0]
            except _HostLookupError as error:
                result[worker] = str(error)
                continue
            machine = index.machines[guid]
            host = metal_by_guid.get(guid) or machine.name
            # A node description in the dump may equal the name of another worker.
            if host in metal_workers and guid not in metal_by_guid:
                host += f"-{machine.adapters[0].guid:016x}"
            cables = [cable for cable in machine.cables if cable[0].guid in physical_guids[worker]]
            _, switch_end = (cables or machine.cables)[0]
            result[worker] = index.names[switch_end.guid], host
        return result


class _HostLookupError(Exception):
    """A VM's adapters do not identify exactly one host in the dump."""


class _GuidIndex:
    """The cabled adapters of a dump, indexed by each GUID that a node may report."""

    def __init__(self, site: Site) -> None:
        self.names = site.names
        self.machines = {
            local_end.guid: machine for machine in site.machines for local_end, _ in machine.cables
        }
        self._node_guids = {guid: guid for guid in self.machines}
        self._guids_by_system: dict[int, list[int]] = defaultdict(list)
        for machine in site.machines:
            for local_end, _ in machine.cables:
                self._node_guids.setdefault(local_end.port_guid, local_end.guid)
                system_guid = site.inventory.by_guid[local_end.guid].system_guid
                self._guids_by_system[system_guid].append(local_end.guid)
        self._guids_without_system = set(self._guids_by_system.pop(0, ()))

    def find_physical_guids(self, adapters: list[SysfsAdapter]) -> list[int]:
        """Return the node GUIDs of those `adapters` whose node or port GUID is in the dump."""
        guids = (guid for adapter in adapters for guid in (adapter.node_guid, *adapter.port_guids))
        return list(
            dict.fromkeys(self._node_guids[guid] for guid in guids if guid in self._node_guids)
        )

    def find_host_guids(self, adapters: list[SysfsAdapter]) -> list[int]:
        """Return the node GUIDs of the card behind the first of a VM's `adapters` in the dump."""
        if not adapters:
            raise _HostLookupError("no adapter in /sys/class/infiniband")
        for adapter in adapters:
            system_guid = adapter.system_guid
            guids = self._guids_by_system.get(system_guid) or self._infer_node_guids(system_guid)
            if len({self.machines[guid].name for guid in guids}) > 1:
                raise _HostLookupError(
                    f"several hosts have the system image GUID {system_guid:#018x}"
                )
            if guids:
                return guids
        raise _HostLookupError(
            f"the system image GUID {adapters[0].system_guid:#018x} is not in the dump"
        )

    def _infer_node_guids(self, system_guid: int) -> list[int]:
        """Match `system_guid` by offset, for dumps without system image GUIDs such as the `-p` form.

        An older card has four GUIDs: the node's, two ports', and the system image's. A newer one has
        one for each function, of which the first is also the system image's.
        """
        offsets = (0, -3, -2, -1) if system_guid % 4 == 3 else (0, 1 - system_guid % 2)
        guids = (system_guid + offset for offset in offsets)
        return [guid for guid in guids if guid in self._guids_without_system][:1]


def _parse_adapters(answer: str) -> list[SysfsAdapter]:
    return [
        SysfsAdapter(
            _parse_sysfs_guid(system_guid),
            _parse_sysfs_guid(node_guid),
            [_parse_sysfs_guid(port_guid) for _prefix, port_guid in _GID.findall(gids)],
        )
        for system_guid, node_guid, gids in _ADAPTER_LINE.findall(answer)
    ]


def _parse_sysfs_guid(text: str) -> int:
    return int(text.replace(":", ""), 16)
