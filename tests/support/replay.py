"""Inputs that several tests of the Replay workloads share."""

import numpy as np

from tests.support.helpers import simulate_parts

# The class, the curve's shoulder, the sum of h, D(10), and Replay's expected TTC in bursts at C = 100.
REFERENCE_CASES = [
    ("A", [2] * 80, 5175, 4.7536, 5226.75),
    ("B", [5] * 60, 5335, 4.9981, 5388.35),
    ("C", [25] * 40, 6055, 5.8896, 6115.55),
    ("D", [100] * 30, 8065, 7.2689, 8145.65),
    ("E", [], 5095, 4.6239, 5145.95),
]


def build_curve(shoulder):
    """Return 100 request counts: five of 1,000, then `shoulder`, and 1 for the rest."""
    return np.array([1000] * 5 + shoulder + [1] * (95 - len(shoulder)))


def write_trace(directory):
    """Write a SWIM trace of four jobs on two input paths to `directory`, and return its path."""
    jobs = [(0, 100, "/a"), (1, 300, "/a"), (2, 50, "/b"), (10, 100, "/a")]
    lines = [f"job\t{submit_s}\t0\t{size}\t125\t0\t{name}\n" for submit_s, size, name in jobs]
    path = directory / "jobs.tsv"
    path.write_text("".join(lines))
    return path


def simulate_race(**settings):
    """Run a small `replay` experiment with `settings` on ideal links, and return its part."""
    defaults = {"parts": "replay", "repeats": 1, "hotspots": "B", "r": [0.5, 1]}
    return simulate_parts("replay", **defaults | settings)["replay"]
