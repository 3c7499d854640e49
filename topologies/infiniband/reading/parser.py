"""Parse the lines of an `ibnetdiscover` dump into an inventory."""

import re

from msgspec.structs import replace

from topologies.graph import check_size
from topologies.infiniband.inventory import Cable, CableEnd, Device, DeviceKind, Inventory
from topologies.infiniband.reading.builder import InventoryBuilder, normalize_speed
from topologies.infiniband.reading.patterns import EXTERNAL_PORT, compile_pattern

_DEVICE_KINDS: dict[str, DeviceKind] = {
    "s": "switch", "sw": "switch", "h": "adapter", "ca": "adapter", "r": "router", "rt": "router"
}  # fmt: skip

# The default form.
_ATTRIBUTE_LINE = compile_pattern(r"(vendid|devid|sysimgguid)~=~0x(G)\b")
_NODE_LINE = compile_pattern(r'(?:switch|h?ca|rt)~(N)~"([shr])-(G)"~#?~(.*)')
_PORT_LINE = compile_pattern(
    rf'\[(N)\]{EXTERNAL_PORT}~(?:\((G)\))?~"([shr])-(G)"~\[(N)\]{EXTERNAL_PORT}~(?:\((G)\))?~#?~(.*)'
)
_SWITCH_SUFFIX = compile_pattern(r"\b(base|enhanced)~port~0~lid~(N)")
_LOCAL_LID = compile_pattern(r"lid~(N)~lmc~(N)")
_PORT_SUFFIX = compile_pattern(r"~(?:lid~(N))?~(Nx[a-z0-9]++)?")

# The `-p` form.
_PORT_ROW = compile_pattern(
    r"(sw|ca|rt)~(N)\s~(N)\s~0x(G)\s~([0-9?]{1,3}x?~[a-z0-9?]*+)~"
    r"(?:-~(sw|ca|rt)~(N)\s~(N)\s~0x(G)~\(~'(.*)'~\)|'(.*)')"
)
_SEPARATOR = "' - '"
"""Between the descriptions of a cable's two ends."""
_SEPARATOR_PATTERN = compile_pattern(r"'\s+-\s+'")

_MALFORMED_LINE = compile_pattern(r'\[N\].*"[shr]-|(?:switch|h?ca|rt)~N~"|(?:sw|ca|rt)~N\s~N\s~0x')


