"""The HDFS model: files, blocks, replicas, and data loss after host failures."""

import asyncio
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from random import Random
from typing import NamedTuple

from topologies.model import LOCALITIES, LocalityLevel, Topology
from workloads.hadoop.locations import DataNodes
from workloads.hadoop.policies import Policies
from workloads.lab import Lab, TransferError

READ, SHUFFLE, WRITE = "read", "shuffle", "write"
TRANSFER_PURPOSES = (READ, SHUFFLE, WRITE)


class Block(NamedTuple):
    """An HDFS block: its size, and the DataNodes that store it."""

    bytes: int
    replicas: tuple[str, ...]
    """The DataNodes in the order of the write pipeline."""

    def get_hosts(self, topology: Topology) -> frozenset[str]:
        """Return the hosts of `topology` that store a replica."""
        return frozenset(map(topology.host_of, self.replicas))


type HdfsFile = Sequence[Block]


def get_file_size(file: HdfsFile) -> int:
    """Return the size of `file` in bytes, without replication."""
    return sum(block.bytes for block in file)


def compute_partition_size(total: int, partition_count: int, index: int) -> int:
    """Return partition `index` of `partition_count` nearly equal integers that sum to `total`."""
    quotient, remainder = divmod(total, partition_count)
    return quotient + 1 if index < remainder else quotient


def compute_block_sizes(size: int, block_size: float) -> list[int]:
    """Split `size` bytes into blocks of `block_size`. The last block may be smaller."""
    full_block_count, remainder = divmod(size, round(block_size))
    sizes = [round(block_size)] * full_block_count
    if remainder:
        sizes.append(remainder)
    return sizes


def find_best_locality(
    node: str, replicas: Iterable[str], topology: Topology
) -> LocalityLevel | None:
    """Return the locality of `node` to the nearest of `replicas` in `topology`, if there is one."""
    localities = (topology.locality(node, replica) for replica in replicas)
    return min(localities, key=LOCALITIES.index, default=None)


class HdfsClient:
    """Transfers one job's data, and counts the bytes by purpose and true locality."""

    def __init__(self, lab: Lab, policies: Policies, datanodes: DataNodes) -> None:
        self.lab = lab
        self.policies = policies
        self.datanodes = datanodes
        self.moved_bytes: Counter[tuple[str, LocalityLevel]] = Counter()

    async def send(self, src: str, dst: str, size: int, purpose: str) -> None:
        """Send `size` bytes from `src` to `dst` for `purpose`. Node-local bytes are only counted."""
        locality = self.lab.topology.locality(src, dst)
        if size and src != dst:
            await self.lab.transfer(src, dst, size, purpose)
        self.moved_bytes[purpose, locality] += size

    def place_block(self, writer: str, size: int, replication: int, rng: Random) -> Block:
        """Choose `replication` DataNodes for a block of `size` bytes that `writer` creates."""
        pipeline = self.policies.placement.place(writer, replication, self.datanodes, rng)
        return Block(size, tuple(pipeline))

    async def write_block(self, writer: str, block: Block) -> None:
        """Write `block` from `writer`. Nodes forward while they receive, so hops run concurrently."""
        hops = pairwise((writer, *block.replicas))
        await asyncio.gather(*(self.send(src, dst, block.bytes, WRITE) for src, dst in hops))

    async def read_block(self, reader: str, block: Block, rng: Random) -> None:
        """Read `block` to `reader`. Raise `TransferError` if no replica is reachable."""
        *preferred_replicas, last_replica = self.policies.reading.read_order(
            reader, block.replicas, self.datanodes.where, rng
        )
        for replica in preferred_replicas:
            try:
                return await self.send(replica, reader, block.bytes, READ)
            except TransferError:
                continue
        return await self.send(last_replica, reader, block.bytes, READ)


def find_lost_blocks(file: HdfsFile, failed_hosts: Iterable[str], topology: Topology) -> list[int]:
    """Return the indices of the blocks of `file` with all replicas on `failed_hosts`, like fsck."""
    failed = set(failed_hosts)
    return [index for index, block in enumerate(file) if block.get_hosts(topology) <= failed]


def compute_tolerance_level(file: HdfsFile, topology: Topology) -> int:
    """Return the largest n such that `file` survives the failure of any n hosts of `topology`."""
    return min(len(block.get_hosts(topology)) for block in file) - 1


def compute_loss_probability(file: HdfsFile, host_count: int, topology: Topology) -> float:
    """Return the probability that `file` loses a block one failure above its tolerance level.

    The failed hosts are drawn uniformly from the `host_count` hosts with DataNodes.
    """
    failure_count = compute_tolerance_level(file, topology) + 1
    host_sets = {block.get_hosts(topology) for block in file}
    fatal_set_count = sum(len(hosts) == failure_count for hosts in host_sets)
    return fatal_set_count / math.comb(host_count, failure_count)
