import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.dumps import SMALL_DUMP, assert_report_matches_show, get_cable_set, parse_dump
from tests.support.helpers import get_public_data
from topologies.errors import InputError
from topologies.exporters.yaml_graph import FORMATS
from topologies.infiniband.importing import DumpOptions
from topologies.infiniband.reading import read_dump
from topologies.infiniband.summary import summarize_dump
from topologies.sources import read_source


@pytest.mark.parametrize(
    ("file_name", "switches", "adapters", "cables"),
    [
        ("manpage-2007", 2, 4, 7),
        ("ufm-small_dump_path", 2, 13, 16),
        ("loginoff", 8, 144, 192),
        ("plafrim", 9, 125, 201),
        ("topograph-ndr", 40, 582, 1114),
        ("selene-storage", 160, 1247, 3286),
        ("topograph-nolinks", 0, 1, 0),
        ("exporter-p1", 3, 3, 4),
        ("router", 6, 7, 16),
        ("grouped-ext-ports", 6, 8, 16),
    ],
)
def test_counts_of_public_dumps(file_name, switches, adapters, cables):
    dump = read_source(get_public_data(f"ibnetdiscover/{file_name}.txt"))
    summary = summarize_dump(dump)
    assert (summary["switches"], summary["adapters"], summary["cables"]) == (
        switches,
        adapters,
        cables,
    )
    assert summary["incomplete"] == (file_name == "exporter-p1")
    if cables:
        assert_report_matches_show(dump._replace(options=DumpOptions(incomplete=True)))
    if not summary["refusal"]:
        reparsed = read_dump(FORMATS["ibnetdiscover"](dump.build()))
        assert get_cable_set(reparsed) == get_cable_set(dump.site.inventory)


def test_show_reports_counts_and_degraded_links(cli, small_dump_path):
    summary = json.loads(cli("topology", "show", small_dump_path, "--json").stdout)
    counts = [summary[key] for key in ("switches", "adapters", "cables", "hosts", "racks")]
    assert counts == [3, 7, 11, 5, 3]
    assert [link["ends"] for link in summary["degraded"]] == [["leaf-b:4", "spine:3"]]
    assert summary["oversubscription"] == 300 / 25


@given(
    st.lists(
        st.tuples(
            st.integers(0, len(SMALL_DUMP)),
            st.integers(0, 40),
            st.text('0149af[]"x#\n', max_size=3),
        ),
        max_size=4,
    )
)
def test_corrupted_dump_gives_summary_or_input_error(edits):
    text = SMALL_DUMP
    for start, length, replacement in edits:
        text = text[:start] + replacement + text[start + length :]
    with suppress(InputError):
        summary = summarize_dump(parse_dump(text))
        assert summary["incomplete"] or summary["cables"] <= 11


@pytest.mark.parametrize("options", [{}, {"vms": 2}, {"racks": 2}])
def test_report_and_show_give_the_same_counts(options):
    assert_report_matches_show(parse_dump(SMALL_DUMP, **options))
