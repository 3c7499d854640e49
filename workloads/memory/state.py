"""The simulator's state, as arrays that compiled code works on.

Flows and ports are indices. Hop `h` of flow `f` is `hops[f * max_hops + h]`, and the hops that cross
a port form a doubly linked list. Rates and capacities are payload bytes per second.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

NONE = -1
"""The null index."""

INITIAL_FLOW_COUNT, INITIAL_MAX_HOPS, INITIAL_SAMPLE_INTERVAL_S = 64, 6, 1e-6

type Records = NDArray[Any]
type Floats = NDArray[np.float64]
type Indices = NDArray[np.int32]


def _create_dtype(floats: str, integers: str) -> np.dtype[np.void]:
    fields = [(name, "f8") for name in floats.split()] + [(name, "i4") for name in integers.split()]
    return np.dtype(fields, align=True)


FLOW = _create_dtype(
    # `remaining_bytes` is as of `updated_s`. `new_rate` is the solver's result.
    floats="rate new_rate remaining_bytes updated_s latency_s",
    integers="hop_count bottleneck is_affected",
)
HOP = _create_dtype(floats="", integers="flow port next previous")
PORT = _create_dtype(
    # `sent_bytes` is as of `updated_s`. The other floats after it are the solver's scratch space.
    floats="capacity load sent_bytes updated_s residual share max_affected_rate max_other_rate"
    " min_limited_rate",
    integers="first_hop is_dirty is_touched unsolved_count",
)
HEAP = _create_dtype(floats="key", integers="entry position")
SCALARS = _create_dtype(
    floats="now_s sample_interval_s",
    integers="max_hops dirty_count affected_count sample_count solve_count has_external_solver",
)


class State(NamedTuple):
    scalars: Records
    """One record."""
    flows: Records
    hops: Records
    ports: Records
    event_heap: Records
    """Flows by the time of their next event: the last byte leaves, or it arrives."""
    port_heap: Records
    affected_flows: Indices
    finished_flows: Indices
    dirty_ports: Indices
    """Ports whose flows or capacity have changed since the last solve."""
    touched_ports: Indices
    samples: NDArray[np.float64]
    """Row `n` has each port's `sent_bytes` at `n` sample intervals."""


def create_state(
    port_count: int,
    sample_count: int,
    flow_count: int = INITIAL_FLOW_COUNT,
    max_hops: int = INITIAL_MAX_HOPS,
) -> State:
    """Return an idle state with `port_count` ports, and room for the samples, flows and hops."""
    state = State(
        scalars=np.zeros(1, SCALARS),
        ports=np.zeros(port_count, PORT),
        port_heap=np.zeros(port_count + 1, HEAP),
        dirty_ports=np.zeros(port_count, np.int32),
        touched_ports=np.zeros(port_count, np.int32),
        samples=np.zeros((sample_count, port_count)),
        **_create_flow_arrays(flow_count, max_hops),
    )
    state.scalars["max_hops"] = max_hops
    state.scalars["sample_interval_s"] = INITIAL_SAMPLE_INTERVAL_S
    state.ports["first_hop"] = NONE
    return state


def grow_state(state: State, flow_count: int, max_hops: int) -> State:
    """Return `state` with room for `flow_count` flows of up to `max_hops` ports each."""
    arrays, old_max_hops = _create_flow_arrays(flow_count, max_hops), state.scalars[0]["max_hops"]
    for name, array in arrays.items():
        old_array = getattr(state, name)
        if name == "hops":
            array, old_array = array.reshape(-1, max_hops), old_array.reshape(-1, old_max_hops)
        array[tuple(map(slice, old_array.shape))] = old_array
    for links in (arrays["hops"]["next"], arrays["hops"]["previous"], state.ports["first_hop"]):
        links += np.maximum(links, 0) // old_max_hops * (max_hops - old_max_hops)
    state.scalars["max_hops"] = max_hops
    return state._replace(**arrays)


def _create_flow_arrays(flow_count: int, max_hops: int) -> dict[str, Records]:
    return {
        "flows": np.zeros(flow_count, FLOW),
        "hops": np.zeros(flow_count * max_hops, HOP),
        "event_heap": np.zeros(flow_count + 1, HEAP),
        "affected_flows": np.zeros(flow_count, np.int32),
        "finished_flows": np.zeros(flow_count, np.int32),
    }
