"""This machine's description and resources, and a topology's resource needs."""

import os
import resource
from pathlib import Path
lazy import platform

from testbed.errors import TestbedError
from topologies.model import Topology
from topologies.units import Size

# Measured on 2 cores and rounded up. The kernel allocates much of this memory per CPU.
NODE_BYTES, NODE_BYTES_PER_CPU = 250_000, 8_000
PORT_BYTES, PORT_BYTES_PER_CPU = 60_000, 500
ROUTE_BYTES = 500
DESCRIPTORS_PER_NODE = 2


def estimate_memory(topology: Topology) -> Size:
    """Return the estimated kernel memory of a testbed of `topology`."""
    cpu_count = os.cpu_count() or 1
    vm_count, switch_count = len(topology.list_names("vm")), len(topology.list_names("switch"))
    device_count = 2 * (len(topology.links) + len(topology.list_names("host")) + vm_count)
    has_full_tables = topology.routing == "ecmp" or topology.tables
    router_count = switch_count if has_full_tables else 1.2 * len(topology.racks)
    return Size(
        len(topology.nodes) * (NODE_BYTES + cpu_count * NODE_BYTES_PER_CPU)
        + device_count * (PORT_BYTES + cpu_count * PORT_BYTES_PER_CPU)
        + router_count * len(topology.endpoints) * ROUTE_BYTES
    )


def get_available_memory() -> Size:
    """Return the memory that is available without swapping, within this process's cgroup limits."""
    lines = Path("/proc/meminfo").read_text().splitlines()
    limits = [1024 * int(line.split()[1]) for line in lines if line.startswith("MemAvailable:")]
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controller, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for directory in (Path(group), *Path(group).parents):
            path = Path(f"/sys/fs/cgroup/{controller}{directory}/{name}")
            text = path.read_text().strip() if os.access(path, os.R_OK) else ""
            if text.isdecimal():
                limits.append(int(text))
    return Size(min(limits))


def check_resources(topology: Topology) -> None:
    """Raise `TestbedError` if `topology` needs more memory or open files than are available."""
    required, available = estimate_memory(topology), get_available_memory()
    node_count = len(topology.nodes)
    if required > available:
        raise TestbedError(
            f"{topology.name} has {node_count:,} nodes and needs an estimated {required} of memory,"
            f" but {available} is available"
        )
    descriptor_count = DESCRIPTORS_PER_NODE * node_count + 256
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptor_count > limit:
        raise TestbedError(
            f"{topology.name} has {node_count:,} nodes and needs {descriptor_count:,} open files and an"
            f" estimated {required} of memory, but the hard limit on open files (ulimit -Hn) is {limit:,}"
        )


def compute_connection_limit(topology: Topology) -> int:
    """Return how many connections one engine can have on `topology`, at two descriptors each."""
    # An engine also has a listener for each worker, and a netlink socket for each other node.
    reserved_count = (DESCRIPTORS_PER_NODE + 2) * len(topology.nodes) + 32
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    return max(0, (limit - reserved_count) // 2)


def describe_machine() -> dict[str, object]:
    """Return the host name, kernel, CPU model, core count and Python version."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "name": platform.node(),
        "kernel": platform.release(),
        "cpu": models[0] if models else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
    }
