"""The settings of the Hadoop model, and the assignment of daemons to workers."""

from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from topologies.errors import InputError, add_error_context
from topologies.model import Topology
from topologies.parsing.spec import Count, Spec
from topologies.units import Duration, Size
from workloads.hadoop.hdfs import compute_partition_size
from workloads.hadoop.policies import HostAware, Policies
from workloads.workload import NotApplicableError

DeploymentMode = Literal["default", "distributed"]
SchedulerName = Literal["heartbeat-2.7", "heartbeat-3.5", "asynchronous"]
Replication = Annotated[int, Meta(ge=1, le=16)]
ContainerCount = Annotated[int, Meta(ge=1, le=10_000)]


class Deployment(NamedTuple):
    """The workers that run NodeManagers and DataNodes."""

    containers: dict[str, int]
    """The container count of each NodeManager."""
    datanodes: list[str]


class Config(Spec, frozen=True, kw_only=True):
    """The settings that all workloads on the Hadoop model share."""

    mode: DeploymentMode = "default"
    nodemanagers: tuple[str, ...] | None = None
    """If omitted, `mode` selects them. The same holds for `datanodes`."""
    datanodes: tuple[str, ...] | None = None
    containers_per_host: ContainerCount = 24
    """Divided among the host's NodeManagers, so both modes have the same container count."""
    containers_per_node: ContainerCount | None = None
    """The container count of each NodeManager. Overrides `containers_per_host`."""
    block_size: Size = Size(256e6)
    replication: Replication = 3
    scheduler: SchedulerName = "heartbeat-2.7"
    """The capacity scheduler's version and mode. Hadoop 3.5.0 ships with `asynchronous`."""
    locality_delay: Count = 40
    """Delay scheduling: the number of offers a job declines before it accepts a rack-local one."""
    host_local_delay: bool = False
    """Whether that delay also applies to host-local offers. The Hadoop-Virt paper does not say."""
    heartbeat: Duration = Duration(1)
    """The heartbeat interval of NodeManagers and ApplicationMasters. With 0, nothing waits for one."""
    slow_start: Annotated[float, Meta(ge=0, le=1)] = 0.05
    """The fraction of maps that must complete before a job requests reducers."""
    parallel_fetches: Annotated[int, Meta(ge=1, le=100)] = 5
    job_start: Duration = Duration(7)
    """The startup latency of a job, from its submission to its first container request."""
    task_start: Duration = Duration(2)
    """The startup latency of a task, from the grant of its container."""
    compute_speed: Annotated[float, Meta(ge=1e-3, le=1e6)] = 1.0
    """A factor on every job's compute rates."""
    compute_spread: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    """The maximum random deviation of a task's compute time, as a fraction."""

    def create_deployment(self, topology: Topology) -> Deployment:
        """Assign NodeManagers and DataNodes to the workers of `topology`.

        Raise `InputError` for invalid settings, and `NotApplicableError` if `topology` does not
        support `mode`.
        """
        nodemanagers, datanodes = self._assign_roles(topology)
        if self.nodemanagers is not None:
            nodemanagers = _resolve_workers("nodemanagers", self.nodemanagers, topology)
        if self.datanodes is not None:
            datanodes = _resolve_workers("datanodes", self.datanodes, topology)
        if not nodemanagers:
            raise InputError(f"the deployment on {topology.name} has no NodeManagers to run tasks")
        if not datanodes:
            raise InputError(f"the deployment on {topology.name} has no DataNodes to store blocks")
        if len(datanodes) < self.replication:
            raise InputError(
                f"{self.replication} replicas need as many DataNodes, and {self.mode} mode has"
                f" {len(datanodes)} on {topology.name}: add workers, or lower `replication`"
            )
        return Deployment(self._allocate_containers(nodemanagers, topology), datanodes)

    def check_host_count(
        self, topology: Topology, replication: int, policy_sets: Iterable[Policies]
    ) -> None:
        """Raise `InputError` if `topology` has too few hosts for `replication` under `policy_sets`.

        Host-aware placement would write fewer replicas, which would be mistaken for a gain.
        """
        hosts = {topology.host_of(node) for node in self.create_deployment(topology).datanodes}
        is_host_aware = any(isinstance(policies.placement, HostAware) for policies in policy_sets)
        if is_host_aware and len(hosts) < replication:
            raise InputError(
                f"host-aware placement needs {replication} hosts with DataNodes for {replication}"
                f" replicas, and {topology.name} has {len(hosts)}: add hosts, or lower `replication`"
            )

    def _assign_roles(self, topology: Topology) -> tuple[list[str], list[str]]:
        """Return the NodeManagers and the DataNodes that `mode` selects on `topology`.

        In Distributed mode a host's VMs alternate roles. A host's only worker runs both daemons.
        """
        workers_by_host = [
            [worker for worker in workers if worker != topology.master]
            for workers in topology.workers_on.values()
        ]
        has_explicit_roles = self.nodemanagers is not None and self.datanodes is not None
        if self.mode == "default" or has_explicit_roles:
            all_workers = [worker for workers in workers_by_host for worker in workers]
            return all_workers, all_workers
        if all(len(workers) < 2 for workers in workers_by_host):
            raise NotApplicableError(
                "Distributed mode puts NodeManagers and DataNodes on separate VMs of a host, and no"
                f" host of {topology.name} has two VMs."
            )
        nodemanagers: list[str] = []
        datanodes: list[str] = []
        for workers in workers_by_host:
            nodemanagers += workers[::2]
            datanodes += workers[1::2] or workers
        return nodemanagers, datanodes

    def _allocate_containers(self, nodemanagers: list[str], topology: Topology) -> dict[str, int]:
        """Return the container count of each of `nodemanagers`, omitting those with none."""
        nodes_by_host: dict[str, list[str]] = {}
        for node in nodemanagers:
            nodes_by_host.setdefault(topology.host_of(node), []).append(node)
        containers = {}
        for nodes in nodes_by_host.values():
            for index, node in enumerate(nodes):
                count = self.containers_per_node or compute_partition_size(
                    self.containers_per_host, len(nodes), index
                )
                if count:
                    containers[node] = count
        return containers


def _resolve_workers(setting: str, names: Iterable[str], topology: Topology) -> list[str]:
    with add_error_context(setting):
        return topology.resolve_workers(names)
