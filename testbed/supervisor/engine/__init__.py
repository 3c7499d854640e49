"""The transfer engine: one process drives both ends of many TCP transfers.

Sizes are emulated bytes, and times are wall-clock seconds.
"""
