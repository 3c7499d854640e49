"""Equivalents of the modules in `ryu.app` that os-ken has removed. Their names are Ryu's API."""
