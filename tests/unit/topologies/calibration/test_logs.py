import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.helpers import get_public_data
from tests.support.measurements import (
    format_osu,
    format_perftest_bandwidth,
    format_perftest_latency,
)
from topologies.calibration.keys import build_topology_keys, select_measurements
from topologies.calibration.logs import parse_log, read_log
from topologies.calibration.measurement import Measurement
from topologies.errors import InputError
from topologies.units import Rate

PERFTEST_BPS = 5000 * 2**20 * 8
IPERF_TEXT = """\
Connecting to host 10.0.0.2, port 5201
[  5] local 10.0.0.1 port 50000 connected to 10.0.0.2 port 5201
[  7] local 10.0.0.1 port 50002 connected to 10.0.0.2 port 5201
[SUM]   0.00-1.00   sec  1.00 GBytes  8.59 Gbits/sec    0
[  5]   0.00-10.00  sec  5.24 GBytes  4.50 Gbits/sec                  receiver
[  7]   0.00-10.00  sec  5.24 GBytes  4.50 Gbits/sec                  receiver
[SUM]   0.00-10.00  sec  10.6 GBytes  9.10 Gbits/sec    0             sender
[SUM]   0.00-10.00  sec  10.5 GBytes  9.01 Gbits/sec                  receiver
"""
IPERF_BIDIRECTIONAL = """\
Connecting to host 10.0.0.2, port 5201
[  5][TX-C]   0.00-10.00  sec  9.31 GBytes  8.00 Gbits/sec                  receiver
[  7][RX-C]   0.00-10.00  sec  6.98 GBytes  6.00 Gbits/sec                  receiver
"""
IPERF_START = {"connected": [{"local_host": "10.0.0.1", "remote_host": "10.0.0.2"}]}
IPERF_END = {"sum_sent": {"bits_per_second": 9e9}, "sum_received": {"bits_per_second": 8e9}}


def format_iperf_json(**keys):
    return json.dumps({"start": IPERF_START, "intervals": [], "end": IPERF_END} | keys, indent=1)


def parse_single_test(text):
    (measurement,) = parse_log(text).measurements
    return measurement


BANDWIDTH_CASES = {
    "MB is MiB": (format_perftest_bandwidth(), PERFTEST_BPS),
    "MiB": (format_perftest_bandwidth(unit="MiB/sec"), PERFTEST_BPS),
    "Gb": (format_perftest_bandwidth(unit="Gb/sec", average=41.94), 41.94e9),
    "bidirectional": (format_perftest_bandwidth("Send Bidirectional BW Test"), PERFTEST_BPS / 2),
    "-b without title": (format_perftest_bandwidth("$ ib_write_bw -b node2"), PERFTEST_BPS / 2),
    "server and client": (format_perftest_bandwidth() * 2, PERFTEST_BPS),
    "osu_bw": (format_osu(), 8e9),
    "osu_bibw": (format_osu("Bi-Directional Bandwidth"), 4e9),
    "srun labels": ("".join(f"0: {line}\n" for line in format_osu().splitlines()), 8e9),
    "iperf3 text": (IPERF_TEXT, 9.01e9),
    "iperf3 bytes": (IPERF_TEXT.replace("9.01 Gbits", "1000 MBytes"), 1000 * 2**20 * 8),
    "iperf3 --bidir": (IPERF_BIDIRECTIONAL, 7e9),
    "iperf3 JSON": ("warning: a line\n" + format_iperf_json(), 8e9),
    "iperf3 UDP": (
        format_iperf_json(end={"sum": {"bits_per_second": 8e9, "lost_percent": 25}}),
        6e9,
    ),
    "iperf3 stream": (
        "\n".join(
            json.dumps({"event": event, "data": data})
            for event, data in (("start", IPERF_START), ("interval", {}), ("end", IPERF_END))
        ),
        8e9,
    ),
}


@pytest.mark.parametrize(("text", "expected_bps"), BANDWIDTH_CASES.values(), ids=BANDWIDTH_CASES)
def test_bandwidth_is_one_direction_in_bits(text, expected_bps):
    measurement = parse_single_test(text)
    assert measurement.bandwidth_bps == pytest.approx(expected_bps)
    assert not measurement.is_host_local


@pytest.mark.parametrize(
    ("text", "expected_s"),
    [
        (format_perftest_latency("RDMA_Write Latency Test"), 3e-6),
        (format_perftest_latency("Send Latency Test"), 3e-6),
        (format_perftest_latency("RDMA_Read Latency Test"), 1.5e-6),
        (format_perftest_latency("Atomic FETCH_AND_ADD Latency Test"), 1.5e-6),
        (format_osu("Latency", "Avg Latency(us)", "1 1.25\n4096 3.00"), 1.25e-6),
    ],
)
def test_latency_is_one_way(text, expected_s):
    assert parse_single_test(text).latency_s == pytest.approx(expected_s)


