"""Newton's method and homotopy continuation on the smoothed equations."""

import math

import numpy as np

from workloads.memory.compilation import compile_function
from workloads.memory.credit.pressure import (
    TARGET_RESIDUAL,
    compute_loads,
)
from workloads.memory.credit.queues import QueueNetwork
from workloads.memory.state import Floats

NEWTON_STEPS = 40
MAX_NEWTON_STEP_SIZE = 0.3
FINAL_HOMOTOPY_SMOOTHING = 1e-6
MAX_SMOOTHED_SWEEPS = 4
"""On a cyclic buffer dependency, the smoothed model omits chains that need more sweeps."""


@compile_function
def create_point(rates: Floats) -> Floats:
    """Return the point of `rates` at smoothing 1."""
    point = np.zeros(len(rates) + 1, np.float64)
    for source, rate in enumerate(rates):
        point[source] = math.log(rate)
    return point


@compile_function
def extract_rates(point: Floats) -> Floats:
    rates = np.zeros(len(point) - 1, np.float64)
    for source in range(len(rates)):
        rates[source] = math.exp(point[source])
    return rates


@compile_function
def _add_scaled(target: Floats, factor: float, vector: Floats) -> None:
    for index in range(len(vector)):
        target[index] += factor * vector[index]


@compile_function
def _compute_norm(vector: Floats) -> float:
    total = 0.0
    for value in vector:
        total += value * value
    return math.sqrt(total)


@compile_function
def _add_logarithms(first: float, second: float) -> float:
    """Return log(exp(first) + exp(second))."""
    return max(first, second) + math.log1p(math.exp(-abs(first - second)))


@compile_function
def _linearize(network: QueueNetwork, point: Floats, seed: int) -> Floats:
    """Return the augmented matrix of a Newton step on the smoothed model at `point`.

    A source's row has the gradient of its log pressure, then the negated log pressure, then 0. The
    last row is zero, for the caller's constraint. A nonzero `seed` adds offsets that vanish with the
    smoothing: they break symmetries, at which the homotopy's curve would branch.
    """
    source_count, port_count = network.source_count, len(network.capacities)
    inputs, outputs = network.queue_inputs, network.queue_outputs
    rates, smoothing = extract_rates(point), math.exp(point[-1])
    loads = compute_loads(network, rates)

    # With p = 1 / smoothing, a queue's share is load**p, normalized over the queues of its output.
    log_shares = np.zeros(len(inputs), np.float64)
    totals = np.zeros(port_count, np.float64)
    for queue, port in enumerate(outputs):
        log_shares[queue] = math.log(loads.queues[queue] / loads.highest[port]) / smoothing
        totals[port] += math.exp(log_shares[queue])
    for queue, port in enumerate(outputs):
        log_shares[queue] -= math.log(totals[port])

    # pressure**p = utilization**p + the sum over the port's queues of share * output's pressure**p.
    local_levels = np.zeros(port_count, np.float64)
    levels = np.zeros(port_count, np.float64)
    for port, capacity in enumerate(network.capacities):
        local_levels[port] = -np.inf
        if port >= source_count:
            local_levels[port] = math.log(loads.ports[port] / capacity) / smoothing
        levels[port] = local_levels[port]
    sweep_count = min(network.sweep_count, MAX_SMOOTHED_SWEEPS)
    for _ in range(sweep_count):
        port = -1
        for queue in network.queue_order:
            if port != inputs[queue]:
                port = inputs[queue]
                levels[port] = local_levels[port]
            levels[port] = _add_logarithms(levels[port], levels[outputs[queue]] + log_shares[queue])

    # A port's row is the gradient of log(pressure / p-norm of its queue loads). `local_terms` is the
    # part that does not come through the rows of downstream ports. The last column holds entropies.
    local_terms = np.zeros((port_count, source_count + 1), np.float64)
    local_weights = np.zeros(port_count, np.float64)
    weights, shares = np.zeros(len(inputs), np.float64), np.zeros(len(inputs), np.float64)
    for port in range(source_count, port_count):
        log_weight = local_levels[port] - levels[port]
        local_weights[port] = math.exp(log_weight)
        local_terms[port, -1] -= smoothing * local_weights[port] * log_weight
    for queue, port in enumerate(outputs):
        log_weight = levels[port] + log_shares[queue] - levels[inputs[queue]]
        weights[queue], shares[queue] = math.exp(min(log_weight, 0.0)), math.exp(log_shares[queue])
        local_terms[inputs[queue], -1] -= smoothing * weights[queue] * log_weight
        local_terms[port, -1] += smoothing * shares[queue] * log_shares[queue]
    for hop, queue in enumerate(network.hop_queues):
        source, port = network.hop_sources[hop], outputs[queue]
        fraction = rates[source] / loads.queues[queue]
        local_terms[inputs[queue], source] += weights[queue] * fraction
        local_terms[port, source] -= shares[queue] * fraction
        local_terms[port, source] += local_weights[port] * rates[source] / loads.ports[port]
    gradients = local_terms.copy()
    for _ in range(sweep_count):
        port = -1
        for queue in network.queue_order:
            if port != inputs[queue]:
                port = inputs[queue]
                for column in range(source_count + 1):
                    gradients[port, column] = local_terms[port, column]
            if weights[queue] > 1e-14:
                _add_scaled(gradients[port], weights[queue], gradients[outputs[queue]])

    system = np.zeros((source_count + 1, source_count + 3), np.float64)
    for source in range(source_count):
        offset = smoothing * math.sin(seed * (source + 1.0) ** 2) / 4
        _add_scaled(system[source], 1.0, gradients[source])
        system[source, source_count] += offset
        system[source, source_count + 1] = -smoothing * levels[source] - offset
    return system


