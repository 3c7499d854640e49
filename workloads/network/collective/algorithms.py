"""The algorithms: which rank sends what to which, and after which message. Ranks count from 0."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

Operation = Literal["ring-all-reduce", "tree-all-reduce", "all-gather", "all-to-all"]
MAX_DEFAULT_CHUNKS = 64

type RankPair = tuple[int, int]
type Send = Callable[[int, int], Awaitable[None]]
"""Sends one message from a rank to another, and returns when it has arrived."""


class Algorithm(Hashable, Protocol):
    """All its messages have the same size."""

    @property
    def message_count(self) -> int: ...

    @property
    def messages_per_buffer(self) -> int:
        """The operation's size over that of a message."""

    def compute_time(self, message_s: float, latency_s: float) -> float:
        """Return the closed form, if a message alone takes `latency_s` plus `message_s`."""

    def list_steps(self) -> Iterator[list[RankPair]]:
        """Yield the pairs that send concurrently, once for each distinct step."""

    async def run(self, send: Send) -> None:
        """Call `send` for each message, once those that it depends on have arrived."""


def _create_signals() -> dict[tuple[int, int], asyncio.Future[None]]:
    """Return a future for each rank and step, created on first use."""
    return defaultdict(asyncio.get_running_loop().create_future)


@dataclass(frozen=True)
class Shifts:
    """In step i, each rank sends to the one `offsets[i]` after it.

    A rank enters the next step when its own message has arrived, and the one to it. A message
    starts when both its ranks are in its step, as in MPI's rendezvous protocol.
    """

    rank_count: int
    offsets: tuple[int, ...]

    @property
    def message_count(self) -> int:
        return self.rank_count * len(self.offsets)

    @property
    def messages_per_buffer(self) -> int:
        return self.rank_count

    def compute_time(self, message_s: float, latency_s: float) -> float:
        return len(self.offsets) * (latency_s + message_s)

    def list_steps(self) -> Iterator[list[RankPair]]:
        for offset in dict.fromkeys(self.offsets):
            yield [(rank, (rank + offset) % self.rank_count) for rank in range(self.rank_count)]

    async def run(self, send: Send) -> None:
        entered, received = _create_signals(), _create_signals()

        async def run_rank(rank: int) -> None:
            for step, offset in enumerate(self.offsets):
                peer = (rank + offset) % self.rank_count
                entered[rank, step].set_result(None)
                await entered[peer, step]
                await send(rank, peer)
                received[peer, step].set_result(None)
                await received[rank, step]
                del entered[rank, step], received[rank, step]

        async with asyncio.TaskGroup() as tasks:
            for rank in range(self.rank_count):
                tasks.create_task(run_rank(rank))


@dataclass(frozen=True)
class DoubleTree:
    """Two binary trees, each of which reduces and then broadcasts half of the buffer in chunks.

    A rank has children in at most one of them.
    """

    rank_count: int
    chunk_count: int

    @property
    def message_count(self) -> int:
        return 4 * (self.rank_count - 1) * self.chunk_count

    @property
    def messages_per_buffer(self) -> int:
        return 2 * self.chunk_count

    def compute_time(self, message_s: float, latency_s: float) -> float:
        stage_count = _compute_depth(self.rank_count) + self.chunk_count - 1
        messages_per_link = min(2, self.rank_count - 1)
        return 2 * stage_count * (latency_s + messages_per_link * message_s)

    def list_steps(self) -> Iterator[list[RankPair]]:
        edges = [edge for tree in (0, 1) for edge in self._find_parents(tree).items()]
        yield edges
        yield [(parent, child) for child, parent in edges]

    async def run(self, send: Send) -> None:
        async with asyncio.TaskGroup() as tasks:
            for tree in (0, 1):
                tasks.create_task(self._run_tree(self._find_parents(tree), send))

    async def _run_tree(self, parents: dict[int, int], send: Send) -> None:
        reduced, broadcast = _create_signals(), _create_signals()
        children: dict[int, list[int]] = defaultdict(list)
        for child, parent in parents.items():
            children[parent].append(child)

        async def wait_for_children(rank: int, chunk: int) -> None:
            for child in children[rank]:
                await reduced[child, chunk]

        async def run_edge(child: int, parent: int) -> None:
            for chunk in range(self.chunk_count):
                await wait_for_children(child, chunk)
                await send(child, parent)
                reduced[child, chunk].set_result(None)
            for chunk in range(self.chunk_count):
                if parent in parents:
                    await broadcast[parent, chunk]
                else:
                    await wait_for_children(parent, self.chunk_count - 1)
                await send(parent, child)
                broadcast[child, chunk].set_result(None)

        async with asyncio.TaskGroup() as tasks:
            for child, parent in parents.items():
                tasks.create_task(run_edge(child, parent))

    def _find_parents(self, tree: int) -> dict[int, int]:
        """Return the parent of each rank but the root in `tree`, which is 0 or 1.

        Positions count from 1 in order, so the odd ones are leaves. Tree 1 is shifted by one rank.
        """
        count, parents = self.rank_count, {}
        for position in range(1, count + 1):
            if position != 1 << _compute_depth(count):
                parent = _get_parent_position(position)
                while parent > count:
                    parent = _get_parent_position(parent)
                parents[(position - 1 + tree) % count] = (parent - 1 + tree) % count
        return parents


def _compute_depth(rank_count: int) -> int:
    return rank_count.bit_length() - 1


def _get_parent_position(position: int) -> int:
    lowest_bit = position & -position
    return (position - lowest_bit) | 2 * lowest_bit


def create_algorithm(operation: Operation, rank_count: int, chunk_count: int = 1) -> Algorithm:
    """Return the algorithm of `operation` among `rank_count` ranks. Only a tree has `chunk_count`."""
    match operation:
        case "ring-all-reduce":
            return Shifts(rank_count, (1,) * (2 * (rank_count - 1)))
        case "all-gather":
            return Shifts(rank_count, (1,) * (rank_count - 1))
        case "all-to-all":
            return Shifts(rank_count, tuple(range(1, rank_count)))
        case "tree-all-reduce":
            return DoubleTree(rank_count, chunk_count)


def choose_chunk_count(rank_count: int, buffer_s: float, latency_s: float) -> int:
    """Return the count that minimizes the tree's closed form, if the buffer takes `buffer_s`."""

    def compute_time(chunk_count: int) -> float:
        tree = DoubleTree(rank_count, chunk_count)
        time_s = tree.compute_time(buffer_s / tree.messages_per_buffer, latency_s)
        return round(math.log(time_s), 9)  # so that rounding errors break no tie

    return min(range(1, MAX_DEFAULT_CHUNKS + 1), key=compute_time)


def get_bus_factor(operation: Operation, rank_count: int) -> float:
    """Return the bus bandwidth over the algorithm bandwidth, as nccl-tests defines it."""
    return (2 if operation.endswith("all-reduce") else 1) * (rank_count - 1) / rank_count
