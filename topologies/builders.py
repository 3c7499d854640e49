"""Regular fabrics: the k-ary fat-tree and the leaf-spine."""

from typing import Any

from topologies.errors import InputError
from topologies.graph import CableSpec, Fabric, Graph, HostSpec, MetalSpec, check_size
from topologies.parsing.spec import Count, Factor, PositiveInt
from topologies.units import Rate


class RackFabric(Fabric, frozen=True, kw_only=True):
    """A fabric of identical racks. Subclasses add the switches above the leaves."""

    vms: Count = 2
    """VMs per host. With 0 the hosts are bare-metal nodes."""
    metal: Count = 0
    """Bare-metal nodes per rack, in addition to the hosts."""
    uplink: Rate | None = None
    oversubscription: Factor | None = None
    """The ratio of a rack's host link capacity to its uplink capacity. It determines `uplink`."""

    def __post_init__(self) -> None:
        if self.uplink and self.oversubscription:
            raise InputError(
                f"set `uplink` ({self.uplink}) or `oversubscription` ({self.oversubscription:g}),"
                " not both"
            )

    def _compute_uplink_rate(self, hosts_per_rack: int, uplink_count: int) -> Rate:
        if self.oversubscription:
            return Rate(
                (hosts_per_rack + self.metal) * self.rate / uplink_count / self.oversubscription
            )
        return self.uplink or self.rate

    def _check_size(
        self, leaf_count: int, hosts_per_rack: int, switch_count: int, cable_count: int
    ) -> None:
        machine_count = leaf_count * (hosts_per_rack + self.metal)
        check_size(
            switch_count + machine_count + leaf_count * hosts_per_rack * self.vms,
            machine_count + cable_count,
        )

    def _build_graph(
        self,
        leaves: list[str],
        hosts_per_rack: int,
        upper_switches: list[str],
        links: list[CableSpec],
    ) -> Graph:
        host_count = hosts_per_rack if self.vms else 0
        metal_count = hosts_per_rack + self.metal - host_count
        host_leaves = [leaf for leaf in leaves for _ in range(host_count)]
        metal_leaves = [leaf for leaf in leaves for _ in range(metal_count)]
        common_keys: dict[str, Any] = self.get_common_keys()
        return Graph(
            switches=(*leaves, *upper_switches),
            hosts=tuple(
                HostSpec(f"h{number}", switch=[leaf], vms=self.vms)
                for number, leaf in enumerate(host_leaves, 1)
            ),
            metal=tuple(
                MetalSpec(f"n{number}", switch=[leaf])
                for number, leaf in enumerate(metal_leaves, 1)
            ),
            links=tuple(links),
            **common_keys,
        )


class FatTree(RackFabric, frozen=True, kw_only=True):
    """k pods of k/2 leaves and k/2 aggregation switches, under (k/2)^2 core switches."""

    k: PositiveInt = 4
    hosts: PositiveInt | None = None
    """Hosts per rack. The default is k/2."""
    core: Rate | None = None
    """The rate of the core links. The default is the uplink rate."""

    def graph(self) -> Graph:
        """Return the explicit graph of the fat-tree."""
        if self.k % 2:
            raise InputError(f"k must be even, not {self.k}: try {self.k + 1}")
        half_k = self.k // 2
        hosts_per_rack = self.hosts or half_k
        leaf_count = self.k * half_k
        self._check_size(
            leaf_count, hosts_per_rack, 2 * leaf_count + half_k**2, 2 * leaf_count * half_k
        )
        leaves, aggs = _generate_names("leaf", leaf_count), _generate_names("agg", leaf_count)
        cores = _generate_names("core", half_k**2)
        uplink_rate = self._compute_uplink_rate(hosts_per_rack, half_k)
        links = [
            CableSpec([leaf, aggs[index // half_k * half_k + offset]], uplink_rate)
            for index, leaf in enumerate(leaves)
            for offset in range(half_k)
        ] + [
            CableSpec([agg, cores[index % half_k * half_k + offset]], self.core or uplink_rate)
            for index, agg in enumerate(aggs)
            for offset in range(half_k)
        ]
        return self._build_graph(leaves, hosts_per_rack, aggs + cores, links)


class LeafSpine(RackFabric, frozen=True, kw_only=True):
    """Every leaf is cabled to every spine."""

    spines: Count = 2
    leaves: PositiveInt = 4
    hosts: PositiveInt = 4
    """Hosts per rack."""

    def graph(self) -> Graph:
        """Return the explicit graph of the leaf-spine fabric."""
        if self.leaves > 1 and not self.spines:
            raise InputError(
                f"spines=0 does not connect the {self.leaves} leaves: add spines, or set leaves=1"
            )
        cable_count = self.leaves * self.spines
        self._check_size(self.leaves, self.hosts, self.leaves + self.spines, cable_count)
        leaves, spines = _generate_names("leaf", self.leaves), _generate_names("spine", self.spines)
        links = [
            CableSpec([leaf, spine], self._compute_uplink_rate(self.hosts, self.spines))
            for leaf in leaves
            for spine in spines
        ]
        return self._build_graph(leaves, self.hosts, spines, links)


def _generate_names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]
