"""Forwarding tables, the paths that they give, and the algorithm that computes them."""

# Lazy, because the model imports `search` from this package.
lazy from topologies.routing.paths import FlowPorts, Routes
lazy from topologies.routing.shortest_paths import routes
lazy from topologies.routing.tables import get_subnet

__all__ = ["FlowPorts", "Routes", "get_subnet", "routes"]
