"""Heap sizes and JVM options for many small Hadoop processes, and their total memory."""

from testbed.control.machine import get_available_memory
from testbed.errors import TestbedError
from topologies.units import Size
from workloads.hadoop.deployment import Deployment

HEAP_MB = {
    "namenode": 512,
    "datanode": 128,
    "resourcemanager": 256,
    "nodemanager": 128,
    "historyserver": 256,
    "client": 512,
    "application": 256,
    "task": 256,
}
RESIDENT_MB = {
    "namenode": 300,
    "datanode": 190,
    "resourcemanager": 280,
    "nodemanager": 220,
    "historyserver": 220,
    "client": 160,
    "application": 280,
    "task": 200,
}
"""Measured under load, and rounded up."""
TASK_CONTAINER_MB, APPLICATION_CONTAINER_MB = 512, 256

JVM_OPTIONS = (
    "-XX:+IgnoreUnrecognizedVMOptions",
    # These shorten start-up and limit the compiler and GC threads, as the JVMs share few cores.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:ActiveProcessorCount=2",
    "-Xms16m",
    "-XX:-UsePerfData",  # It would leave files in /tmp
    "-Djava.net.preferIPv4Stack=true",
    *(
        f"--add-opens=java.base/{package}=ALL-UNNAMED"
        for package in ("java.io", "java.lang", "java.net", "java.nio", "java.util", "sun.nio.ch")
    ),
)


def estimate_memory(deployment: Deployment) -> Size:
    """Estimate the memory of `deployment` with every container in use, excluding HDFS data."""
    counts = {"namenode": 1, "client": 1, "datanode": len(deployment.datanodes)}
    if containers := deployment.containers:
        counts |= {"resourcemanager": 1, "historyserver": 1, "application": 1}
        counts |= {"nodemanager": len(containers), "task": sum(containers.values())}
    return Size(1e6 * sum(RESIDENT_MB[kind] * count for kind, count in counts.items()))


def check_memory(deployment: Deployment) -> None:
    """Raise TestbedError if `deployment` needs more memory than is available."""
    required, available = estimate_memory(deployment), get_available_memory()
    if required > available:
        raise TestbedError(
            f"Hadoop with {len(deployment.datanodes):,} DataNodes and"
            f" {len(deployment.containers):,} NodeManagers needs an estimated {required} of memory,"
            f" but {available} is available: use fewer workers, or Distributed mode, or HDFS alone"
        )
