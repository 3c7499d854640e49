import re
import textwrap

import pytest

from tests.support.dumps import parse_dump
from tests.support.helpers import get_public_data
from topologies.errors import InputError
from topologies.infiniband.reading import is_dump, read_dump
from topologies.sources import load

SWITCHES = """\
Switch: 0x0000000a00000100 MF0;leaf:SX6036/U1:
           1    1[  ] ==( 4X       14.0625 Gbps Active/  LinkUp)==>      11    1[  ] "yew1 mlx4_0" ( )
           1    2[ 7] ==( 4X  10.0 Gbps (FDR10) Active/  LinkUp)==>      12    2[  ] "yew1 mlx4_0" ( Could be 14.0625 Gbps)
           1    3[  ] ==(                Down/ Polling)==>             [  ] "" ( )
           1    4[  ] ==( 2X        106.25 Gbps Active/  LinkUp) (HOQ:16 VL_Stall:7)==>       2    1[  ] "top" (Could be 4X )
Switch: 0x0000000a00000200 top:
           2    1[  ] ==( 2X        106.25 Gbps Active/  LinkUp)==>       1    4[  ] "MF0;leaf:SX6036/U1" (Could be 4X )
           2    2[  ] ==( 1X           2.5 Gbps Initialize/  LinkUp)==>   65535    1[  ] "yew2 "a" (b)" ( )
           2    3[  ] ==( 4X           2.5 Gbps   Down/Disabled)==>             [  ] "" ( )
"""
ADAPTERS = """\
CA: yew1 mlx4_0:
      0x0000000b00100001     11    1[  ] ==( 4X       14.0625 Gbps Active/  LinkUp)==>       1    1[  ] "MF0;leaf:SX6036/U1" ( )
      0x0000000b00100002     12    2[  ] ==( 4X  10.0 Gbps (FDR10) Active/  LinkUp)==>       1    2[ 7] "MF0;leaf:SX6036/U1" ( )
CA: yew2 "a" (b):
      0x0000000b00200001  65535    1[  ] ==( 1X           2.5 Gbps Initialize/  LinkUp)==>       2    2[  ] "top" ( )
"""
FOURTH_PORT = '           2    4[  ] ==(  Down/ Polling)==>             [  ] "" ( )\n'
DEFAULT_FORM = SWITCHES + ADAPTERS
LINE_FORM = """\
0x0000000a00000100 "  MF0;leaf:SX6036/U1"  1  1[  ] ==( 4X 14.0625 Gbps Active/  LinkUp)==>  0x0000000b00100001 11 1[  ] "yew1 mlx4_0" ( )
0x0000000a00000100 "  MF0;leaf:SX6036/U1"  1  2[  ] ==( 4X 10.0 Gbps (FDR10) Active/  LinkUp)==>  0x0000000b00100002 12 2[  ] "yew1 mlx4_0" ( )
0x0000000a00000100 "  MF0;leaf:SX6036/U1"  1  4[  ] ==( 2X 106.25 Gbps Active/  LinkUp)==>  0x0000000a00000200 2 1[  ] "top" ( )
0x0000000a00000200 "                 top"  2  1[  ] ==( 2X 106.25 Gbps Active/  LinkUp)==>  0x0000000a00000100 1 4[  ] "MF0;leaf:SX6036/U1" ( )
0x0000000a00000200 "                 top"  2  2[  ] ==( 1X 2.5 Gbps Active/  LinkUp)==>  0x0000000b00200001 13 1[  ] "yew2 HCA-1" ( )
0x0000000a00000200 "                 top"  2  3[  ] ==(   Down/ Polling)==>             [  ] "" ( )
0x0000000b00100001 "         yew1 mlx4_0" 11  1[  ] ==( 4X 14.0625 Gbps Active/  LinkUp)==>  0x0000000a00000100 1 1[  ] "MF0;leaf:SX6036/U1" ( )
0x0000000b00100002 "         yew1 mlx4_0" 12  2[  ] ==( 4X 10.0 Gbps (FDR10) Active/  LinkUp)==>  0x0000000a00000100 1 2[  ] "MF0;leaf:SX6036/U1" ( )
0x0000000b00200001 "          yew2 HCA-1" 13  1[  ] ==( 1X 2.5 Gbps Active/  LinkUp)==>  0x0000000a00000200 2 2[  ] "top" ( )
"""
EXPECTED_GBPS = {
    ("leaf", 1, "yew1", 1): 54.5,
    ("leaf", 2, "yew1", 2): 40,
    ("leaf", 4, "top", 1): 200,
    ("top", 2, "yew2", 1): 2,
}


