"""A packet-level model of credit-based flow control: the reference for the fluid solver."""

import random
from collections import Counter, deque


def simulate_packets(paths, capacities, slot_count=2000, credit_count=16, seed=None):
    """Return each flow's rate over the second half of `slot_count` time slots.

    `paths` lists each flow's output ports, as indices into `capacities`. In a slot, the fastest port
    sends one packet. A port sends only if the input buffer at its far end has a credit, and serves
    its queues round robin. It has one queue for each input, or for each flow that starts at it.
    All sources start at once, unless `seed` gives each a random delay.
    """
    queues = {}  # by output port, then by input; each packet is (flow, hop)
    flow_queues = []  # by flow, then by hop
    for flow, path in enumerate(paths):
        inputs = [("flow", flow), *path[:-1]]
        flow_queues.append(
            [
                queues.setdefault(port, {}).setdefault(input_port, deque())
                for input_port, port in zip(inputs, path, strict=True)
            ]
        )
        flow_queues[flow][0].append((flow, 0))
    service_orders = {port: deque(by_input.values()) for port, by_input in queues.items()}
    max_capacity = max(capacities[port] for port in queues)
    credits = dict.fromkeys(queues, credit_count)
    tokens = dict.fromkeys(queues, 0.0)
    if seed is not None:
        generator = random.Random(seed)
        for port in sorted({path[0] for path in paths}):
            tokens[port] = -generator.uniform(0, 20 * credit_count)

    delivered = Counter()
    for slot in range(slot_count):
        sent = []
        for port, service_order in service_orders.items():
            if tokens[port] < 1:
                tokens[port] += capacities[port] / max_capacity
            if tokens[port] < 1 or credits[port] == 0 or not any(service_order):
                continue
            while not service_order[0]:
                service_order.rotate(-1)
            sent.append(service_order[0].popleft())
            service_order.rotate(-1)
            tokens[port] -= 1
        for flow, hop in sent:
            path = paths[flow]
            if hop == 0:
                flow_queues[flow][0].append((flow, 0))  # a source always has more to send
            else:
                credits[path[hop - 1]] += 1
            if hop + 1 < len(path):
                credits[path[hop]] -= 1
                flow_queues[flow][hop + 1].append((flow, hop + 1))
            elif slot >= slot_count // 2:
                delivered[flow] += 1
    measured_slots = slot_count - slot_count // 2
    return [delivered[flow] / measured_slots * max_capacity for flow in range(len(paths))]
