import pytest

from tests.support.dumps import build_dump, build_planes, parse_dump
from topologies.infiniband.reading import read_dump
from topologies.infiniband.summary import summarize_dump
from topologies.infiniband.writing import format_dump, format_port_rows


def build_described_dump(*descriptions):
    return build_dump({n: (n, text, "4xEDR") for n, text in enumerate(descriptions, 1)})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("yew1 HCA-1 (Mellanox HCA)", "yew1 HCA-2 (Mellanox HCA)"),
        ("yew1  MT4123 ConnectX6", "yew1  MT4123 ConnectX6"),
        ("yew1 MT4123 ConnectX6   Mellanox Technologies", "yew1 MT4129 ConnectX7"),
        ("yew1 S 192.0.2.1 HCA-1", "yew1 S 192.0.2.2 HCA-2"),
        ("yew1 mlx5_0 port 1, rack 4", "yew1 mlx5_1"),
        ("yew1:mlx5_0", "yew1:mlx5_1"),
        ("yew1 compute rail", "yew1 storage rail"),
    ],
)
def test_long_descriptions_give_the_host_name(first, second):
    texts = first, second, first.replace("yew1", "yew2")
    topology = parse_dump(build_described_dump(*texts)).build()
    assert {name: len(topology.ports_of[name]) for name in topology.endpoints} == {
        "yew1": 2,
        "yew2": 1,
    }
    assert not topology.notes


@pytest.mark.parametrize(
    "description",
    [
        "MT4123 ConnectX6   Mellanox Technologies",
        "MT25408 ConnectX",
        "Mellanox ConnectX-5",
        "QLogic InfiniBand HCA",
        "Example Fabric Card",
        " HCA-1",
        "",
    ],
)
def test_adapters_without_host_name_are_counted_in_a_note(description):
    topology = parse_dump(build_described_dump(description, description, "yew1 mlx5_0")).build()
    assert topology.endpoints == ["node-0000000b00100000", "node-0000000b00200000", "yew1"]
    assert "2 adapters without a host name" in topology.notes[0]


def test_repeated_device_name_in_long_descriptions_gives_two_hosts():
    text = build_described_dump("image1 HCA-1 (rack 1)", "image1 HCA-1 (rack 2)")
    assert len(parse_dump(text).site.machines) == 2


@pytest.mark.parametrize("format_inventory", [format_dump, format_port_rows])
@pytest.mark.parametrize(
    ("plane_count", "speed", "rate_bps"),
    [(4, "1xXDR", 200e9), (2, "2xXDR", 400e9), (8, "1xNDR", 100e9)],
)
def test_multi_plane_fabric_is_complete(plane_count, speed, rate_bps, format_inventory):
    dump = parse_dump(format_inventory(read_dump(build_dump(*build_planes(plane_count, speed)))))
    summary = summarize_dump(dump)
    assert (summary["hosts"], summary["gaps"], summary["degraded"]) == (3, [], [])
    rates = [port.rate_bps for port in dump.build().ports_of["yew1"].values()]
    assert rates == [rate_bps] * plane_count
