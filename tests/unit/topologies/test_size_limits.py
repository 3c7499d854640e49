"""Input above a limit is refused before it is parsed, so its syntax errors are not reached."""

import pytest

from topologies.errors import InputError
from topologies.infiniband.forwarding.parser import read_tables
from topologies.infiniband.reading import read_dump
from topologies.parsing.files import count_items, read_text
from topologies.parsing.host_lists import expand_host_list
from topologies.sources import load
from workloads.experiments.spec import read_experiment

YAML_CASES = {
    "values": ("a: ]\nb: [" + "a," * 2_000_000, "more than 2,000,000 values"),
    "nodes": ("switches:\n- ]\nmetal:\n" + "  - n\n" * 50_000, "at least 50,001 nodes"),
    "links": ("links:\n" + "- ]\n" * 200_001, "at least 200,001 links"),
    "nodes in flow style": ("a: ]\nswitches: [" + "s," * 50_000 + "s]", "at least 50,001 nodes"),
    "links in JSON": ('{"a": ], "links": [' + '["a", "b"],' * 200_001, "at least 200,001 links"),
    "nested nodes": ("topology:\n  metal:\n" + "  - ]\n" * 50_001, "at least 50,001 nodes"),
    "ranges of VMs": (
        "hosts:\n" + "- {name: h, vms: [v[1-30000]]}\n" * 2 + "- {name: h, vms: [v[2-1]]}",
        "at least 60,002 nodes",
    ),
}
DEVICE_LINES = {
    "ibnetdiscover": 'Ca\t1 "H-{:016x}" # "a"\n',
    "ibnetdiscover -p": "CA     7  1 0x{:016x} 4x QDR 'a'\n",
    "iblinkinfo switch": "Switch: 0x{:016x} a:\n",
    "iblinkinfo adapter": "CA: a{}:\n",
    "iblinkinfo -l": '0x{:016x} "a" 7 1[  ] ==( Down/ Polling)==> [  ] "" ( )\n',
}


@pytest.mark.parametrize("case", YAML_CASES)
def test_large_yaml(tmp_path, case):
    text, message = YAML_CASES[case]
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "a.yaml")


@pytest.mark.parametrize(
    ("text", "expected_count"),
    [
        ("links:\n- ends:\n  - a\n  - b\n# note\n\n- [a, b]\nhosts:\n- h\n", 2),
        ("a:\n  links:\n  - b\n  - c\n  hosts:\n  - h\n", 2),
        ('links: [[a, b], {ends: [c[1,2], d], rate: 1}, \'e,]\', "f,\\","]\nhosts: [g, h]', 4),
        ("links: [\n  a, # b, c\n  d, # e\n]", 2),
        ("links: [ ]", 0),
        ("uplinks: [a]\n# links: [a]", 0),
    ],
)
def test_only_the_items_of_the_key_are_counted(text, expected_count):
    assert count_items(text, "links", 10) == expected_count


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("matrix:\n  size: [" + "1," * 20_001 + "}", "line 2: .* limit of 20,000 groups"),
        ("topology:\n  metal:\n" + "  - ]\n" * 50_001, "at least 50,001 nodes"),
    ],
    ids=["matrix", "inline topology"],
)
def test_large_experiment(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_experiment(tmp_path / "a.yaml")


@pytest.mark.parametrize("form", DEVICE_LINES)
def test_devices_are_counted_before_a_dump_is_parsed(form):
    with pytest.raises(InputError, match="has at least 50,001 nodes"):
        read_dump("".join(map(DEVICE_LINES[form].format, range(1, 50_002))))


def test_forwarding_tables_are_measured_before_they_are_read(tmp_path):
    with (tmp_path / "tables").open("w") as file:
        file.write("PLFT_NUM: 1\n")
        file.truncate(10**9 + 1)
    with pytest.raises(InputError, match="larger than the limit of 1,000 MB"):
        read_tables(tmp_path)


def test_file_limit_counts_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr("topologies.parsing.files.MAX_FILE_BYTES", 5)
    (tmp_path / "a").write_text("ééé")
    with pytest.raises(InputError, match="larger than the limit"):
        read_text(tmp_path / "a")


def test_host_list_with_too_many_ranges():
    with pytest.raises(InputError, match="the host list is too long"):
        expand_host_list("n[2-1]" + "[1]" * 100_000)
