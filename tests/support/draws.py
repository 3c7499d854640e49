"""Seeded random experiments: a topology, flows with sizes and start times, events and background."""

import random
from itertools import pairwise

from topologies.routing import routes
from topologies.sources import load


def draw_topology(rng):
    rate = f"{rng.choice([32, 54.5, 100])}Gbit"
    kind = rng.choice(["leaf-spine", "leaf-spine", "fat-tree", "chain", "adapters"])
    if kind == "leaf-spine":
        sizes = {"spines": (1, 3), "leaves": (2, 4), "hosts": (2, 3), "vms": (0, 2)}
        keys = {key: rng.randint(*bounds) for key, bounds in sizes.items()}
        return {"kind": kind, "rate": rate, "oversubscription": rng.choice([1, 2, 3]), **keys}
    if kind == "fat-tree":
        return {"kind": kind, "rate": rate, "k": 4, "vms": rng.randint(0, 2)}
    switches = [f"s{number}" for number in range(rng.randint(3, 6) if kind == "chain" else 2)]
    adapter_count = 1 if kind == "chain" else 2

    def draw_machines(prefix, count, **keys):
        return [
            {"name": f"{prefix}{n}", "switch": rng.choices(switches, k=adapter_count), **keys}
            for n in range(count)
        ]

    return {
        "rate": rate,
        "switches": switches,
        "links": [list(pair) for pair in pairwise(switches)],
        "metal": draw_machines("n", 5),
        "hosts": draw_machines("h", 2, vms=2),
    }


def draw_events(rng, topology, pairs):
    """Return up to three faults on the paths of `pairs`. Every link that goes down comes up."""
    events = []
    for _ in range(rng.randint(0, 3)):
        pair, time_ms = rng.choice(pairs), rng.randint(1, 150)
        port, kind = rng.choice(routes(topology).path(*pair)), rng.choice(["flap", "rate", "move"])
        vm, link = rng.choice(pair), [port.node, port.peer]
        if kind == "move" and topology.node(vm).kind == "vm":
            migration = [vm, rng.choice(topology.list_names("host"))]
            events.append({"at": f"{time_ms}ms", "migrate": migration})
        elif kind == "rate" and port.tier != "loopback":
            rate = f"{port.rate_bps * rng.uniform(0.25, 1.5):.0f}bit"
            events.append({"at": f"{time_ms}ms", "link": link, "rate": rate})
        elif port.tier != "loopback":
            events.append({"at": f"{time_ms}ms", "link": link, "state": "down"})
            events.append({"at": f"{time_ms + rng.randint(1, 60)}ms", "link": link, "state": "up"})
    return events


def draw_experiment(seed, flow_table):
    """Return a `traffic` experiment and its start times, and write its flows to `flow_table`."""
    rng = random.Random(seed)
    source = draw_topology(rng)
    topology = load(source)
    workers = rng.sample(topology.workers, min(len(topology.workers), 8))
    pairs = [rng.sample(workers, 2) for _ in range(rng.randint(1, 12))]
    start_times_s = sorted(rng.choice([0, rng.uniform(0, 0.1)]) for _ in pairs)
    rows = [
        f"{src},{dst},{10 ** rng.uniform(7.5, 9):.0f},{start_s}\n"
        for (src, dst), start_s in zip(pairs, start_times_s, strict=True)
    ]
    flow_table.write_text("".join(["src,dst,bytes,start_s\n", *rows]))
    background = {"pattern": "pairs", "pairs": [rng.sample(workers, 2)]}
    experiment = {
        "topology": source,
        "repeats": 1,
        "workload": "traffic",
        "settings": {"pattern": "csv", "file": str(flow_table)},
        "events": draw_events(rng, topology, pairs),
        "background": rng.choice([None, None, background, background | {"rate": "1Gbit"}]),
    }
    return experiment, start_times_s
