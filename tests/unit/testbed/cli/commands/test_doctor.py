"""The search for the highest link rate. The integration tests run it with real probes."""

import pytest

from testbed.cli.commands.doctor import find_max_link_rate


@pytest.mark.parametrize(
    ("outcomes", "expected_probes_mbps", "expected_bps"),
    [
        ([False, False], [125, 125], None),
        ([True, True, False, False], [125, 250, 500, 500], 250e6),
        ([False, True, False, True, False, False], [125, 125, 250, 250, 500, 500], 250e6),
        ([True] * 9, [125, 250, 500, 1000, 2000, 4000, 8000, 16000, 32000], 32e9),
    ],
    ids=["overloaded", "limited", "transient-failures", "unlimited"],
)
def test_rate_doubles_until_two_consecutive_failures(outcomes, expected_probes_mbps, expected_bps):
    probes_mbps, remaining_outcomes = [], iter(outcomes)

    def is_valid_at(link_bps):
        probes_mbps.append(link_bps / 1e6)
        return next(remaining_outcomes)

    assert find_max_link_rate(is_valid_at) == expected_bps
    assert probes_mbps == expected_probes_mbps
