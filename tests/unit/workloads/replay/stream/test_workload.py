"""The `replay-stream` workload on ideal links."""

import pytest

from tests.support.helpers import simulate_parts
from workloads.replay.stream.workload import ReplayStream


def test_circuits_reduce_network_time_and_cache_reduces_bytes():
    part = simulate_parts("replay-stream", repeats=1)["replay-stream"]
    assert (part.trials["jobs"] == 200).all()
    replay = part.trials.query("platform == 'replay'").set_index(["circuits", "cache"])
    assert replay["network_s"][True, 0] < replay["network_s"][False, 0]
    assert replay["bottleneck_bytes"][True, 5] < replay["bottleneck_bytes"][True, 0]
    assert replay["batch_wait_s"][True, 0] == pytest.approx(0.25, abs=0.03)
    assert len(ReplayStream.findings(part).tables[0].rows) == 8
