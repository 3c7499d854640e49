"""Emulate a topology on one Linux machine, and run experiments on it."""

# Lazy, so that the command line starts without Mininet or pandas.
lazy from testbed.mininet_api.network import attach, up
lazy from testbed.mininet_api.standalone import Mininet
lazy from testbed.runner.analyzing import analyze
lazy from testbed.runner.execution import run

__all__ = ["Mininet", "analyze", "attach", "run", "up"]
