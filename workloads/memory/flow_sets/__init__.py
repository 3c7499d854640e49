"""The steady-state rates of sets of flows, from the simulator's solvers without its event loop.

A path is a row of ports, padded with `NONE`. A flow without hops gets the rate 0.
"""

from typing import NamedTuple

import numpy as np

from workloads.memory.state import NONE, Floats, Indices, State, create_state
lazy from workloads.memory.credit.solver import solve_credit_rates
lazy from workloads.memory.flow_sets import kernel


class PathChanges(NamedTuple):
    """New paths for some flows of a set. The arrays have an item for each."""

    scenarios: Indices
    """Ascending. The changes of one scenario apply together, and without those of any other."""
    flows: Indices
    paths: Indices


def compute_max_min_rates(paths: Indices, capacities: Floats) -> Floats:
    """Return the rates of independent sets of flows. `paths` is indexed by set, flow and hop."""
    set_count, flow_count, max_hops = paths.shape
    rates = np.zeros((set_count, flow_count))
    kernel.solve_sets(_create_state(capacities, flow_count, max_hops), paths, rates)
    return rates


def compute_max_min_differences(
    paths: Indices, capacities: Floats, weights: Floats, changes: PathChanges, scenario_count: int
) -> Floats:
    """Return by how much each scenario of `changes` alters the weighted sum of one set's rates."""
    state = _create_state(capacities, len(paths), max(paths.shape[1], changes.paths.shape[1]))
    differences = np.zeros(scenario_count)
    kernel.solve_scenarios(state, paths, weights, *changes, differences)
    return differences


def compute_credit_rates(
    paths: Indices, capacities: Floats, limits: tuple[int, float]
) -> Floats | None:
    """Return the rates of one set of flows under credit-based flow control.

    Return None unless the solve converges within `limits`, those of `solve_credit_rates`.
    """
    hop_counts = (paths != NONE).sum(axis=-1, dtype=np.int32)
    flows = np.flatnonzero(hop_counts)
    rates, routed_rates = np.zeros(len(paths)), np.zeros(len(flows))
    if not solve_credit_rates(paths[flows], hop_counts[flows], capacities, routed_rates, *limits):
        return None
    rates[flows] = routed_rates
    return rates


def _create_state(capacities: Floats, flow_count: int, max_hops: int) -> State:
    state = create_state(len(capacities), 0, flow_count, max_hops)
    state.ports["capacity"] = capacities
    return state
