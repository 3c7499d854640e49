"""Reach other machines over SSH."""
