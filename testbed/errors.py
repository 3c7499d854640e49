"""Failures of the machine or of a running testbed."""


class TestbedError(RuntimeError):
    """An operation on the testbed failed. The message names the cause."""

    __test__ = False  # pytest collects classes whose names begin with Test


class UnsupportedCallError(TestbedError, NotImplementedError):
    """A Mininet method that the testbed does not implement was called. Nothing has changed."""