class DumpParser:
    """Accumulates devices and cables line by line."""

    def __init__(self) -> None:
        self._builder = InventoryBuilder()
        self._devices = self._builder.devices
        self._description_pairs: dict[tuple[int, int], str] = {}
        """In the `-p` form, the unsplit descriptions of both ends of the cable at a port."""
        self._ambiguous_cables: list[Cable] = []
        """Those whose pair of descriptions has the separator more than once."""
        self._attributes: dict[str, int] = {}
        """The `key=value` lines that precede the next node line."""
        self._current_device: Device | None = None

    @property
    def is_empty(self) -> bool:
        """Whether no device has been described."""
        return not self._devices

    def parse_line(self, line_number: int, line: str) -> None:
        """Parse `line`, or skip it if it is unrelated. Record `line_number` if it is malformed."""
        is_port_line = line.startswith("[")
        if is_port_line and self._current_device and (match := _PORT_LINE.match(line)):
            self._parse_port(self._current_device, match)
        elif match := _ATTRIBUTE_LINE.match(line):
            key = match[1].lower()
            if key in self._attributes:  # The previous record lost its node line.
                self._attributes = {}
            self._attributes[key] = int(match[2], 16)
            self._current_device = None
        elif match := _NODE_LINE.match(line):
            self._parse_node(match)
            if match[4].startswith('"') and match[4].count('"') == 1:  # truncated description
                self._builder.malformed_line_numbers.append(line_number)
        elif match := _PORT_ROW.match(line):
            self._parse_port_row(match)
        elif _MALFORMED_LINE.match(line):
            self._builder.malformed_line_numbers.append(line_number)
            if not is_port_line:
                self._current_device = None

    def build_inventory(self) -> Inventory:
        """Return the inventory of the lines parsed so far."""
        for cable in self._ambiguous_cables:
            self._resolve_descriptions(cable)
        return self._builder.build(["the last record is truncated"] if self._attributes else [])

    def _parse_node(self, match: re.Match[str]) -> None:
        port_count, kind_code, guid, comment = match.groups()
        attributes, self._attributes = self._attributes, {}
        _, description, suffix = _split_at_quotes(comment)
        switch_match = _SWITCH_SUFFIX.search(suffix or comment)
        if '"' not in comment:  # Early versions do not quote the description.
            description = comment[: switch_match.start() if switch_match else None].strip()
        device = self._current_device = Device(
            _DEVICE_KINDS[kind_code.lower()],
            int(guid, 16),
            description,
            int(port_count),
            system_guid=attributes.get("sysimgguid", 0),
            vendor=attributes.get("vendid", 0),
            model=attributes.get("devid", 0),
            lid=int(switch_match[2]) if switch_match else 0,
            enhanced=bool(switch_match and switch_match[1].lower() == "enhanced"),
        )
        self._builder.add_device(device)

    def _parse_port(self, device: Device, match: re.Match[str]) -> None:
        port, port_guid, far_kind_code, far_guid, far_port, far_port_guid, comment = match.groups(
            ""
        )
        prefix, far_description, suffix = _split_at_quotes(comment)
        lid, lmc = device.lid, 0
        if lid_match := _LOCAL_LID.match(prefix):
            lid, lmc = int(lid_match[1]), int(lid_match[2])
        suffix_match = _PORT_SUFFIX.match(suffix)
        assert suffix_match  # Every part of the pattern is optional.
        far_lid, speed = int(suffix_match[1] or 0), normalize_speed(suffix_match[2] or "")
        near_port_guid = int(port_guid, 16) if port_guid else device.guid
        near = CableEnd(device.guid, int(port), near_port_guid, lid, lmc, speed)
        far = CableEnd(
            int(far_guid, 16), int(far_port), int(far_port_guid or far_guid, 16), far_lid, 0, speed
        )
        self._builder.add_cable(near, far, _DEVICE_KINDS[far_kind_code.lower()], far_description)

    def _parse_port_row(self, match: re.Match[str]) -> None:
        groups = match.groups("")
        kind_code, lid, port, guid, speed = groups[:5]
        far_kind_code, far_lid, far_port, far_guid, description_pair, description = groups[5:]
        speed = normalize_speed(speed)
        near = CableEnd(int(guid, 16), int(port), int(guid, 16), int(lid), 0, speed)
        if not far_kind_code:  # an uncabled port
            self._add_row_device(kind_code, near, description)
            return
        description, *remainder = _SEPARATOR_PATTERN.split(description_pair, 1)
        self._add_row_device(kind_code, near, description)
        self._description_pairs[near.guid, near.port] = description_pair
        far = CableEnd(int(far_guid, 16), int(far_port), int(far_guid, 16), int(far_lid), 0, speed)
        self._builder.add_cable(near, far, _DEVICE_KINDS[far_kind_code.lower()], "".join(remainder))
        if description_pair.count(_SEPARATOR) > 1:
            self._ambiguous_cables.append((near, far))

    def _add_row_device(self, kind_code: str, end: CableEnd, description: str) -> None:
        """Add the device of `end`. In the `-p` form its port count is its highest port number."""
        kind, device = _DEVICE_KINDS[kind_code.lower()], self._devices.get(end.guid)
        if device is None:
            device = Device(kind, end.guid, description, end.port)
        elif device.ports < end.port:
            device = replace(device, ports=end.port)
        else:
            return
        self._devices[end.guid] = replace(device, lid=end.lid) if kind == "switch" else device
        check_size(len(self._devices), len(self._description_pairs) // 2)

    def _resolve_descriptions(self, cable: Cable) -> None:
        """Fix descriptions that contain the separator, by comparing both rows of `cable`."""
        forward, reverse = (self._description_pairs.get((end.guid, end.port), "") for end in cable)
        parts = forward.split(_SEPARATOR)
        for index in range(1, len(parts)):
            descriptions = _SEPARATOR.join(parts[:index]), _SEPARATOR.join(parts[index:])
            if _SEPARATOR.join(reversed(descriptions)) == reverse:
                for end, text in zip(cable, descriptions, strict=True):
                    self._devices[end.guid] = replace(self._devices[end.guid], description=text)
                return


def _split_at_quotes(comment: str) -> tuple[str, str, str]:
    """Return the text before, in and after the outermost quotes. Descriptions are not escaped."""
    prefix, _, remainder = comment.partition('"')
    description, closing_quote, suffix = remainder.rpartition('"')
    return (prefix, description, suffix) if closing_quote else (prefix, remainder, "")
