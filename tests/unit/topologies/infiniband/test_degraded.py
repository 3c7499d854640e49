import pytest

from tests.support.dumps import build_dump, build_planes, parse_dump
from topologies.infiniband.summary import summarize_dump


@pytest.mark.parametrize(
    ("speeds", "degraded_ports"),
    [
        ("2xNDR 2xNDR 4xNDR 4xNDR 4xNDR", []),
        ("4xHDR 4xHDR 4xHDR 4xHDR 2xHDR", []),
        ("1xNDR 1xNDR 1xNDR 1xNDR 2xNDR 2xNDR" + " 4xNDR" * 5, []),
        ("2xHDR 2xHDR 4xHDR 1xHDR 4xHDR 4xHDR", [4]),
        ("2xNDR 2xHDR 4xNDR 4xHDR 4xNDR 4xNDR", [2, 4]),
        ("2xNDR 2xNDR 2xNDR 1xNDR", [4]),
        ("2xHDR 4xHDR 4xHDR", [1]),
        ("1xQDR 1xQDR", [1, 2]),
    ],
)
def test_breakout_cables_are_not_degraded(speeds, degraded_ports):
    ports = {n: (n, f"yew{n} mlx5_0", speed) for n, speed in enumerate(speeds.split(), 1)}
    degraded = summarize_dump(parse_dump(build_dump(ports)))["degraded"]
    assert [cable["ends"][1] for cable in degraded] == [f"yew{n}:1" for n in degraded_ports]


def test_slow_cable_in_one_plane_is_degraded():
    planes = build_planes(4, "1xXDR")
    planes[2][4] = 2, "yew2 mlx5_0", "1xNDR"
    degraded = summarize_dump(parse_dump(build_dump(*planes)))["degraded"]
    assert [cable["ends"][1] for cable in degraded] == ["yew2:3"]
