"""The equations of the steady state, and their fixed-point iteration."""

from typing import NamedTuple

import numpy as np

from workloads.memory.compilation import compile_function
from workloads.memory.credit.queues import QueueNetwork
from workloads.memory.state import Floats

TARGET_RESIDUAL = 1e-11
"""A method stops when every source's pressure is this close to 1."""


class Loads(NamedTuple):
    queues: Floats
    ports: Floats
    highest: Floats
    """For each port, the highest load among the queues that it serves."""


@compile_function
def compute_loads(network: QueueNetwork, rates: Floats) -> Loads:
    queues = np.zeros(len(network.queue_outputs), np.float64)
    ports = np.zeros(len(network.capacities), np.float64)
    highest = np.zeros(len(network.capacities), np.float64)
    for hop, queue in enumerate(network.hop_queues):
        queues[queue] += rates[network.hop_sources[hop]]
    for queue, port in enumerate(network.queue_outputs):
        ports[port] += queues[queue]
        highest[port] = max(highest[port], queues[queue])
    return Loads(queues, ports, highest)


@compile_function
def compute_pressures(network: QueueNetwork, rates: Floats) -> Floats:
    loads = compute_loads(network, rates)
    pressures = loads.ports
    for port, capacity in enumerate(network.capacities):
        pressures[port] /= capacity
    for _ in range(network.sweep_count):
        changed = False
        for queue in network.queue_order:
            port, output = network.queue_inputs[queue], network.queue_outputs[queue]
            pressure = pressures[output] * (loads.queues[queue] / loads.highest[output])
            changed |= pressure > pressures[port]
            pressures[port] = max(pressures[port], pressure)
        if not changed:
            break
    return pressures


@compile_function
def compute_residual(pressures: Floats, source_count: int) -> float:
    residual = 0.0
    for source in range(source_count):
        residual = max(residual, abs(pressures[source] - 1))
    return residual


@compile_function
def iterate_rates(network: QueueNetwork, rates: Floats, step_count: int) -> float:
    """Divide `rates` by their pressures, with damping in the second half. Return the residual."""
    step = 0
    while True:
        pressures = compute_pressures(network, rates)
        residual = compute_residual(pressures, len(rates))
        if residual <= TARGET_RESIDUAL or step >= step_count:
            return residual
        damping = 0.0 if 2 * step < step_count else 0.5
        for source in range(len(rates)):
            rates[source] *= damping + (1 - damping) / pressures[source]
        step += 1
