"""The examples of Debian's `mininet` package, unmodified and from where it installs them."""

import re
from pathlib import Path

import pytest

from tests.support.mininet_scripts import RUN_SCRIPT, get_user_prefix, run_isolated

EXAMPLES_DIRECTORY = Path("/usr/share/doc/mininet/examples")


def match_full_reachability(host_count):
    pair_count = host_count * (host_count - 1)
    return rf" 0% dropped \({pair_count}/{pair_count} received\)"


EXPECTED_PATTERNS = {
    "emptynet": [match_full_reachability(2)],
    "multitest": [match_full_reachability(4), *(rf"inet 10\.0\.0\.{n} " for n in range(1, 5))],
    "multiping": [
        *(
            rf"h{n}: 10\.0\.0\.{n} -> 10\.0\.0\.{(n - 1) // 4 * 4 + 2} .* 1 received"
            for n in range(1, 21)
        ),
        r"-> 10\.0\.0\.200 .* 0 received",
    ],
    "multipoll": [rf"h{n}: 64 bytes from 10\.0\.0\.1:" for n in (1, 2, 3)],
    "popen": [rf"<h{n}>: 5 packets transmitted, 5 received" for n in range(1, 6)],
    "popenpoll": [rf"<h{n}>: (\d+) packets transmitted, \1 received" for n in (1, 2, 3)],
    "numberedports": [
        r"s1-eth9 is actually on port 9 \.\.\. Validated",
        match_full_reachability(5),
    ],
    "multilink": ["h1 h1-eth0:s1-eth1 h1-eth1:s1-eth3", match_full_reachability(2)],
    "linuxrouter": [
        r"172\.16\.0\.0 +0\.0\.0\.0 +255\.240\.0\.0 .* r0-eth2",
        match_full_reachability(4),
    ],
    "controllers2": [match_full_reachability(4)],
    "scratchnet": ["1 packets transmitted, 1 received"],
    "controllers": [match_full_reachability(4)],
    "mobility": [f"(?s)(?:{match_full_reachability(3)}.*){{4}}"],
}
DEFAULT_CASES = {("linuxrouter", "root"), ("controllers2", "unprivileged")}


@pytest.mark.parametrize(
    ("example", "user"),
    [
        pytest.param(
            example, user, marks=[] if (example, user) in DEFAULT_CASES else [pytest.mark.slow]
        )
        for example in EXPECTED_PATTERNS
        for user in ("root", "unprivileged")
    ],
)
def test_example_prints_expected_output(example, user):
    path = EXAMPLES_DIRECTORY / f"{example}.py"
    output = run_isolated(*get_user_prefix(user), *RUN_SCRIPT, path, stdin="pingall\nnet\n")
    for pattern in EXPECTED_PATTERNS[example]:
        assert re.search(pattern, output), f"{pattern} is not in:\n{output}"
    assert "Traceback" not in output
