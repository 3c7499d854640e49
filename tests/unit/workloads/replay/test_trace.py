"""The traffic of SWIM traces on both platforms."""

from tests.support.helpers import get_public_data
from tests.support.replay import write_trace
from workloads.replay.packing import Packing
from workloads.replay.trace import Trace


def test_facebook_trace_matches_reference_values():
    path = get_public_data("swim/FB-2010_samples_24_times_1hr_withInputPaths_0.tsv")
    traffic = Trace(path).traffic(Packing(window_s=10))
    assert (traffic.jobs, traffic.paths, traffic.transfers) == (25_428, 17_158, 23_626)
    assert traffic.input_bytes == 1205910635046222
    assert traffic.hadoop_bytes == 413132647980993
    assert traffic.replay_bytes == 1110255384350151


def test_traffic_uses_submit_times_and_input_sizes(tmp_path):
    trace = Trace(write_trace(tmp_path))
    assert list(trace.popularity) == [3, 1]
    traffic = trace.traffic(Packing(window_s=10))
    assert (traffic.hadoop_bytes, traffic.transfers, traffic.replay_bytes) == (500, 3, 450)
    with_cap = trace.traffic(Packing(window_s=10, cap=1))
    assert (with_cap.transfers, with_cap.replay_bytes) == (4, 550)
    with_cache = trace.traffic(Packing(window_s=10, cache=1))
    assert (with_cache.transfers, with_cache.replay_bytes) == (2, 350)
