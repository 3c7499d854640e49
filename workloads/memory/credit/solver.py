"""Solve each connected component with the cheapest method that converges."""

import math

import numpy as np

from workloads.memory.compilation import compile_entry_point, compile_function
from workloads.memory.credit.continuation import (
    NEWTON_STEPS,
    apply_newton,
    create_point,
    extract_rates,
    follow_homotopy,
)
from workloads.memory.credit.pressure import (
    TARGET_RESIDUAL,
    compute_pressures,
    compute_residual,
    iterate_rates,
)
from workloads.memory.credit.queues import QueueNetwork, build_network, group_by_component
from workloads.memory.state import Floats, Indices

MAX_RESIDUAL = 1e-4
"""The residual that still counts as converged where rounding keeps the target out of reach."""
MAX_STEPS = 100_000
"""The default limit on the steps of each method."""
MAX_ELIMINATION_WORK = 2e11
"""The default limit on steps times source_count**3, for the methods that solve a dense linear system."""
DEFAULT_LIMITS = MAX_STEPS, MAX_ELIMINATION_WORK
HOMOTOPY_STEPS = 2000
"""Attempt `n` gets `n` times as many. The limit ends an attempt that has jumped to a closed curve."""
MIN_SMOOTHING = 1e-13


@compile_entry_point
def solve_credit_rates(
    paths: Indices,
    hop_counts: Indices,
    capacities: Floats,
    rates: Floats,
    max_steps: int,
    max_elimination_work: float,
) -> bool:
    """Write each flow's steady-state rate to `rates`, and return whether the solve converged.

    Flow `i` leaves by the ports `paths[i, :hop_counts[i]]`, whose `capacities` must be positive and
    finite. The rates are positive and within the capacities even without convergence. The previous
    content of `rates` is ignored, since a warm start could select another steady state.
    """
    flow_count = len(hop_counts)
    flow_order, starts = group_by_component(paths, hop_counts)
    converged = True
    for label in range(flow_count):
        flows = flow_order[starts[label] : starts[label + 1]]
        if len(flows) == 0:
            continue
        network = build_network(paths, hop_counts, capacities, flows)
        source_rates, residual = _solve_component(network, max_steps, max_elimination_work)
        converged = converged and residual <= MAX_RESIDUAL
        for index, flow in enumerate(flows):
            rates[flow] = source_rates[network.flow_sources[index]]
    return converged


@compile_function
def _solve_component(
    network: QueueNetwork, max_steps: int, max_elimination_work: float
) -> tuple[Floats, float]:
    """Return the rate of each source's flows, within the capacities, and the residual."""
    source_count = network.source_count
    rates = np.zeros(source_count, np.float64)
    for source in network.flow_sources:
        rates[source] += 1
    for source in range(source_count):
        rates[source] = network.capacities[source] / rates[source]
    residual = iterate_rates(network, rates, min(max_steps, 400 + 8 * source_count))

    remaining_steps = min(max_steps, int(max_elimination_work / float(source_count) ** 3))
    required_residual = TARGET_RESIDUAL
    for attempt in range(max_steps):  # first Newton's method alone, then the homotopy before it
        if residual <= required_residual or remaining_steps < NEWTON_STEPS:
            break
        point = create_point(rates)
        if attempt:
            apply_newton(network, point, attempt)
            remaining_steps -= NEWTON_STEPS
            step_limit = min(remaining_steps, attempt * HOMOTOPY_STEPS)
            remaining_steps -= follow_homotopy(network, point, attempt, step_limit)
            residual = _keep_best_rates(network, point, rates, residual)
        point[-1] = math.log(MIN_SMOOTHING)
        apply_newton(network, point, attempt)
        remaining_steps -= NEWTON_STEPS
        residual = _keep_best_rates(network, point, rates, residual)
        required_residual = MAX_RESIDUAL

    pressures = compute_pressures(network, rates)
    max_pressure = 0.0
    for pressure in pressures:
        max_pressure = max(max_pressure, pressure)
    for source in range(source_count):
        rates[source] /= max_pressure
    return rates, max(residual, max_pressure - 1)


@compile_function
def _keep_best_rates(network: QueueNetwork, point: Floats, rates: Floats, residual: float) -> float:
    """Replace `rates` by those of `point` if that lowers `residual`. Return the lower residual."""
    candidate = extract_rates(point)
    candidate_residual = compute_residual(compute_pressures(network, candidate), len(rates))
    if candidate_residual >= residual:
        return residual
    for source, rate in enumerate(candidate):
        rates[source] = rate
    return candidate_residual
