import json

import pytest

from tests.support.graphs import EXAMPLE_GRAPH
from topologies.errors import InputError
from topologies.parsing.files import parse_yaml
from topologies.sources import load


def test_hadoop_virt_preset():
    topology = load("hadoop-virt")
    assert [len(vms) for vms in topology.workers_on.values()] == [8] * 8 + [1]
    assert topology.workers_on["h9"] == [topology.master]
    assert {link.rate_bps for link in topology.links} == {54.5e9}


def test_bom_crlf_and_key_case_are_ignored(tmp_path):
    windows_text = (
        EXAMPLE_GRAPH.replace("rate:", "Rate:").replace("hosts", "HOSTS").replace("\n", "\r\n\r\n")
    )
    (tmp_path / "topology.yaml").write_text("\ufeff# My cluster\r\n" + windows_text, newline="")
    assert load(tmp_path / "topology.yaml") == load(parse_yaml(EXAMPLE_GRAPH))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("fat-tre,k=4", "did you mean 'fat-tree'"),
        ("fat-tree,k=5", "must be even"),
        ("fat-tree,k=four", "k: 'four' is not a whole number"),
        ("fat-tree,vm=2", "did you mean 'vms'"),
        ("fat-tree,k", "KEY=VALUE"),
        ("fat-tree,k=4,k=6", "twice"),
        ("fat-tree,routing=ecpm", "did you mean 'ecmp'"),
        ("fat-tree,k=100000000000000000000", "the limit is 50,000"),
        ("fat-tree,k=2,vms=251", "limit of 250"),
        ("leaf-spine,spines=0", "does not connect the 4 leaves"),
        ("leaf-spine,uplink=1Gbit,oversubscription=2", "not both"),
        ("missing.yaml", "cannot read"),
        ("k: 4\nvms: 2", "`kind` is missing"),
        ("switches: [a, b]\nmetal: [{name: m, switch: a}, {name: n, switch: b}]", "not connected"),
        (EXAMPLE_GRAPH.replace("[leaf1, spine]", "[leaf1, spin]"), "did you mean 'spine'"),
        (
            EXAMPLE_GRAPH.replace("loopback:", "lopback:"),
            "hosts: item 1: .* did you mean 'loopback'",
        ),
        (EXAMPLE_GRAPH.replace("a2", "A1"), "used twice"),
        (EXAMPLE_GRAPH.replace("a2", "'$(reboot)'"), "cannot be a host name"),
        (EXAMPLE_GRAPH.replace("[leaf1, spine]", "[a, m]"), "must be a switch"),
        (EXAMPLE_GRAPH.replace("[leaf1, spine]", "[leaf1, 'leaf2:7']"), "cabled twice"),
        (EXAMPLE_GRAPH.replace("m, switch: leaf1", "m"), "has no link"),
        (EXAMPLE_GRAPH + "master: a", "master: 'a' is a host"),
    ],
    ids=lambda value: value[-30:],
)
def test_error_names_cause_of_invalid_topology(source, message):
    with pytest.raises(InputError, match=message):
        load(parse_yaml(source) if "\n" in source else source)


@pytest.mark.parametrize("name", [None, ["a"]])
def test_topology_name_must_be_a_string(name):
    with pytest.raises(InputError, match="name: "):
        load({"kind": "fat-tree", "name": name})


def test_commands_ignore_same_named_modules_in_working_directory(cli, tmp_path):
    (tmp_path / "topologies").mkdir()
    for shadowing_module in ("analysis.py", "topologies/__init__.py", "workloads.py"):
        (tmp_path / shadowing_module).write_text("raise SystemExit('the decoy was imported')")
    assert json.loads(cli("topology", "show", "--json").stdout)["racks"] == 8
    assert "99 trials" in cli("run", "--dry-run").stdout
    assert "did you mean 'topology'" in cli("topolgy", status=2).stderr
