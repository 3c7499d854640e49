"""Compile the simulator ahead of its first use. `./setup` runs this module to fill the cache."""

from collections.abc import Iterable

import numpy as np

from workloads.lab import SharingModel
from workloads.memory.simulator import FlowSimulator
lazy from topologies.sources import load
lazy from workloads.fabric_analysis.analyzer import analyze_fabric


def compile_simulator(models: Iterable[SharingModel]) -> None:
    """Compile the code for the sharing `models`, or load it from the cache."""
    for sharing in models:
        simulator, path = FlowSimulator(np.ones(1), sharing), np.zeros(1, np.int32)
        simulator.remove_flow(simulator.add_flow(path, 1.0, 0.0))
        simulator.add_flow(path, 1.0, 0.0)
        simulator.advance(np.inf)


if __name__ == "__main__":
    compile_simulator(["max-min", "credit"])
    analyze_fabric(load("leaf-spine"), engines=())  # its loops are compiled too
