"""Parse `iblinkinfo` output, in its default form or with `-l`, into an inventory.

Neither form has node GUIDs of adapters, so a port GUID stands in. The default form names a cable's
far end only by LID and port, and `-l` does not say which devices are switches.
"""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from topologies.errors import InputError, add_error_context, format_value
from topologies.infiniband.inventory import (
    LOCAL_GUID_PREFIX,
    MAX_UNICAST_LID,
    CableEnd,
    Device,
    DeviceKind,
    Inventory,
)
from topologies.infiniband.reading.builder import InventoryBuilder, normalize_speed
from topologies.infiniband.reading.patterns import compile_pattern
from topologies.infiniband.reading.wrapping import RecordPatterns, unwrap_lines

MAX_ADAPTER_PORT = 2
_SPEEDS_BY_LANE_GBPS = {
    2: "SDR", 5: "DDR", 10: "QDR", 14: "FDR", 25: "EDR", 53: "HDR", 106: "NDR", 212: "XDR"
}  # fmt: skip
"""By the integer part of a lane's signalling rate."""
_DEVICE_KINDS: dict[str, DeviceKind] = {"ca": "adapter", "router": "router"}

_PORT = r"(N)\s~(N)\[~[0-9]*+\]"
_HEADER = compile_pattern(r"(?:switch:?~0x(G)|(ca|router):)~(.*):$")
_ROW = compile_pattern(
    rf'(?:0x(G)\s~(?:"(.*)"~)?)?{_PORT}~==\((.*?)\)==>~'
    rf'(?:(?:0x(G)\s~)?{_PORT}~"(.*)"|\[~\]~""|"port\s~not\s~available")(?:~\([^")]*\)[^"]*)?$'
)
_LINK_SPEED = compile_pattern(r"~(N)x\s~(N)[.0-9]*+~gbps~(\(fdr10\))?")
_MALFORMED_LINE = compile_pattern(r'switch:?~0xG|0xG\s~"|(?:0xG\s~)?N\s~N\[|.*(?:\]~==\(|\)==>)')
_SWITCH_DESCRIPTION = compile_pattern(r"mfN;|switch|infiniscale|quantum|voltaire|spine")
_LINE_FORM_START = r'0xG\s~"'
_LINE_FORM_SIGNATURE = compile_pattern(rf"(?m)^[ \t>|]*+{_LINE_FORM_START}")
_COMPLETE_ROW = r'.*\)==>.*(?:"~\([^"]*\)|available")'
_LINE_FORM_RECORDS = RecordPatterns(
    compile_pattern(f"~{_LINE_FORM_START}"), compile_pattern(f"{_COMPLETE_ROW}~")
)
_DEFAULT_FORM_RECORDS = RecordPatterns(
    compile_pattern(rf"~(?:switch:?~0xG|ca:|router:|(?:0xG\s~)?{_PORT}~==)"),
    compile_pattern(f"~(?:(?:switch|ca|router).*:|{_COMPLETE_ROW})~"),
)


class _Peer(NamedTuple):
    """The far end of a cable, as a row names it."""

    port_guid: int | None
    lid: int
    port: int
    description: str


class _Row(NamedTuple):
    line_number: int
    end: CableEnd
    peer: _Peer


class _Header(NamedTuple):
    """The line that precedes a device's rows in the default form."""

    kind: DeviceKind
    guid: int | None
    description: str


def read_link_info(text: str) -> Inventory:
    """Parse `text`. Evidence that it is incomplete goes into the inventory's `gaps`."""
    parser = _LinkInfoParser(is_line_form=bool(_LINE_FORM_SIGNATURE.search(text)))
    records = _LINE_FORM_RECORDS if parser.is_line_form else _DEFAULT_FORM_RECORDS
    for line_number, line in unwrap_lines(text, records):
        parser.parse_line(line_number, line)
    return parser.build_inventory()


