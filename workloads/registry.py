"""The workloads by name. Each is imported on first use."""

from pkgutil import resolve_name

from topologies.parsing.class_loading import load_class
from topologies.parsing.spec import match_choice
from workloads.workload import Workload

WORKLOADS = {
    "backpressure": "workloads.network.backpressure.workload:Backpressure",
    "collective": "workloads.network.collective.workload:Collective",
    "command": "workloads.network.command.workload:Command",
    "contention": "workloads.network.contention.workload:Contention",
    "detection": "workloads.detection.timing.workload:Detection",
    "fault-tolerance": "workloads.hadoop.fault_tolerance.workload:FaultTolerance",
    "hadoop-check": "workloads.hadoop.check.workload:HadoopCheck",
    "hadoop-virt": "workloads.hadoop.virt.workload:HadoopVirt",
    "locality": "workloads.network.locality.workload:Locality",
    "locality-load": "workloads.network.locality.under_load.workload:LocalityUnderLoad",
    "replay": "workloads.replay.race.workload:Replay",
    "replay-model": "workloads.replay.analytic.workload:ReplayModel",
    "replay-stream": "workloads.replay.stream.workload:ReplayStream",
    "saturation": "workloads.network.saturation.workload:Saturation",
    "stale-topology": "workloads.detection.stale_topology.workload:StaleTopology",
    "traffic": "workloads.network.traffic.workload:Traffic",
}


def get_workload_class(name: str) -> type[Workload]:
    """Return the class for `name`: a key of `WORKLOADS`, or a user's `module:Class`."""
    if ":" in name:
        return load_class("workload", name, Workload)
    workload_class: type[Workload] = resolve_name(
        WORKLOADS[match_choice("workload", name, list(WORKLOADS))]
    )
    return workload_class
