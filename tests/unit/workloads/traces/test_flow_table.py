"""Parsing of flow tables."""

import pytest

from topologies.errors import InputError
from topologies.sources import load
from workloads.traces.flow_table import Flow, read_flows

LEAF_SPINE = "leaf-spine,spines=1,leaves=2,hosts=2,vms=2,rate=8Gbit"


@pytest.mark.parametrize(
    "text",
    [
        "src,dst,bytes,start_s\nh1-vm1,h2-vm1,1500000,0.5\n",
        "\ufeffMy flows\r\n\r\nSource;Destination;Size;Start (s);\r\n;;;;\r\nH1-VM1; h2-vm1 ;1.5 MB;500ms;\r\n",
        '"dst"\t"src"\t"start"\t"bytes"\n# one flow\n"h2-vm1"\t"h1-vm1"\t0.5\t1.5E+06',
        "src,dst,bytes,arrival_s\nh1-vm1,h2-vm1,1500000,0.5",
        'src,,dst,bytes,start,notes\nh1-vm1,,h2-vm1,1500000,0.5,"two\nlines"',
        "src,dst,size,unit,time\nh1-vm1,h2-vm1,1.5,MB,0.5",
        "id,start_ms,size (MB),to,from,#weight\n7,500,1.5,h2-vm1,h1-vm1,3\nTotal,,1.5",
        ',src,dst,size_kb,startTime [us],comment\n0,h1-vm1,h2-vm1,1500,5e5,"a, b"',
        "| src | dst | size | start |\n|---|---|---|---|\n| h1-vm1 | h2-vm1 | 1.5MB | 0.5 |",
    ],
)
def test_equivalent_formats_give_same_flow(tmp_path, text):
    (tmp_path / "f.csv").write_text(text, newline="")
    assert read_flows(tmp_path / "f.csv", load(LEAF_SPINE)) == [
        Flow("h1-vm1", "h2-vm1", 1.5e6, 0.5)
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("h1-vm1,h2-vm1,5", "no header"),
        ("src,dst,byte\n", "did you mean 'bytes'"),
        ("src,dst,bytes\n\nh1-vm1,h2-vm9,5", "line 3: unknown worker 'h2-vm9'"),
        ("src,dst,bytes\nh1-vm1,h2-vm1,1,500", "line 2: .* comma"),
        ("src;dst;bytes\nh1-vm1;h2-vm1;1,5MB", "line 2: .* decimal point"),
        ("src,dst,bytes\nh1-vm1,h1-vm1,5", "sends to itself"),
        ("src,dst,bytes,remarks\n#REF!,h1-vm1,5,x", "unknown worker '#REF!'"),
        ("src,dst,bytes,strat\n", "did you mean 'start_s'"),
        ("src,dst,bytes,start_s,repeat\nh1-vm1,h2-vm1,5,0,3", "unknown column 'repeat'"),
        ("src,dst,bytes,,start_s\nh1-vm1,h2-vm1,5,MB,0", "column 4 has no title"),
        ("src,dst,size (Mb)\nh1-vm1,h2-vm1,5", r"column 'size \(Mb\)'.*bits or bytes"),
        ("src,dst,size_kb,unit\nh1-vm1,h2-vm1,5,MB", "both give the unit"),
        ("src,dst,bytes,start\nh1-vm1,h2-vm1,5,1600000000000", "timestamps in ms"),
        ('src,dst,bytes,note\nh1-vm1,h2-vm1,5,"a\nh2-vm1,h1-vm1,5,b', "line 2: a quoted cell"),
    ],
)
def test_error_names_cause(tmp_path, text, cause):
    (tmp_path / "f.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_flows(tmp_path / "f.csv", load(LEAF_SPINE))


@pytest.mark.parametrize(
    ("title", "times"), [("start", (1.6e9 + 2, 1.6e9)), ("start_ms", (1.6e12 + 2000, 1.6e12))]
)
def test_unix_start_times_count_from_the_earliest_flow(tmp_path, title, times):
    rows = "".join(f"h1-vm1,h2-vm1,5,{time:.0f}\n" for time in times)
    (tmp_path / "f.csv").write_text(f"src,dst,bytes,{title}\n{rows}")
    starts = [flow.start_s for flow in read_flows(tmp_path / "f.csv", load(LEAF_SPINE))]
    assert starts == pytest.approx([2, 0])


def test_flow_limit_is_checked_before_rows_are_parsed(tmp_path):
    (tmp_path / "f.csv").write_text("src,dst,bytes\n" + "x,y,1\n" * 1_000_001)
    with pytest.raises(InputError, match="more flows than the limit of 1,000,000"):
        read_flows(tmp_path / "f.csv", load(LEAF_SPINE))


def test_host_lists_give_a_flow_for_each_pair(tmp_path):
    path = tmp_path / "f.csv"
    path.write_text("src,dst,bytes\nh[1,3]-vm1,h[2,4]-vm1,5\nh1-vm[1-2],h4-vm2,7\n")
    assert read_flows(path, load(LEAF_SPINE)) == [
        Flow("h1-vm1", "h2-vm1", 5),
        Flow("h3-vm1", "h4-vm1", 5),
        Flow("h1-vm1", "h4-vm2", 7),
        Flow("h1-vm2", "h4-vm2", 7),
    ]
    path.write_text("src,dst,bytes\nh[1-2]-vm1,h[1-3]-vm2,5\n")
    with pytest.raises(InputError, match=r"line 2: cannot pair .* 2 and 3 names"):
        read_flows(path, load(LEAF_SPINE))


def test_ranges_count_towards_the_flow_limit_before_other_rows_are_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr("workloads.traces.flow_table.MAX_FLOWS", 4)
    path, rows = tmp_path / "f.csv", "src,dst,bytes\nh1-vm1,h2-vm1,{}\nh[1-3]-vm1,h1-vm2,5\n"
    path.write_text(rows.format(5))
    assert len(read_flows(path, load(LEAF_SPINE))) == 4
    path.write_text(rows.format("malformed") + "h1-vm1,h2-vm1,5\n")
    with pytest.raises(InputError, match="more flows than the limit of 4"):
        read_flows(path, load(LEAF_SPINE))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('h1-vm1,h2-vm1,"1\n2"', r"line 3: column 'bytes': '1\\n2' is not a size"),
        ("a," * 1_000_001, "line 2 is longer than the limit of 2,000,000 characters"),
    ],
    ids=["line break in a number", "long line"],
)
def test_malformed_line_is_refused(tmp_path, row, message):
    (tmp_path / "f.csv").write_text(f"src,dst,bytes\n{row}\n")
    with pytest.raises(InputError, match=message):
        read_flows(tmp_path / "f.csv", load(LEAF_SPINE))
