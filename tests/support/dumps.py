"""Small synthetic dumps and helpers for the import and detection tests."""

import json

from analysis.results import parse_topologies
from topologies.infiniband.importing import Dump, DumpOptions
from topologies.infiniband.machines import Site
from topologies.infiniband.reading import read_dump
from topologies.infiniband.summary import summarize_dump
from topologies.parsing.spec import to_builtins
from topologies.summary import describe_topology, format_summary

HOSTILE_DESCRIPTIONS = [
    'a "quoted" lid 7 4xSDR',
    "$(touch pwned) `touch pwned`",
    "<script>alert(1)</script>",
    "=1+1 ' - ' # x",
]

# Two leaves under a spine. `big` has two cards, on both leaves; `store` is cabled to the spine.
SMALL_DUMP = """\
#
# Topology file: generated on Mon Mar  3 10:00:00 2025
#

vendid=0x2c9
devid=0xd2f0
sysimgguid=0xa00000100
switchguid=0xa00000100(a00000100)
Switch\t8 "S-0000000a00000100"\t\t# "MF0;leaf-a:MQM8700/U1" enhanced port 0 lid 1 lmc 0
[1]\t"H-0000000b00100000"[1](b00100001) \t\t# "old mlx4_0" lid 11 4xQDR
[2]\t"H-0000000b00300000"[1](b00300000) \t\t# "big mlx5_1" lid 13 4xEDR
[3]\t"S-0000000a00000300"[1]\t\t# "spine" lid 3 4xEDR
[4]\t"S-0000000a00000300"[2]\t\t# "spine" lid 3 4xEDR
[8]\t"H-0000000a00000108"[1](a00000108) \t\t# "Mellanox Technologies Aggregation Node" lid 19 4xEDR

vendid=0x2c9
devid=0xd2f0
sysimgguid=0xa00000200
switchguid=0xa00000200(a00000200)
Switch\t8 "S-0000000a00000200"\t\t# "MF0;leaf-b:MQM8700/U1" enhanced port 0 lid 2 lmc 0
[1]\t"H-0000000b00200000"[1](b00200000) \t\t# "big mlx5_0" lid 12 4xEDR
[2]\t"H-0000000b00400000"[1](b00400000) \t\t# "localhost HCA-1" lid 65535 4xEDR
[3]\t"H-0000000b00500000"[1](b00500000) \t\t# "localhost HCA-2" lid 15 4xEDR
[4]\t"S-0000000a00000300"[3]\t\t# "spine" lid 3 1xEDR
[5]\t"S-0000000a00000200"[6]\t\t# "MF0;leaf-b:MQM8700/U1" lid 2 4xEDR
[6]\t"S-0000000a00000200"[5]\t\t# "MF0;leaf-b:MQM8700/U1" lid 2 4xEDR

vendid=0x2c9
devid=0xd2f0
switchguid=0xa00000300(a00000300)
Switch\t8 "S-0000000a00000300"\t\t# "spine" base port 0 lid 3 lmc 0
[1]\t"S-0000000a00000100"[3]\t\t# "MF0;leaf-a:MQM8700/U1" lid 1 4xEDR
[2]\t"S-0000000a00000100"[4]\t\t# "MF0;leaf-a:MQM8700/U1" lid 1 4xEDR
[3]\t"S-0000000a00000200"[4]\t\t# "MF0;leaf-b:MQM8700/U1" lid 2 4xEDR
[4]\t"H-0000000b00600000"[1](b00600000) \t\t# "store HCA-1" lid 16 4xFDR
""" + "".join(
    f"\nvendid=0x2c9\ndevid={model:#x}\nsysimgguid={system:#x}\ncaguid={guid:#x}\n"
    f'Ca\t1 "H-{guid:016x}"\t\t# "{text}"\n'
    f'[1]({port:x}) \t"S-{switch:016x}"[{switch_port}]\t\t# lid {lid} lmc 0 "a switch" lid 1 {speed}\n'
    for model, system, guid, port, text, switch, switch_port, lid, speed in [
        (0x673C, 0xB00100003, 0xB00100000, 0xB00100001, "old mlx4_0", 0xA00000100, 1, 11, "4xQDR"),
        (0x1017, 0xB00300000, 0xB00300000, 0xB00300000, "big mlx5_1", 0xA00000100, 2, 13, "4xEDR"),
        (0x1017, 0xB00200000, 0xB00200000, 0xB00200000, "big mlx5_0", 0xA00000200, 1, 12, "4xEDR"),
        (0x1017, 0xB00400000, 0xB00400000, 0xB00400000, "localhost HCA-1", 0xA00000200, 2, 65535, "4xEDR"),
        (0x1017, 0xB00500000, 0xB00500000, 0xB00500000, "localhost HCA-2", 0xA00000200, 3, 15, "4xEDR"),
        (0xCF09, 0xA00000100, 0xA00000108, 0xA00000108, "Mellanox Technologies Aggregation Node", 0xA00000100, 8, 19, "4xEDR"),
        (0x1017, 0xB00600000, 0xB00600000, 0xB00600000, "store HCA-1", 0xA00000300, 4, 16, "4xFDR"),
    ]
)  # fmt: skip


def get_cable_set(inventory):
    """Return the cables of `inventory`, independent of their order and direction."""
    return {frozenset((end.guid, end.port) for end in cable) for cable in inventory.cables}


def parse_dump(text, **options):
    """Return the dump `text` as a topology source with the import `options`."""
    return Dump("example", Site(read_dump(text)), DumpOptions(**options))


def assert_report_matches_show(dump):
    """Assert that a report, which reads the manifest, describes `dump` as `topology show` does."""
    manifest = {
        "topology": json.loads(json.dumps(to_builtins(dump.build()))),
        "other_topologies": [],
    }
    (stored,) = parse_topologies(manifest).values()
    assert describe_topology(stored) == format_summary(summarize_dump(dump))


def build_planes(plane_count, speed):
    """Return `build_dump` arguments for three hosts with a `speed` port in `plane_count` planes."""
    return [{2 * n: (n, f"yew{n} mlx5_0", speed) for n in (1, 2, 3)} for _ in range(plane_count)]


def build_dump(*switches):
    """Return a dump in the default form with one switch for each argument.

    Each argument maps a port number to (adapter index, description, speed). An adapter gets one
    port for each of its occurrences.
    """
    records, adapters = [], {}
    for lid, ports in enumerate(switches, 1):
        switch, name = f'"S-{0xA << 32 | lid << 20:016x}"', f'"Example 64P switch hall{lid} row 7"'
        lines = [f"Switch\t64 {switch}\t\t# {name} enhanced port 0 lid {lid} lmc 0"]
        for port, (index, description, speed) in ports.items():
            guid, adapter_lid = 0xB << 32 | index << 20, 100 + index
            adapter = f'"H-{guid:016x}"'
            record = adapters.setdefault(index, [f'Ca\t8 {adapter}\t\t# "{description}"'])
            end = f"[{len(record)}]({guid + len(record):x}) "
            lines.append(f'[{port}]\t{adapter}{end}\t\t# "{description}" lid {adapter_lid} {speed}')
            record.append(
                f"{end}\t{switch}[{port}]\t\t# lid {adapter_lid} lmc 0 {name} lid {lid} {speed}"
            )
        records.append(lines)
    records += adapters.values()
    return "".join("\nvendid=0x2c9\ndevid=0x1021\n" + "\n".join(lines) + "\n" for lines in records)
