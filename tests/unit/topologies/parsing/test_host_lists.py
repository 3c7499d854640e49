import pytest
from hypothesis import given
from hypothesis import strategies as st

from topologies.errors import InputError
from topologies.parsing.files import parse_yaml
from topologies.parsing.host_lists import (
    compress_host_list,
    expand_host_list,
    split_outside_brackets,
)
from topologies.sources import load


@pytest.mark.parametrize(
    ("host_list", "expected"),
    [
        ("n[01-04,07],m3", "n01 n02 n03 n04 n07 m3"),
        ("n[9-11,2], n9", "n9 n10 n11 n2 n9"),
        ("n[098-100]", "n098 n099 n100"),
        ("h[1-2]-vm[1-2]", "h1-vm1 h1-vm2 h2-vm1 h2-vm2"),
        (["b[2,1]", "a"], "b2 b1 a"),
        ("@group,a!b,n*", "@group a!b n*"),
        ("", ""),
    ],
)
def test_expansion_keeps_order_and_padding(host_list, expected):
    assert expand_host_list(host_list) == expected.split()


def test_range_may_outgrow_its_padding():
    assert expand_host_list("n[01-100]") == [f"n{number:02}" for number in range(1, 101)]


def test_literal_name_with_brackets_is_not_expanded():
    assert expand_host_list("sw[1],n[1-2]", {"sw[1]"}) == ["sw[1]", "n1", "n2"]


@pytest.mark.parametrize(
    ("host_list", "message"),
    [
        ("n[1-", "unmatched bracket"),
        ("n[[1]]", "unmatched bracket"),
        ("n[]", "invalid range ''"),
        ("n[4-1]", "invalid range '4-1'"),
        ("n[a-c]", "invalid range 'a-c'"),
        ("n[1-999999999999]", "the limit is 50,000 names"),
        ("r[1-1000]n[1-1000]", "the limit is 50,000 names"),
        ("a[1-30000],b[1-30000]", "the limit is 50,000 names"),
        ("n" * 1000 + "[1-50000]", "are too long"),
    ],
)
def test_invalid_host_list_is_rejected(host_list, message):
    with pytest.raises(InputError, match=message):
        expand_host_list(host_list)


def test_compression_folds_only_the_final_number():
    names = ["n02", "n01", "n03", "n07", "login", "h1-vm1", "h1-vm2", "h2-vm1", "a1-ib", "a2-ib"]
    assert compress_host_list(names) == "n[01-03,07],login,h1-vm[1-2],h2-vm1,a1-ib,a2-ib"


@given(st.sets(st.from_regex(r"[ab](1-)?[019]{0,3}", fullmatch=True)))
def test_compression_round_trips(names):
    assert sorted(expand_host_list(compress_host_list(names))) == sorted(names)


def test_commas_inside_brackets_do_not_split():
    assert split_outside_brackets("a=n[1,3],b=[,c") == ["a=n[1,3]", "b=[", "c"]


def test_host_list_is_one_scalar_in_flow_style_yaml():
    text = '{a: [n[1-2,4], h[1-2]-vm[1,2]], b: "x[1,2]", "c":[1,2]}'
    assert parse_yaml(text) == {"a": ["n[1-2,4]", "h[1-2]-vm[1,2]"], "b": "x[1,2]", "c": ["1", "2"]}


def test_explicit_graph_with_host_lists():
    topology = load(
        parse_yaml("""
        switches: [leaf[1-2], spine[1-2]]
        metal: [{name: n[01-02], switch: leaf[1-2]}]
        hosts: [{name: h, switch: leaf2, vms: [vm[7-8]]}]
        links: [[leaf[1-2], spine[1-2]]]
        """)
    )
    assert topology.workers == ["vm7", "vm8", "n01", "n02"]
    assert [port.peer for port in topology.adapters_of["n02"]] == ["leaf1", "leaf2"]
    assert [port.peer for port in topology.ports_of["spine2"].values()] == ["leaf1", "leaf2"]
    with pytest.raises(InputError, match="`links` has too many items; the limit is 200,000"):
        load({"links": [["a[1-50000]", "b[1-50000]"]]})


def test_racks_option_takes_a_host_list(cli, tmp_path):
    dump = cli("topology", "export", "leaf-spine,leaves=5,vms=0", "--format", "ibnetdiscover")
    (tmp_path / "dump[1].txt").write_text(dump.stdout)
    topology = load("dump[1].txt,racks=leaf[1,3],leaf4+leaf5,vms=1", directory=tmp_path)
    assert list(topology.racks) == ["leaf1", "leaf3", "leaf4", "leaf5"]
    assert not topology.list_names("metal")