@compile_function
def _solve_linear(system: Floats) -> tuple[Floats, int]:
    """Solve an augmented matrix with two right-hand sides by Gaussian elimination, in place.

    Return both solutions and the determinant's sign, which is 0 if the matrix is singular.
    `np.linalg.solve` gives no sign, and does not skip the zeros of these sparse matrices.
    """
    size = len(system)
    solutions = np.zeros((2, size), np.float64)
    sign = 1
    for column in range(size):
        pivot = column
        for row in range(column + 1, size):
            if abs(system[row, column]) > abs(system[pivot, column]):
                pivot = row
        if not abs(system[pivot, column]) > 0:
            return solutions, 0
        if (pivot != column) != (system[pivot, column] < 0):
            sign = -sign
        for index in range(column, size + 2):
            system[pivot, index], system[column, index] = (
                system[column, index],
                system[pivot, index],
            )
        for row in range(column + 1, size):
            factor = system[row, column] / system[column, column]
            if abs(factor) > 1e-16:
                _add_scaled(system[row, column:], -factor, system[column, column:])
    for side in range(2):
        for row in range(size - 1, -1, -1):
            value = system[row, size + side]
            for column in range(row + 1, size):
                value -= system[row, column] * solutions[side, column]
            solutions[side, row] = value / system[row, row]
    return solutions, sign


@compile_function
def apply_newton(network: QueueNetwork, point: Floats, seed: int) -> None:
    """Move `point` towards a solution at its own smoothing, by regularized Newton steps."""
    size = len(point)
    for _ in range(NEWTON_STEPS):
        system = _linearize(network, point, seed)
        residual = 0.0
        for source in range(size - 1):
            residual = max(residual, abs(system[source, size]))
        if residual < TARGET_RESIDUAL / 10:
            return
        for index in range(size):
            system[index, index] += residual + 1e-9
        step = _solve_linear(system)[0][0]
        step_size = MAX_NEWTON_STEP_SIZE
        for value in step:
            step_size = max(step_size, abs(value))
        _add_scaled(point, MAX_NEWTON_STEP_SIZE / step_size, step)


@compile_function
def follow_homotopy(network: QueueNetwork, point: Floats, seed: int, max_steps: int) -> int:
    """Move `point` along the curve of smoothed solutions, by pseudo-arclength continuation.

    The curve turns back where steady states appear or vanish. The sign of the determinant is
    constant along it, so a change shows that a step has left it. Return the number of steps.
    """
    apply_newton(network, point, seed)
    size = len(point)
    tangent = np.zeros(size, np.float64)
    tangent[-1] = -1
    arc_length, orientation, step_count = 0.25, 0, 0
    while (
        step_count < max_steps
        and arc_length > 1e-7
        and math.log(FINAL_HOMOTOPY_SMOOTHING) < point[-1] < 2
    ):
        candidate = point.copy()
        _add_scaled(candidate, arc_length, tangent)
        max_correction = arc_length / 2 if orientation else 1.0  # the first tangent is a guess
        accepted = False
        for _ in range(6):
            step_count += 1
            system = _linearize(network, candidate, seed)
            _add_scaled(system[size - 1], 1.0, tangent)
            system[-1, -1] = 1  # the second solution is the next tangent
            solutions, sign = _solve_linear(system)
            correction = _compute_norm(solutions[0])
            if sign == 0 or not correction <= max_correction:
                break
            _add_scaled(candidate, 1.0, solutions[0])
            max_correction = 0.7 * correction
            if correction < 1e-3 * arc_length:
                accepted = sign != -orientation
                break
        if accepted:
            norm = _compute_norm(solutions[1])
            for index in range(size):
                point[index], tangent[index] = candidate[index], solutions[1, index] / norm
            arc_length, orientation = min(1.5 * arc_length, 2.0), sign
        else:
            arc_length /= 2
    return step_count
