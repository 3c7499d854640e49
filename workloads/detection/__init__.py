"""Workloads on topology detection, and the refresh policy that they share."""
