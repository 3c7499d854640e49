import pytest

from testbed.backends.emulation.scale import choose_interactive_scale, choose_trial_scale
from testbed.control.scale import Scale
from topologies.errors import InputError
from topologies.sources import load
from workloads.workload import Demand


def test_scale_preserves_real_durations():
    scale = choose_trial_scale(Demand(500e9, 56e9, 256e6), load())
    wall_s = 8 * scale.to_emulated_bytes(256e6) / scale.to_emulated_bps(56e9)
    assert wall_s / scale.time_dilation == pytest.approx(8 * 256e6 / 56e9, rel=1e-5)


def test_interactive_scale_applies_only_to_fast_fabrics():
    assert [
        choose_interactive_scale(load(f"fat-tree,rate={rate}")).rate for rate in ("5Gbit", "56Gbit")
    ] == [
        1,
        28,
    ]
    with pytest.raises(InputError, match="can be shaped from"):
        Scale(1e9).check(load())


@pytest.mark.parametrize(
    ("reports_only_totals", "expected_bytes"), [(False, 320_000), (True, 200_000)]
)
def test_userspace_switch_sends_smaller_transfers_if_only_totals_count(
    monkeypatch, reports_only_totals, expected_bytes
):
    monkeypatch.setattr("testbed.backends.emulation.scale.has_kernel_datapath", lambda: False)
    demand = Demand(50e9, 50e9, 16e6, reports_only_totals=reports_only_totals)
    scale = choose_trial_scale(demand, load(), switch="ovs")
    assert scale.to_emulated_bytes(16e6) == expected_bytes
    assert scale.step_s == pytest.approx(8 * expected_bytes / 25e6 / 40)
