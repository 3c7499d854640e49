"""Hadoop's policies for replica placement, replica selection and task scheduling."""

from collections.abc import Callable, Hashable, Sequence
from operator import eq
from random import Random
from typing import NamedTuple

from topologies.errors import InputError, add_error_context, create_choice_error
from topologies.parsing.class_loading import load_class
from topologies.parsing.spec import normalize_key
from workloads.hadoop.locations import DataNodes, LocationMap

MAX_REJECTION_SAMPLES = 8


class Policy:
    """Stock Hadoop, which is aware of racks but not of hosts. Subclasses override any method.

    In every method, `where` maps each worker to the location that Hadoop uses for it, and `rng` is
    the only source of randomness.
    """

    def neighbourhoods(self, node: str, where: LocationMap) -> Sequence[Hashable]:
        """Return the locality groups of `node`, from the narrowest to the widest.

        The first group that two nodes share is their distance, for both reading and scheduling.
        Delay scheduling waits before it accepts the last group.
        """
        return node, where[node].rack

    def failure_domain(self, node: str, where: LocationMap) -> Hashable:
        """Return the failure domain of `node`. No two replicas of a block share one."""
        return node

    def offer_order(self, nodes: Sequence[str], where: LocationMap, rng: Random) -> Sequence[str]:
        """Return the NodeManagers `nodes` in the order in which they offer containers to a job.

        A job that arrives while another has pending tasks joins that job's order.
        """
        return rng.sample(nodes, len(nodes))

    def read_order(
        self, reader: str, replicas: Sequence[str], where: LocationMap, rng: Random
    ) -> Sequence[str]:
        """Return `replicas` in the order that `reader` tries them: nearest first, ties at random."""
        reader_groups = self.neighbourhoods(reader, where)

        def compute_distance(node: str) -> int:
            is_shared = list(map(eq, reader_groups, self.neighbourhoods(node, where), strict=False))
            return is_shared.index(True) if any(is_shared) else len(is_shared)

        return sorted(replicas, key=lambda node: compute_distance(node) + rng.random())

    def place(self, writer: str, count: int, nodes: DataNodes, rng: Random) -> Sequence[str]:
        """Choose `count` of `nodes` as the write pipeline of a new block of `writer`.

        The pipeline is shorter if there are fewer than `count` failure domains.
        """
        where = nodes.where
        pipeline: list[str] = []
        racks: list[str] = []
        used_domains: set[Hashable] = set()
        max_replicas_per_rack = (count - 1) // len(nodes.in_rack) + 2

        def is_in_unused_domain(node: str) -> bool:
            return self.failure_domain(node, where) not in used_domains

        def is_eligible(node: str) -> bool:
            return (
                is_in_unused_domain(node) and racks.count(where[node].rack) < max_replicas_per_rack
            )

        def is_in_remote_rack(node: str) -> bool:
            return is_in_unused_domain(node) and where[node].rack != racks[0]

        while len(pipeline) < count:
            node: str | None = None
            if not pipeline:
                node = self._choose_first_replica(writer, nodes, rng)
            elif len(pipeline) == 1 and len(nodes.in_rack) > 1:
                node = _choose_node(nodes.all, is_in_remote_rack, rng)
            elif len(pipeline) == 2:
                node = _choose_node(nodes.in_rack[racks[1]], is_eligible, rng)
            node = (
                node
                or _choose_node(nodes.all, is_eligible, rng)
                or _choose_node(nodes.all, is_in_unused_domain, rng)
            )
            if not node:
                break
            pipeline.append(node)
            racks.append(where[node].rack)
            used_domains.add(self.failure_domain(node, where))
        return sorted(pipeline, key=lambda node: racks.index(where[node].rack))

    def _choose_first_replica(self, writer: str, nodes: DataNodes, rng: Random) -> str:
        """Prefer `writer`, then its failure domain on its host, then its rack, then any node."""
        where = nodes.where
        same_host = nodes.on_host.get(where[writer].host, [])
        if writer in same_host:
            return writer
        domain = self.failure_domain(writer, where)
        same_domain = [node for node in same_host if self.failure_domain(node, where) == domain]
        return rng.choice(same_domain or nodes.in_rack.get(where[writer].rack) or nodes.all)


class HostAware(Policy):
    """Hadoop-Virt: the host is a level between node and rack, and stores at most one replica."""

    def neighbourhoods(self, node: str, where: LocationMap) -> Sequence[Hashable]:
        """Return `node`, its host and its rack."""
        return node, where[node].host, where[node].rack

    def failure_domain(self, node: str, where: LocationMap) -> Hashable:
        """Return the host of `node`."""
        return where[node].host


def _choose_node(nodes: Sequence[str], predicate: Callable[[str], bool], rng: Random) -> str | None:
    """Return a uniformly random one of `nodes` that satisfies `predicate`, or None.

    Rejection sampling usually avoids a scan of a large cluster.
    """
    for _ in range(MAX_REJECTION_SAMPLES):
        node = rng.choice(nodes)
        if predicate(node):
            return node
    candidates = [node for node in nodes if predicate(node)]
    return rng.choice(candidates) if candidates else None


STOCK = Policy()
HOST_AWARE = HostAware()


class Policies(NamedTuple):
    """The policy for each of Hadoop's four decisions."""

    placement: Policy = STOCK
    reading: Policy = STOCK
    allocation: Policy = STOCK
    """The ResourceManager's allocation of containers to a job."""
    assignment: Policy = STOCK
    """The job's assignment of maps to its containers."""


BASELINE = "baseline"
HADOOP_VIRT = "hadoop-virt"
POLICY_SWITCHES = {
    BASELINE: (),
    HADOOP_VIRT: Policies._fields,
    "scheduling": ("allocation", "assignment"),
    **{name: (name,) for name in Policies._fields},
}
"""The fields of `Policies` that each switch makes host-aware."""


def parse_policies(name: str) -> Policies:
    """Return the policies for `name`: switches joined by `+`, or a user's `module:Class`.

    A user's class makes all four decisions.
    """
    if ":" in name:
        policy = load_class("policy", name, Policy)()
        return Policies(**dict.fromkeys(Policies._fields, policy))
    fields_by_switch = {normalize_key(switch): fields for switch, fields in POLICY_SWITCHES.items()}
    host_aware_fields: list[str] = []
    for switch in name.split("+"):
        if normalize_key(switch) not in fields_by_switch:
            raise create_choice_error("policy", switch, POLICY_SWITCHES)
        host_aware_fields += fields_by_switch[normalize_key(switch)]
    return Policies(**dict.fromkeys(host_aware_fields, HOST_AWARE))


def resolve_compared_policies(names: Sequence[str]) -> dict[str, Policies]:
    """Return the policies of the baseline and then of each of `names`, by normalized name."""
    normalized_names = [
        name if ":" in name else normalize_key(name).replace("_", "-") for name in names
    ]
    with add_error_context("compare"):
        policies_by_name = {name: parse_policies(name) for name in (BASELINE, *normalized_names)}
    if len(policies_by_name) < 2:
        raise InputError(f"`compare` needs a policy other than the baseline, got {list(names)}")
    return policies_by_name