def get_rates_gbps(topology):
    return {
        sum(sorted([(link.a, link.a_port), (link.b, link.b_port)]), ()): link.rate_bps / 1e9
        for link in topology.links
    }


def remove_lids(text):
    return re.sub(r"\d+( +\d\[)", r"0\1", text)


@pytest.mark.parametrize(
    "text",
    [
        DEFAULT_FORM,
        LINE_FORM,
        SWITCHES,
        SWITCHES.replace("Switch:", "Switch"),
        "".join(LINE_FORM.splitlines(keepends=True)[:6]),
        remove_lids(DEFAULT_FORM),
        f"$ iblinkinfo\n{DEFAULT_FORM}$\n".replace("4X )", "4X ) <- slow").replace("\n", "\r\n"),
        textwrap.indent("\n".join(map(textwrap.fill, LINE_FORM.splitlines())), "> "),
        re.sub(r"(.{60})(?=.)", "\\1\n", DEFAULT_FORM),
    ],
    ids=["default", "line", "switches-only", "old", "line-switches-only", "no-lids", "pasted", "mail", "terminal"],
)  # fmt: skip
def test_each_form_gives_the_same_fabric(text):
    assert is_dump(text)
    assert get_rates_gbps(parse_dump(text).build()) == EXPECTED_GBPS


@pytest.mark.parametrize("text", [DEFAULT_FORM, LINE_FORM], ids=["default", "line"])
def test_any_lost_line_with_a_cable_or_header_is_detected(text):
    lines = text.splitlines()
    for index, line in enumerate(lines):
        gaps = read_dump("\n".join(lines[:index] + lines[index + 1 :])).gaps
        assert bool(gaps) != ("Down/" in line), line


def test_single_switch_of_a_partial_scan_is_incomplete():
    gaps = read_dump(SWITCHES[SWITCHES.index("Switch: 0x0000000a00000200") :]).gaps
    assert "'MF0;leaf:SX6036/U1' is cabled but not described" in gaps


def test_output_that_ends_within_its_last_switch_is_incomplete():
    """The lost rows are those of the cable to yew2, on which iblinkinfo ran."""
    adapter = ADAPTERS[: ADAPTERS.index("CA: yew2")]
    text = adapter + SWITCHES[: SWITCHES.index("           2    2[")]
    assert read_dump(text).gaps == (
        "the output ends after port 1 of 'top', but other switches have 4 ports",
    )


def test_output_may_end_with_a_complete_switch():
    assert not read_dump(ADAPTERS + SWITCHES + FOURTH_PORT).gaps


def test_active_port_without_a_peer_is_a_gap():
    row = '2 4[  ] ==( 4X 5.0 Gbps Active/  LinkUp)==>  "Port not available"\n'
    assert read_dump(SWITCHES + row).gaps == (
        "the active port in line 10 leads to an unknown device",
    )


def test_devices_that_lids_and_descriptions_cannot_distinguish_are_rejected():
    text = remove_lids(DEFAULT_FORM)
    with pytest.raises(InputError, match=r"several devices have LID 0.*iblinkinfo -l"):
        read_dump(text + text.replace("0x0000000", "0x0000001"))


def test_rows_without_headers_are_rejected():
    with pytest.raises(InputError, match="pass the unfiltered output"):
        read_dump("\n".join(line for line in DEFAULT_FORM.splitlines() if "LinkUp" in line))


@pytest.mark.parametrize("name", ["iblinkinfo.txt", "iblinkinfo-l.txt"])
def test_public_output_matches_its_ibnetdiscover_dump(name):
    expected = get_rates_gbps(load(get_public_data("ibnetdiscover/plafrim.txt")))
    assert get_rates_gbps(load(get_public_data(f"iblinkinfo/{name}"))) == expected


@pytest.mark.parametrize(("text", "row_start"), [(SWITCHES, " 2[ 7"), (LINE_FORM, "  2[ ")])
def test_truncated_row_is_a_gap_without_any_adapter_record(text, row_start):
    inventory = read_dump(text[: text.index(row_start) + len(row_start)])
    assert "is malformed" in inventory.gaps[0]
