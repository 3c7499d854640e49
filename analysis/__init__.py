"""Analysis of results: storage, confidence intervals, thresholds, comparison and the report."""

lazy from analysis.results import Results
lazy from analysis.storage.store import load

__all__ = ["Results", "load"]
