import random
import re
from collections import Counter
from xml.etree import ElementTree

import pytest

from analysis.report.fabric import build_fabric_figure
from topologies.exporters.drawing import ColorScale
from topologies.exporters.heat_map.rendering import COLORS, ZERO_COLOR
from topologies.exporters.svg import draw_topology
from topologies.sources import load

NAMESPACE = "{http://www.w3.org/2000/svg}"
ROUTES = ColorScale("Routes", 2000)


def build_fabric(extra_links=(), description=""):
    """Four leaves with four cables to each of two spines, except three from leaf2 to spine1."""
    leaves = [f"leaf{number}" for number in (1, 2, 3, 10)]
    links = [[leaf, spine] for leaf in leaves for spine in ("spine1", "spine2") for _ in range(4)]
    links.remove(["leaf2", "spine1"])
    metal = [{"name": f"n{index}", "switch": [leaves[index % 4]]} for index in range(40)]
    switches = [
        {"name": name, "description": description} for name in (*leaves, "spine1", "spine2")
    ]
    metal.append({"name": "store", "switch": ["spine2"]})
    return load({"switches": switches, "metal": metal, "links": [*links, *extra_links]})


def parse_bars(svg):
    """Return the shapes of each bar, by its tooltip."""
    groups = ElementTree.fromstring(svg).iter(f"{NAMESPACE}g")
    return {
        group[0].text: group[1:]
        for group in groups
        if len(group) and group[0].tag == f"{NAMESPACE}title"
    }


def parse_cables(svg):
    matches = (re.match(r"(\S+) port (\d+) to (\S+) port (\d+)", text) for text in parse_bars(svg))
    return [frozenset({(m[1], int(m[2])), (m[3], int(m[4]))}) for m in matches if m]


def parse_labels(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter(f"{NAMESPACE}text")]


@pytest.mark.parametrize(
    "topology",
    [
        build_fabric([["leaf1", "leaf3"], ["spine1", "spine2"]]),
        "fat-tree,k=6",
        "torus,6,6",
        "single,40",
    ],
    ids=["irregular", "three-levels", "one-level", "one-switch"],
)
def test_every_cable_has_one_bar(topology):
    topology = load(topology) if isinstance(topology, str) else topology
    svg = draw_topology(topology)
    expected = [
        frozenset({(link.a, link.a_port), (link.b, link.b_port)}) for link in topology.links
    ]
    assert Counter(parse_cables(svg)) == Counter(expected)
    assert set(topology.list_names("switch")) <= set(parse_labels(svg))


def test_small_fabric_is_a_diagram():
    svg = draw_topology(load("leaf-spine,spines=2,leaves=2,hosts=2"))
    assert "h1" in parse_labels(svg)
    assert not parse_bars(svg)


def test_only_the_short_trunk_is_marked():
    svg = draw_topology(build_fabric())
    marks = [text for text in parse_bars(svg) if " port " not in text]
    assert marks == ["leaf2 to spine1: 3 cables, where most cells have 4"]
    assert parse_labels(svg).index("leaf3") < parse_labels(svg).index("leaf10")


def test_bar_shows_both_directions_on_the_given_scale():
    values = {("leaf1", 11): 1900, ("spine1", 1): 500, ("leaf1", 12): 0}
    svg = draw_topology(build_fabric(), values, ROUTES)
    bars = parse_bars(svg)
    lower, upper = bars["leaf1 port 11 to spine1 port 1\n54.5 Gbit/s\nRoutes: 1,900, reverse 500"]
    assert (upper.get("fill"), lower.get("fill")) == (COLORS[9], COLORS[2])
    (idle,) = bars["leaf1 port 12 to spine1 port 2\n54.5 Gbit/s\nRoutes: 0, reverse 0"]
    assert idle.get("fill") == ZERO_COLOR
    assert {"Routes", "2,000"} <= set(parse_labels(svg))
    assert "Host links" not in svg  # They have no values.


def test_down_and_slow_cables_are_marked():
    topology = build_fabric().with_link("leaf1:11", "spine1", up=False)
    bars = parse_bars(draw_topology(topology.with_link("leaf1:12", "spine1", rate_bps=8e9)))
    assert [text for text, shapes in bars.items() if len(shapes) > 1] == [
        "leaf1 port 11 to spine1 port 1\n54.5 Gbit/s, down",
        "leaf1 port 12 to spine1 port 2\n8 Gbit/s",
    ]


def test_descriptions_stay_text():
    root = ElementTree.fromstring(draw_topology(build_fabric(description="<script>&\x01</script>")))
    assert "leaf1\n<script>& </script>" in root.itertext()
    assert not list(root.iter(f"{NAMESPACE}script"))


def test_huge_fabric_keeps_its_busiest_links_and_says_so():
    rng = random.Random(1)
    names = [f"Unnamed-Switch-From-The-Factory-{index:016x}" for index in range(300)]
    links = [[name, rng.choice(names[:index])] for index, name in enumerate(names) if index]
    links += [rng.sample(names, 2) for _ in range(3500)]
    metal = [{"name": f"n{index}", "switch": [names[index % 70]]} for index in range(1600)]
    topology = load({"switches": names, "metal": metal, "links": links})
    ports = rng.sample(topology.ports, len(topology.ports))
    values = {(port.node, port.number): rank for rank, port in enumerate(ports)}
    svg = draw_topology(topology, values, ColorScale("Routes", len(ports)))
    assert len(svg) < 1.2e6
    assert {(port.node, port.number) for port in ports[-12:]} <= set().union(*parse_cables(svg))
    counts = re.findall(r"</tspan> (?:only ([\d,]+) of )?([\d,]+) cable", svg.replace(",", ""))
    assert sum(int(total) for _, total in counts) == len(topology.links)
    assert sum(int(shown or total) for shown, total in counts) == len(parse_cables(svg)) < 3000


def test_table_lists_the_busiest_directions_and_counts_omitted_ties():
    values = {("spine1", number): 0.5 for number in range(1, 16)} | {("leaf1", 11): 0.75}
    table = build_fabric_figure("", "", build_fabric(), values).table
    assert table.rows[0] == {"From": "leaf1 port 11", "To": "spine1 port 1", "Utilization": "75%"}
    assert len(table.rows) == 12
    assert table.caption.endswith("Also at 50%: 4 more.")
