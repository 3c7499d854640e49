"""Incremental max-min fair sharing.

Rates are max-min fair when each flow has a bottleneck: a saturated port on which no flow is faster.
After a change, only the affected flows are solved again, around the others' rates. Each other flow
that has lost its bottleneck by that joins the affected ones, until none has.
"""

import math

from workloads.memory.compilation import compile_function, compile_inline
from workloads.memory.heap import remove_item, set_key
from workloads.memory.state import NONE, State

TOLERANCE = 1e-10
"""Rates that differ by less than this fraction are equal."""


@compile_function
def solve_max_min(state: State) -> None:
    """Extend `affected_flows` to all flows whose rate changes, and set their `new_rate`."""
    scalars, ports = state.scalars[0], state.ports
    for port in state.dirty_ports[: scalars.dirty_count]:
        _add_flows(state, port, math.inf, True)
    solved_count = touched_count = 0
    while solved_count < scalars.affected_count:
        touched_count = _touch_ports(state, solved_count, touched_count)
        solved_count = scalars.affected_count
        for port in state.touched_ports[:touched_count]:
            _measure_port(state, port)
        _fill_ports(state)
        for port in state.touched_ports[:touched_count]:
            _add_displaced_flows(state, port)
    for port in state.touched_ports[:touched_count]:
        ports[port].is_touched = False


@compile_inline
def mark_affected(state: State, flow: int) -> None:
    """Have the next solve recompute the rate of `flow`."""
    if not state.flows[flow].is_affected:
        scalars = state.scalars[0]
        state.flows[flow].is_affected = True
        state.affected_flows[scalars.affected_count] = flow
        scalars.affected_count += 1


@compile_inline
def _add_flows(state: State, port: int, max_rate: float, with_limited: bool) -> None:
    """Mark the flows on `port` that exceed `max_rate` and, if `with_limited`, those it limits."""
    hop = state.ports[port].first_hop
    while hop != NONE:
        index = state.hops[hop].flow
        flow = state.flows[index]
        if flow.rate > max_rate or (with_limited and flow.bottleneck == port):
            mark_affected(state, index)
        hop = state.hops[hop].next


@compile_function
def _touch_ports(state: State, first_index: int, touched_count: int) -> int:
    """List the ports of the affected flows from `first_index` on. Return the list's new length."""
    scalars, hops, ports = state.scalars[0], state.hops, state.ports
    for flow in state.affected_flows[first_index : scalars.affected_count]:
        first_hop = flow * scalars.max_hops
        for hop in range(first_hop, first_hop + state.flows[flow].hop_count):
            port = hops[hop].port
            if not ports[port].is_touched:
                ports[port].is_touched = True
                state.touched_ports[touched_count] = port
                touched_count += 1
    return touched_count


@compile_inline
def _measure_port(state: State, index: int) -> None:
    """Find what the unaffected flows leave of port `index`, and queue it by its equal share."""
    port = state.ports[index]
    residual, unsolved_count, max_other_rate, min_limited_rate = port.capacity, 0, 0.0, math.inf
    hop = port.first_hop
    while hop != NONE:
        flow = state.flows[state.hops[hop].flow]
        if flow.is_affected:
            flow.new_rate = NONE
            unsolved_count += 1
        else:
            residual -= flow.rate
            max_other_rate = max(max_other_rate, flow.rate)
            if flow.bottleneck == index:
                min_limited_rate = min(min_limited_rate, flow.rate)
        hop = state.hops[hop].next
    port.residual, port.unsolved_count = max(residual, 0.0), unsolved_count
    port.max_other_rate, port.min_limited_rate = max_other_rate, min_limited_rate
    port.share, port.max_affected_rate = math.inf, 0.0
    set_key(state.port_heap, index, port.residual / unsolved_count)


@compile_function
def _fill_ports(state: State) -> None:
    """Progressive filling. A port's share only rises, so a stale key is corrected at the top."""
    flows, hops, ports, heap = state.flows, state.hops, state.ports, state.port_heap
    max_hops = state.scalars[0].max_hops
    while heap[0].entry:
        index = heap[1].entry
        port = ports[index]
        if not port.unsolved_count:
            remove_item(heap, index)
            continue
        share = max(port.residual, 0.0) / port.unsolved_count
        if share > heap[1].key:
            set_key(heap, index, share)
            continue
        port.share = share
        hop = port.first_hop
        while hop != NONE:
            flow = flows[hops[hop].flow]
            if flow.is_affected and flow.new_rate == NONE:
                flow.new_rate, flow.bottleneck = share, index
                first_hop = hops[hop].flow * max_hops
                for other_hop in range(first_hop, first_hop + flow.hop_count):
                    other = ports[hops[other_hop].port]
                    other.residual -= share
                    other.unsolved_count -= 1
                    other.max_affected_rate = share
            hop = hops[hop].next


@compile_inline
def _add_displaced_flows(state: State, index: int) -> None:
    """Mark the unaffected flows on port `index` that break the max-min condition."""
    port = state.ports[index]
    max_rate = port.share * (1 + TOLERANCE)
    has_lost_bottleneck = port.min_limited_rate < math.inf and (
        port.residual > port.capacity * TOLERANCE
        or port.max_affected_rate > port.min_limited_rate * (1 + TOLERANCE)
    )
    if has_lost_bottleneck or port.max_other_rate > max_rate:
        _add_flows(state, index, max_rate, has_lost_bottleneck)
