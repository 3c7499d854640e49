"""Tables from the real OpenSM on ibsim."""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import permutations
from pathlib import Path

import pytest

from tests.conftest import TESTBED
from tests.support.dumps import SMALL_DUMP, build_dump, build_planes, parse_dump
from tests.support.forwarding import INVENTORY, count_routes, format_path, write_fabric
from tests.support.paths import PROJECT_ROOT
from topologies.errors import InputError
from topologies.infiniband.forwarding import ibsim, opensm
from topologies.infiniband.machines import Site
from topologies.routing import routes
from topologies.routing.port_tables import describe_routes
from topologies.sources import load


@pytest.fixture(autouse=True)
def check_nothing_is_left(tmp_path, monkeypatch):
    (directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    children_path = Path(f"/proc/self/task/{os.getpid()}/children")
    children = children_path.read_text()
    yield
    assert children_path.read_text() == children
    assert not list(directory.iterdir())


@pytest.mark.parametrize(
    ("engine", "expected_share"),
    [
        ("minhop", 0.36),
        pytest.param("ftree", 0.98, marks=pytest.mark.slow),
        pytest.param("dfsssp", 0.68, marks=pytest.mark.slow),
    ],
)
def test_shift_traffic_gets_the_engines_known_share(engine, expected_share):
    """The share is 1 over the most flows on a link of the path, averaged over all shifts."""
    topology = load(f"fat-tree,k=8,vms=0,routing=opensm-{engine}")
    routing, workers, shares = routes(topology), topology.workers, []
    for shift in range(1, 128):
        paths = [routing.path(workers[i - shift], workers[i]) for i in range(128)]
        flow_counts = Counter(port for path in paths for port in path)
        shares += [1 / max(map(flow_counts.get, path)) for path in paths]
    assert sum(shares) / len(shares) == pytest.approx(expected_share, abs=0.005)


@pytest.mark.parametrize("engine", ["ftree", "dfsssp"])
def test_engine_balances_a_leaf_spine_fabric(engine):
    """Each leaf has 2 uplinks for 2 x 4 pairs."""
    topology = load(f"leaf-spine,spines=2,leaves=3,hosts=2,vms=0,routing=opensm-{engine}")
    assert list(count_routes(topology).values()) == [4] * 12
    assert f"with the {engine} engine" in describe_routes(topology)


def test_updn_connects_a_torus():
    topology = load("torus,3,3,routing=opensm-updn")
    assert all(routes(topology).path(*pair) for pair in permutations(topology.workers, 2))


def test_fallback_to_minhop_is_an_error():
    with pytest.raises(InputError, match=r"fell back to minhop: .*not fat-tree"):
        load("single,3,routing=opensm-ftree")


@pytest.mark.parametrize(
    "dump",
    [SMALL_DUMP, build_dump(*build_planes(2, "4xNDR"))],
    ids=["LID 65535, SHARP and a self-loop", "two planes with the same LIDs"],
)
def test_irregular_dump_is_routed(dump):
    topology = parse_dump(dump, routing="opensm-minhop").build()
    assert not topology.tables.faults
    assert all(routes(topology).path(*pair) for pair in permutations(topology.workers, 2))


def test_selected_racks_get_the_routes_of_the_whole_fabric(tmp_path):
    write_fabric(tmp_path)
    source = f"{tmp_path / 'fabric.txt'},routing=opensm-minhop"
    full, part = load(source), load(source, {"racks": "b+c"})
    for pair in permutations(part.workers, 2):
        assert format_path(part, *pair) == format_path(full, *pair)


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests already run without root")
def test_opensm_needs_no_root():
    argv = [sys.executable, PROJECT_ROOT / "tests/support/unprivileged.py", *TESTBED]
    argv += ["topology", "show", "single,2,routing=opensm-minhop"]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=120)
    assert "with the minhop engine" in result.stdout, result.stderr


def test_timeout_is_an_error():
    with pytest.raises(InputError, match=r"did not finish within 0\.001 s"):
        opensm.compute_tables(Site(INVENTORY), "minhop", [INVENTORY.devices[0].guid], 0.001)


def test_missing_programs_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(ibsim, "PROGRAM_PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"lacks opensm, ibsim.*apt-get install opensm"):
        load("default,routing=opensm-minhop")


def test_switch_with_too_many_ports_is_rejected():
    with pytest.raises(InputError, match="s1 uses port 255; an InfiniBand switch has at most 254"):
        load("single,255,routing=opensm-minhop")
