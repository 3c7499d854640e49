"""The network model: plain data that needs no privileges. Start at `topologies.sources.load`."""
