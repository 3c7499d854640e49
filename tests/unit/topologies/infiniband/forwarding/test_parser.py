"""The forms in which forwarding tables are saved."""

import gzip
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.forwarding import (
    FABRIC,
    FORMS,
    LIDS,
    PORTS,
    SWITCHES,
    count_routes,
    format_tables,
    get_plafrim_source,
    write_fabric,
)
from topologies.errors import InputError
from topologies.infiniband.forwarding import add_tables, parser
from topologies.infiniband.forwarding.parser import read_tables
from topologies.routing import routes
from topologies.sources import load

TABLES = format_tables()
MULTICAST_TABLE = (
    f"Multicast mlids [0xc000-0xc3ff] of switch Lid 1 guid {SWITCHES['a'].guid:#018x} (a):\n"
    "     Ports: 0 1 2 3\n MLid\n0xc000        x   x\n0xC001 : 001 002\n2 valid mlids dumped \n"
)
VARIANTS = {
    **{form: format_tables(form=form) for form in FORMS},
    "CRLF and BOM": "\ufeff" + TABLES.replace("\n", "\r\n"),
    "quoted": "".join(f"> {line}\n" for line in TABLES.splitlines()),
    "no-break spaces": TABLES.replace(" ", "\xa0"),
    "wrapped header": TABLES.replace(" guid 0x", "\nguid 0x"),
    "error trailers": TABLES.replace(
        "7 valid lids dumped", "ibwarn: [12] mad_rpc: _do_madrpc failed; dport (Lid 4)"
    ),
    "multicast": MULTICAST_TABLE + TABLES + MULTICAST_TABLE,
    "twice": TABLES + format_tables(form="ibdiagnet.fdbs"),
}


def read_ports(path):
    tables = read_tables(path).by_guid
    assert not any(table.conflicts for table in tables.values())
    return {
        name: [tables[switch.guid].get_port(lid) for lid in LIDS.values()]
        for name, switch in SWITCHES.items()
    }


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_each_form_gives_the_same_ports(tmp_path, text):
    (tmp_path / "tables").write_bytes(text.encode())
    assert read_ports(tmp_path / "tables") == PORTS


def test_tables_span_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(parser, "_BLOCK_BYTES", 50)
    (tmp_path / "tables").write_text(TABLES)
    assert read_ports(tmp_path / "tables") == PORTS


def test_directory_may_hold_other_files(tmp_path):
    write_fabric(tmp_path, "")
    for name in PORTS:
        table = format_tables(switches=[name], form="ibdiagnet.fdbs")
        (tmp_path / f"{name}.txt").write_text(table)
    (tmp_path / "b.unrelated").write_bytes(b"0x0007 003\n\xff\x00\xfe")
    (tmp_path / "older").mkdir()
    assert read_ports(tmp_path) == PORTS


def test_port_that_is_cut_off_is_no_entry(tmp_path):
    """`01` is the start of port 10 to 19, and not port 1."""
    header = TABLES.partition("\n")[0]
    (tmp_path / "tables").write_text(f"{header}\n0x0007 012\n0x0008 01")
    (table,) = read_tables(tmp_path / "tables").by_guid.values()
    assert (table.get_port(7), table.get_port(8)) == (12, parser.NO_ENTRY)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read .*tables: No such file"),
        (b"", "found no unicast forwarding table"),
        (MULTICAST_TABLE.encode(), "found no unicast forwarding table"),
        (gzip.compress(TABLES.encode()), "as uncompressed UTF-8 text"),
        (f"{TABLES}PLFT_NUM: 1\n".encode(), "depend on the ingress port"),
        (bytes(2_000_001), "larger than the limit of 2 MB"),
    ],
    ids=["absent", "empty", "multicast", "gzip", "private tables", "too large"],
)
def test_unusable_file_is_rejected(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(parser, "MAX_BYTES", 2_000_000)
    if content is not None:
        (tmp_path / "tables").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_tables(tmp_path / "tables")


@given(
    st.lists(
        st.tuples(
            st.integers(0, len(TABLES)), st.integers(0, 300), st.text("0123x: \n", max_size=3)
        )
    )
)
def test_damaged_text_is_rejected_or_has_no_loop(tmp_path_factory, edits):
    text, path = TABLES, tmp_path_factory.getbasetemp() / "damaged-tables"
    for start, length, replacement in edits:
        text = text[:start] + replacement + text[start + length :]
    path.write_text(text)
    with suppress(InputError):
        routing = routes(add_tables(FABRIC, "static", path))
        for destination in ("a1", "a2", "b1", "b2"):
            if ports := routing.path("c1", destination, 0):
                assert len(ports) <= len(PORTS) + 1 and ports[-1].peer == destination
            else:
                assert "switch" in routing.find_table_fault("c1", destination, 0)


@pytest.mark.parametrize(
    "tables",
    [
        "plafrim/ibroute",
        *(f"plafrim-other-formats/dump_fts{suffix}.txt" for suffix in ("", "-n", "-a")),
        *(f"plafrim-other-formats/opensm{suffix}" for suffix in ("-lfts.dump", ".fdbs")),
    ],
)
def test_public_tables_give_the_known_routes(tables):
    topology = load(get_plafrim_source(tables))
    guids = dict(topology.origin.devices)
    hops = [
        (topology.origin.inventory.by_guid[guids[port.node][0]].lid, port.number)
        for port in routes(topology).path("bonobo020", "mirage008")[1:]
    ]
    assert hops == [(4, 4), (2, 6), (56, 26), (54, 35), (53, 36), (142, 23)]
    counts = count_routes(topology).values()
    assert (len(counts), min(counts), max(counts)) == (152, 60, 2646)
    assert not topology.tables.faults
