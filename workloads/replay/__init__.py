"""Bigdata Replay against Hadoop under hotspots (Zhanikeev, 2017). See docs/replay.md."""
