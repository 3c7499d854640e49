"""The compiled event loop: flows start, change path and finish, and ports count their bytes."""

import numpy as np
from numpy.typing import NDArray

from workloads.memory.compilation import compile_entry_point, compile_function, compile_inline
from workloads.memory.heap import remove_item, set_key
from workloads.memory.max_min import mark_affected, solve_max_min
from workloads.memory.state import NONE, Indices, State

SIMULTANEOUS = 1e-9
"""A flow ends with another if it has no more than this fraction of the interval left to run."""


@compile_entry_point
def start_flow(state: State, index: int, path: Indices, size: float, latency_s: float) -> None:
    """Start flow `index`, of `size` bytes, on `path`. Its last byte arrives after `latency_s`."""
    flow = state.flows[index]
    flow.remaining_bytes, flow.latency_s, flow.rate, flow.bottleneck = size, latency_s, 0, NONE
    flow.hop_count, flow.updated_s = len(path), state.scalars[0].now_s
    first_hop = index * state.scalars[0].max_hops
    for offset in range(len(path)):
        hop, port = state.hops[first_hop + offset], state.ports[path[offset]]
        hop.flow, hop.port, hop.previous, hop.next = index, path[offset], NONE, port.first_hop
        if port.first_hop != NONE:
            state.hops[port.first_hop].previous = first_hop + offset
        port.first_hop = first_hop + offset
        _mark_dirty(state, path[offset])
    mark_affected(state, index)


@compile_entry_point
def stop_flow(state: State, index: int) -> float:
    """Take flow `index` off its path and cancel its event. Return its remaining bytes."""
    flow = state.flows[index]
    _set_rate(state, index, 0.0)
    remove_item(state.event_heap, index)
    first_hop = index * state.scalars[0].max_hops
    for hop in state.hops[first_hop : first_hop + flow.hop_count]:
        if hop.next != NONE:
            state.hops[hop.next].previous = hop.previous
        if hop.previous != NONE:
            state.hops[hop.previous].next = hop.next
        else:
            state.ports[hop.port].first_hop = hop.next
            if hop.next == NONE:  # or rounding errors would add up to bytes on an idle port
                state.ports[hop.port].load = 0
        _mark_dirty(state, hop.port)
    flow.hop_count = 0
    return flow.remaining_bytes  # type: ignore[no-any-return]


@compile_entry_point
def advance(state: State, until_s: float) -> tuple[float, int]:
    """Run until flows finish or until `until_s`. Return the time and the `finished_flows` count.

    With an external solver, also return as soon as the rates need a solve.
    """
    scalars, heap = state.scalars[0], state.event_heap
    finished_count = 0
    while not finished_count:
        if scalars.dirty_count:
            if scalars.has_external_solver:
                break
            solve_max_min(state)
        _apply_rates(state)
        began_s = scalars.now_s
        if not heap[0].entry or heap[1].key > until_s:
            if until_s < np.inf:
                _set_time(state, until_s)
            break
        _set_time(state, heap[1].key)
        horizon_s = scalars.now_s + SIMULTANEOUS * (scalars.now_s - began_s)
        while heap[0].entry and heap[1].key <= horizon_s:
            index = heap[1].entry
            if state.flows[index].hop_count:
                stop_flow(state, index)
                state.flows[index].remaining_bytes = 0
                set_key(heap, index, scalars.now_s + state.flows[index].latency_s)
            else:
                remove_item(heap, index)
                state.finished_flows[finished_count] = index
                finished_count += 1
    return scalars.now_s, finished_count


@compile_entry_point
def set_rates(state: State, flow_indices: Indices, rates: NDArray[np.float64]) -> None:
    """Give the flows `flow_indices` the `rates` that an external solver has computed."""
    for position in range(len(flow_indices)):
        mark_affected(state, flow_indices[position])
        state.flows[flow_indices[position]].new_rate = rates[position]
    _apply_rates(state)


@compile_function
def _apply_rates(state: State) -> None:
    """Continue each affected flow at its `new_rate`."""
    scalars, flows = state.scalars[0], state.flows
    if scalars.dirty_count:
        scalars.solve_count += 1
    for index in state.affected_flows[: scalars.affected_count]:
        flow = flows[index]
        flow.is_affected = False
        if flow.hop_count and flow.new_rate != flow.rate:
            _set_rate(state, index, flow.new_rate)
            set_key(state.event_heap, index, scalars.now_s + flow.remaining_bytes / flow.rate)
    for port in state.dirty_ports[: scalars.dirty_count]:
        state.ports[port].is_dirty = False
    scalars.affected_count = scalars.dirty_count = 0


@compile_inline
def _mark_dirty(state: State, port: int) -> None:
    if not state.ports[port].is_dirty:
        scalars = state.scalars[0]
        state.ports[port].is_dirty = True
        state.dirty_ports[scalars.dirty_count] = port
        scalars.dirty_count += 1


@compile_inline
def _set_rate(state: State, index: int, rate: float) -> None:
    """Account for the bytes that flow `index` has sent so far, and continue at `rate`."""
    scalars, flow = state.scalars[0], state.flows[index]
    now_s, first_hop = scalars.now_s, index * scalars.max_hops
    flow.remaining_bytes = max(0.0, flow.remaining_bytes - flow.rate * (now_s - flow.updated_s))
    for hop in range(first_hop, first_hop + flow.hop_count):
        port = state.ports[state.hops[hop].port]
        port.sent_bytes += port.load * (now_s - port.updated_s)
        port.load += rate - flow.rate
        port.updated_s = now_s
    flow.rate, flow.updated_s = rate, now_s


@compile_function
def _set_time(state: State, time_s: float) -> None:
    """Advance to `time_s`, and sample the ports on the way. A full table halves the sample rate."""
    scalars, ports, samples = state.scalars[0], state.ports, state.samples
    while scalars.sample_count * scalars.sample_interval_s < time_s:
        if scalars.sample_count == len(samples):
            scalars.sample_count //= 2
            scalars.sample_interval_s *= 2
            for row in range(scalars.sample_count):
                for port in range(len(ports)):
                    samples[row, port] = samples[2 * row, port]
        sample_s = scalars.sample_count * scalars.sample_interval_s
        for port in range(len(ports)):
            elapsed_s = max(sample_s - ports[port].updated_s, 0.0)
            samples[scalars.sample_count, port] = (
                ports[port].sent_bytes + ports[port].load * elapsed_s
            )
        scalars.sample_count += 1
    scalars.now_s = time_s
