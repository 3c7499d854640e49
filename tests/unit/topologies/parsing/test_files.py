import pytest

from topologies.errors import InputError
from topologies.parsing.files import parse_yaml
from topologies.sources import load
from workloads.experiments.spec import read_experiment

ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)
)


def test_yaml_scalars_are_parsed_as_strings():
    assert parse_yaml("a: [no, 010, 1e3, ~, 'null']") == {"a": ["no", "010", "1e3", None, "null"]}


def test_yaml_with_code_fences_and_no_break_spaces():
    assert parse_yaml("```yaml\na:\xa01\n```\n") == {"a": "1"}


def test_yaml_anchors_and_merge_keys():
    assert parse_yaml("a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}")["b"] == {"p": "1", "q": "3"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\na: 2", "'a' twice"),
        ("a:\n\tb: 1", "line 2.*tabs"),
        ("[" * 100_000, "nest"),
        ("[" * 40 + "]" * 40, "nested deeper than 32"),
        (ALIAS_BOMB, "expands to more than"),
        ("a: 1\n---\nb: 2", "more than one"),
        ("a: &x [*x]", "unknown alias"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_yaml_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text)


@pytest.mark.parametrize("text", ["kind: fat-tree\nk:", "switches:\nmetal: []"])
def test_key_without_value_is_rejected(text):
    with pytest.raises(InputError, match=r"(k|switches): the key has no value"):
        load(parse_yaml(text))


@pytest.mark.parametrize("key", ["name", "kind", "master"])
def test_error_names_empty_topology_key(tmp_path, key):
    path = tmp_path / "pair.yaml"
    path.write_text(f"switches: [x]\n{key}:\nmetal: [{{name: m, switch: x}}]\n")
    with pytest.raises(InputError, match=f"line 2: {key}: the key has no value"):
        load(path)


def test_empty_setting_is_rejected_but_empty_section_is_accepted(tmp_path):
    path = tmp_path / "run.yaml"
    path.write_text("workload: traffic\nsettings:\n  # target: a\n")
    assert read_experiment(path)[0].parts[0].settings == {}
    path.write_text("workload: traffic\nsettings:\n  target:\n")
    with pytest.raises(InputError, match="line 3: target: the key has no value"):
        read_experiment(path)
