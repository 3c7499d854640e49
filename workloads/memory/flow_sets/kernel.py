"""The compiled loops over sets of flows. Each takes an idle `State`."""

from workloads.memory.compilation import compile_entry_point, compile_function, compile_inline
from workloads.memory.kernel import start_flow, stop_flow
from workloads.memory.max_min import solve_max_min
from workloads.memory.state import NONE, Floats, Indices, State


@compile_entry_point
def solve_sets(state: State, paths: Indices, rates: Floats) -> None:
    """Write the max-min rates of the flows on `paths` to `rates`, by set and flow."""
    for row in range(len(paths)):
        _solve_set(state, paths[row])
        for index in range(paths.shape[1]):
            flow = state.flows[index]
            rates[row, index], flow.rate = flow.rate, 0
            for port in paths[row, index, : flow.hop_count]:
                state.ports[port].first_hop = NONE
            flow.hop_count = 0


@compile_entry_point
def solve_scenarios(
    state: State,
    paths: Indices,
    weights: Floats,
    scenarios: Indices,
    changed_flows: Indices,
    changed_paths: Indices,
    differences: Floats,
) -> None:
    """Add each scenario's change of the weighted rates to `differences`, by incremental solves."""
    _solve_set(state, paths)
    scalars, flows, original_flows = state.scalars[0], state.flows, state.flows.copy()
    end = 0
    while end < len(scenarios):
        start, scenario = end, scenarios[end]
        while end < len(scenarios) and scenarios[end] == scenario:
            index = changed_flows[end]
            differences[scenario] -= weights[index] * flows[index].rate
            stop_flow(state, index)
            _add_flow(state, index, changed_paths[end])
            end += 1
        solve_max_min(state)
        for index in state.affected_flows[: scalars.affected_count]:
            differences[scenario] += weights[index] * (flows[index].new_rate - flows[index].rate)
        for index in changed_flows[start:end]:
            stop_flow(state, index)
            _add_flow(state, index, paths[index])
        for index in state.affected_flows[: scalars.affected_count]:
            flows[index].rate = original_flows[index].rate
            flows[index].bottleneck = original_flows[index].bottleneck
        _mark_solved(state)


@compile_function
def _solve_set(state: State, paths: Indices) -> None:
    for index in range(len(paths)):
        _add_flow(state, index, paths[index])
    solve_max_min(state)
    for index in state.affected_flows[: state.scalars[0].affected_count]:
        state.flows[index].rate = state.flows[index].new_rate
    _mark_solved(state)


@compile_inline
def _add_flow(state: State, index: int, path: Indices) -> None:
    hop_count = 0
    while hop_count < len(path) and path[hop_count] != NONE:
        hop_count += 1
    if hop_count:
        start_flow(state, index, path[:hop_count], 0.0, 0.0)


@compile_function
def _mark_solved(state: State) -> None:
    scalars = state.scalars[0]
    for index in state.affected_flows[: scalars.affected_count]:
        state.flows[index].is_affected = False
    for port in state.dirty_ports[: scalars.dirty_count]:
        state.ports[port].is_dirty = False
    scalars.affected_count = scalars.dirty_count = 0
