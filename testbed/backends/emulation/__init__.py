"""The emulation back end: real TCP transfers through a scaled testbed."""
