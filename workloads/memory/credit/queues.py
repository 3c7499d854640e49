"""The ports and queues of the connected components of a set of flows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workloads.memory.compilation import compile_function
from workloads.memory.state import Floats, Indices


class QueueNetwork(NamedTuple):
    """The ports and queues of one component, with consecutive indices.

    The first `source_count` ports are virtual: each feeds one source's flows to its first port.
    """

    source_count: int
    capacities: Floats
    flow_sources: Indices
    hop_sources: Indices
    hop_queues: Indices
    queue_inputs: Indices
    queue_outputs: Indices
    queue_order: Indices
    """Downstream queues first, and the queues of one input consecutively."""
    sweep_count: int
    """The passes over `queue_order` that cover every chain: 1 unless the dependencies are cyclic."""


@compile_function
def _create_table(max_key_count: int) -> NDArray[np.int64]:
    """Create a hash table for `_intern_key`. Each row holds a key and its index plus 1."""
    slot_count = 4
    while slot_count < 2 * max_key_count:
        slot_count *= 2
    return np.zeros((slot_count, 2), np.int64)


@compile_function
def _intern_key(table: NDArray[np.int64], key: int, new_index: int) -> int:
    """Return the index stored for `key`. If there is none, store and return `new_index`."""
    mask = len(table) - 1
    slot = (key * 0x2545F4914F6CDD1D >> 32) & mask
    while table[slot, 1] and table[slot, 0] != key:
        slot = (slot + 1) & mask
    if not table[slot, 1]:
        table[slot, 0] = key
        table[slot, 1] = new_index + 1
    return int(table[slot, 1] - 1)


@compile_function
def _sort_by_label(labels: Indices, label_count: int) -> tuple[Indices, Indices]:
    """Counting sort: `order[starts[i] : starts[i + 1]]` are the indices with label `i`."""
    starts = np.zeros(label_count + 2, np.int32)
    for label in labels:
        starts[label + 2] += 1
    for index in range(1, len(starts)):
        starts[index] += starts[index - 1]
    order = np.zeros(len(labels), np.int32)
    for index, label in enumerate(labels):
        order[starts[label + 1]] = index
        starts[label + 1] += 1
    return order, starts


@compile_function
def _find_root(parents: Indices, flow: int) -> int:
    while parents[flow] != flow:
        parents[flow] = parents[parents[flow]]
        flow = parents[flow]
    return flow


@compile_function
def group_by_component(paths: Indices, hop_counts: Indices) -> tuple[Indices, Indices]:
    """Group the flows that are connected through shared ports, as `_sort_by_label` does."""
    flow_count = len(hop_counts)
    first_flows = _create_table(flow_count * paths.shape[1])
    parents = np.zeros(flow_count, np.int32)
    for flow in range(flow_count):
        parents[flow] = flow
        for hop in range(hop_counts[flow]):
            first_flow = _intern_key(first_flows, paths[flow, hop], flow)
            parents[_find_root(parents, flow)] = _find_root(parents, first_flow)
    for flow in range(flow_count):
        parents[flow] = _find_root(parents, flow)
    return _sort_by_label(parents, flow_count)


@compile_function
def build_network(
    paths: Indices, hop_counts: Indices, capacities: Floats, flows: Indices
) -> QueueNetwork:
    hop_count = 0
    for flow in flows:
        hop_count += hop_counts[flow]
    local_capacities = np.zeros(len(flows) + hop_count, np.float64)

    source_table = _create_table(len(flows))
    flow_sources = np.zeros(len(flows), np.int32)
    source_count = 0
    for index, flow in enumerate(flows):
        source = _intern_key(source_table, paths[flow, 0], source_count)
        source_count = max(source_count, source + 1)
        flow_sources[index] = source
        local_capacities[source] = capacities[paths[flow, 0]]

    port_table, queue_table = _create_table(hop_count), _create_table(hop_count)
    hop_sources, hop_queues = np.zeros(hop_count, np.int32), np.zeros(hop_count, np.int32)
    inputs, outputs = np.zeros(hop_count, np.int32), np.zeros(hop_count, np.int32)
    port_count, queue_count, hop_index = source_count, 0, 0
    for index, flow in enumerate(flows):
        input_port = flow_sources[index]
        for hop in range(hop_counts[flow]):
            port = _intern_key(port_table, paths[flow, hop], port_count)
            port_count = max(port_count, port + 1)
            local_capacities[port] = capacities[paths[flow, hop]]
            key = input_port * len(local_capacities) + port
            queue = _intern_key(queue_table, key, queue_count)
            queue_count = max(queue_count, queue + 1)
            inputs[queue], outputs[queue] = input_port, port
            hop_sources[hop_index], hop_queues[hop_index] = flow_sources[index], queue
            hop_index += 1
            input_port = port

    inputs, outputs = inputs[:queue_count], outputs[:queue_count]
    queue_order, sweep_count = _sort_queues(inputs, outputs, port_count)
    return QueueNetwork(
        source_count,
        local_capacities[:port_count],
        flow_sources,
        hop_sources,
        hop_queues,
        inputs,
        outputs,
        queue_order,
        sweep_count,
    )


@compile_function
def _sort_queues(inputs: Indices, outputs: Indices, port_count: int) -> tuple[Indices, int]:
    """Return `queue_order` and `sweep_count`, by Kahn's algorithm. Each broken cycle adds a sweep."""
    by_input, starts = _sort_by_label(inputs, port_count)
    in_degrees = np.zeros(port_count, np.int32)
    for port in outputs:
        in_degrees[port] += 1
    order = np.zeros(len(inputs), np.int32)
    stack = np.zeros(port_count, np.int32)
    remaining, sweep_count = len(inputs), 1
    for root in range(port_count):  # the sources come first, so any later root breaks a cycle
        if in_degrees[root] < 0:
            continue
        if in_degrees[root] > 0:
            sweep_count += 1
        stack[0], stack_size, in_degrees[root] = root, 1, -1
        while stack_size:
            stack_size -= 1
            port = stack[stack_size]
            for queue in by_input[starts[port] : starts[port + 1]]:
                remaining -= 1
                order[remaining] = queue
                output = outputs[queue]
                in_degrees[output] -= 1
                if in_degrees[output] == 0:
                    stack[stack_size], in_degrees[output] = output, -1
                    stack_size += 1
    return order, sweep_count