@pytest.mark.parametrize(
    ("local", "remote", "expected"),
    [
        ("LID 0x05", "LID 0x05", True),
        ("LID 0000", "LID 0000", False),
        ("LID 0000\n GID: 255:10:01", "LID 0000\n GID: 255:10:02", False),
        ("LID 0000\n GID: 255:10:01", "LID 0000\n GID: 255:10:01", True),
    ],
)
def test_equal_ports_mean_host_local(local, remote, expected):
    text = format_perftest_bandwidth(local=local, remote=remote)
    assert parse_single_test(text).is_host_local == expected


def test_log_with_several_tools():
    text = format_osu("Allreduce Latency") + format_osu() + format_perftest_bandwidth() + IPERF_TEXT
    log = parse_log(text)
    assert {item.test: item.bandwidth_bps for item in log.measurements} == pytest.approx(
        {"osu_bw": 8e9, "ib_write_bw": PERFTEST_BPS, "iperf3": 9.01e9}
    )
    assert "Allreduce" in log.skip_reasons[0]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("\n", "empty"),
        ("hello", "no benchmark result"),
        ("RDMA_Write BW Test\nCouldn't connect to node2:18515\n", "Couldn't connect"),
        (format_perftest_bandwidth().replace("OFF", "ON"), "dual-port"),
        (format_perftest_bandwidth(unit="Gb/sec"), "--report_gbits"),
        (format_perftest_latency(""), "one way .* or round trips"),
        (format_osu(rows="8 50.00"), "message rate"),
        (format_osu(rows="65536 900,50"), "malformed"),
        (format_osu(rows="65536 0.00"), "bandwidth is 0"),
        (format_osu(rows="65536 9.00 Fail"), "validation"),
        (format_osu(rows=""), "no result row"),
        (format_osu("Latency", "Latency (us)", "65536 9.00"), "includes transmission"),
        (format_iperf_json(error="Connection refused"), "Connection refused"),
        (IPERF_TEXT.replace("receiver", "sender"), "no received data"),
    ],
)
def test_log_without_figure_is_refused(text, reason):
    with pytest.raises(InputError, match=reason):
        parse_log(text)


@given(st.sampled_from([text for text, _ in BANDWIDTH_CASES.values()]), st.data())
def test_damaged_log_raises_only_input_error(text, data):
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, start + 40))
    with suppress(InputError):
        assert parse_log(
            text[:start] + data.draw(st.text('09.,-e" \n#[{', max_size=3)) + text[end:]
        ).measurements


def test_most_direct_tests_give_their_median():
    direct = [Measurement("osu_bw", rate) for rate in (3e9, 1e9, 2e9)]
    others = [Measurement("osu_mbw_mr", 9e9, pair_count=8), Measurement("iperf3", 5e9)]
    assert select_measurements(others + direct) == {"rate": direct[2]}


def test_both_directions_share_the_loopback():
    measurement = Measurement("ib_write_bw", 4.04e9, is_host_local=True, is_bidirectional=True)
    keys = build_topology_keys(select_measurements([measurement]))
    assert Rate.parse(keys["loopback"]) == pytest.approx(2 * 4.106e9)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("perftest/azure-write-bw-gbits.txt", 196.64e9),
        ("perftest/azure-read-lat.txt", 5.49e-6 / 2),
        ("perftest/loopback-write-8M.log", 201.80e9),
        ("perftest/roce-write-2qp.log", 227.39e9),
        ("perftest/roce-write-bidirectional.txt", 204.59e9 / 2),
        ("osu/alaska-bw.out", 97.37e9),
        ("osu/alaska-latency.out", 1e-6),
        ("osu/alaska-bibw.out", 167.44e9 / 2),
        ("osu/alaska-mbw_mr-16.out", 99.14e9),
        ("iperf3/tcp-P4.json", 402.19e6),
        ("iperf3/tcp-bidir.json", 100.62e6),
        ("iperf3/udp.json", 100.08e6),
    ],
)
def test_public_logs(name, expected):
    (measurement,) = read_log(get_public_data(name)).measurements
    assert (measurement.bandwidth_bps or measurement.latency_s) == pytest.approx(expected, rel=1e-4)
    assert measurement.is_host_local == ("loopback" in name or "iperf3" in name)


TRUNCATED_LOGS = {
    "osu figure": format_osu("Latency", "Latency (us)", "0 12.34").removesuffix("2.34\n"),
    "iperf3 stream": IPERF_TEXT[: IPERF_TEXT.index("[  7]   0.00")],
    "iperf3 direction": IPERF_BIDIRECTIONAL[: IPERF_BIDIRECTIONAL.index("[  7]")],
}


@pytest.mark.parametrize("case", TRUNCATED_LOGS)
def test_truncated_log_gives_no_partial_figure(case):
    with pytest.raises(InputError, match="is truncated"):
        parse_log(TRUNCATED_LOGS[case])


def test_long_line_does_not_cause_backtracking():
    assert parse_single_test(IPERF_TEXT + '{"a' + " [ 5] sec" * 5000).bandwidth_bps == 9.01e9


def test_line_limit():
    with pytest.raises(InputError, match="more lines than the limit of 4,000,000"):
        parse_log("\n" * 4_000_001 + IPERF_TEXT)