class _LinkInfoParser:
    def __init__(self, is_line_form: bool) -> None:
        self.is_line_form = is_line_form
        self._builder = InventoryBuilder()
        self._devices = self._builder.devices
        self._rows: list[_Row] = []
        """Those of cabled ports."""
        self._header: _Header | None = None
        self._previous_end: CableEnd | None = None
        """The last port under `_header`."""
        self._last_guid = 0
        """That of the last row's device."""
        self._unanswered_line_numbers: list[int] = []

    def parse_line(self, line_number: int, line: str) -> None:
        """Parse `line`, or skip it if it is unrelated. Record `line_number` if it is malformed."""
        if match := _ROW.match(line):
            if not self._parse_row(line_number, match):
                self._builder.malformed_line_numbers.append(line_number)
        elif match := _HEADER.match(line):
            guid, kind_code, description = match.groups("")
            kind = _DEVICE_KINDS.get(kind_code.lower(), "switch")
            self._header = _Header(kind, int(guid, 16) if guid else None, description.strip())
            self._previous_end = None
        elif _MALFORMED_LINE.match(line):
            self._builder.malformed_line_numbers.append(line_number)

    def build_inventory(self) -> Inventory:
        """Return the inventory of the lines parsed so far."""
        if not self._devices:
            raise InputError(
                "the iblinkinfo output has no complete record; pass the unfiltered output of"
                " `iblinkinfo` or `iblinkinfo -l`"
            )
        far_ends = self._list_far_ends()
        ports = {(end.guid, end.port) for end in (*far_ends, *(row.end for row in self._rows))}
        cable_counts = Counter(guid for guid, _ in ports)
        for guid, device in self._devices.items():
            if self.is_line_form and cable_counts[guid] > 1:
                device = replace(device, kind="switch")
            self._devices[guid] = device if device.kind == "switch" else replace(device, lid=0)
        # `--switches-only`, and early versions, have no rows for adapters.
        has_only_switches = all(device.kind == "switch" for device in self._devices.values())
        for row, far in zip(self._rows, far_ends, strict=True):
            description, far_device = row.peer.description, self._devices.get(far.guid)
            if far_device and "".join(far_device.description.split()) != "".join(
                description.split()
            ):
                self._builder.malformed_line_numbers.append(row.line_number)
            is_adapter = (
                cable_counts[far.guid] == 1
                and far.port <= MAX_ADAPTER_PORT
                and not _SWITCH_DESCRIPTION.search(description)
            )
            with add_error_context(f"line {row.line_number}"):
                self._builder.add_cable(
                    row.end, far, "adapter" if is_adapter else "switch", description
                )
                if is_adapter and has_only_switches and not far_device:
                    self._devices[far.guid] = Device("adapter", far.guid, description, far.port)
                    self._builder.add_cable(far, row.end, "switch", "")
        gaps = [
            f"the active port in line {line_number} leads to an unknown device"
            for line_number in self._unanswered_line_numbers[:1]
        ]
        return self._builder.build(gaps if has_only_switches else gaps + self._find_truncation())

    def _find_truncation(self) -> list[str]:
        """Return a gap if the output seems to end within a switch, even if all its cables match.

        The device on which `iblinkinfo` ran is last, and that is rarely a switch. Neither form has
        a port count, so that of the last switch is compared with those of the others.
        """
        last = self._devices[self._last_guid]
        port_counts = {
            device.ports
            for device in self._devices.values()
            if device.kind == "switch" and device is not last
        }
        max_count = max(port_counts, default=0)
        if last.kind != "switch" or last.ports in port_counts or last.ports > max_count:
            return []
        return [
            f"the output ends after port {last.ports} of {format_value(last.description)}, but"
            f" other switches have {max_count} ports"
        ]

    def _parse_row(self, line_number: int, match: re.Match[str]) -> bool:
        """Add the port in `match`. Return False if it does not belong to the last header."""
        guid_text, description, lid, port, link_state = match.groups()[:5]
        port_guid = int(guid_text, 16) if guid_text else None
        header, previous = self._header, self._previous_end
        if self.is_line_form:
            if description is None:
                return False
            header, previous = _Header("adapter", port_guid, description.strip()), None
        elif not header or (header.guid is None) == (port_guid is None):
            return False
        elif previous and (
            previous.port >= int(port) or (header.guid and previous.lid != int(lid))
        ):
            self._header = None  # The header of this row's device is lost.
            return False
        guid = previous.guid if previous else header.guid or port_guid or 0
        end = CableEnd(guid, int(port), port_guid or guid, int(lid), 0, _parse_speed(link_state))
        self._previous_end, self._last_guid = end, guid
        with add_error_context(f"line {line_number}"):
            self._add_device(header, end)
        far_guid, far_lid, far_port, far_description = match.groups()[5:]
        if far_lid:
            far_port_guid = int(far_guid, 16) if far_guid else None
            peer = _Peer(far_port_guid, int(far_lid), int(far_port), far_description.strip())
            self._rows.append(_Row(line_number, end, peer))
        elif "active" in link_state.lower():
            self._unanswered_line_numbers.append(line_number)
        return True

    def _add_device(self, header: _Header, end: CableEnd) -> None:
        """Add the device of `end`. With `-l`, one that has rows for several ports is a switch."""
        kind, port_count = header.kind, end.port
        if existing := self._devices.get(end.guid):
            if self.is_line_form and (existing.ports != end.port or existing.kind == "switch"):
                kind = "switch"
                self._devices[end.guid] = replace(existing, kind=kind)
            port_count = max(existing.ports, end.port)
        self._builder.add_device(
            Device(kind, end.guid, header.description, port_count, lid=end.lid)
        )
        self._devices[end.guid] = replace(self._devices[end.guid], ports=port_count)

    def _list_far_ends(self) -> list[CableEnd]:
        """Return the far end of each row. An unlisted device without a GUID gets a synthetic one."""
        rows_by_cable: dict[tuple[int, ...], dict[int, _Row]] = defaultdict(dict)
        for row in self._rows:
            rows_by_cable[row.end.lid, row.end.port, row.peer.lid, row.peer.port][row.end.guid] = (
                row
            )
        guids_by_name = {
            (device.lid, device.description): guid for guid, device in self._devices.items()
        }
        far_ends = []
        for row in self._rows:
            near, peer = row.end, row.peer
            guid = peer.port_guid
            if guid is None:
                reverse_rows = rows_by_cable[peer.lid, peer.port, near.lid, near.port]
                if reverse := self._select_reverse_row(row, list(reverse_rows.values())):
                    far_ends.append(reverse.end)
                    continue
                guid = LOCAL_GUID_PREFIX | row.line_number
                if 0 < peer.lid <= MAX_UNICAST_LID:
                    guid = guids_by_name.setdefault((peer.lid, peer.description), guid)
            far_ends.append(CableEnd(guid, peer.port, guid, peer.lid, 0, near.speed))
        return far_ends

    def _select_reverse_row(self, row: _Row, candidates: list[_Row]) -> _Row | None:
        """Return the one of `candidates`, which match `row` in LIDs and ports, that is its peer."""
        if len(candidates) > 1:
            descriptions = row.peer.description, self._devices[row.end.guid].description
            candidates = [
                other
                for other in candidates
                if (self._devices[other.end.guid].description, other.peer.description)
                == descriptions
            ]
        if len(candidates) > 1:
            raise InputError(
                f"line {row.line_number}: several devices have LID {row.peer.lid} and the description"
                f" {format_value(row.peer.description)}; pass the output of `iblinkinfo -l` or"
                " `ibnetdiscover`, which has their GUIDs"
            )
        return candidates[0] if candidates else None


def _parse_speed(link_state: str) -> str:
    """Return the speed in `link_state`, such as `4X 10.0 Gbps Active/ LinkUp`, or "" if unknown."""
    match = _LINK_SPEED.match(link_state)
    if not match:
        return ""
    name = "FDR10" if match[3] else _SPEEDS_BY_LANE_GBPS.get(int(match[2]), "")
    return normalize_speed(f"{match[1]}x{name}")
