"""The interface through which a workload uses a back end.

Everything is in real units: the lab does the scaling. A trial runs on an asyncio loop whose clock
is the lab's, so `asyncio.sleep`, `asyncio.timeout` and task groups all count real seconds.
"""

import asyncio
from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from topologies.model import Port, Topology
from topologies.routing.adapters import AdapterPair


class Transfer(NamedTuple):
    src: str
    dst: str
    bytes: int
    """As the receiver counted them."""
    start_s: float
    end_s: float
    locality: str
    purpose: str
    error: str = ""
    """Empty if it finished; otherwise `cancelled`, or the reason for its failure."""

    @property
    def seconds(self) -> float:
        return self.end_s - self.start_s

    def resolve_future(self, future: asyncio.Future[Transfer]) -> None:
        """Set this record, or its `TransferError`, as the result of `future`."""
        if future.cancelled():
            return
        if self.error:
            future.set_exception(TransferError(self))
            future.exception()  # the trial's validation reports it, so asyncio need not log it
        else:
            future.set_result(self)


SharingModel = Literal["max-min", "credit"]
"""How the simulator divides a link among flows."""

CANCELLED = "cancelled"
BACKGROUND = "background"
"""The purpose of the transfers of background traffic."""


class TrialError(Exception):
    """A trial cannot continue. The message is stored as its `reason`."""


class TransferError(TrialError):
    """A transfer stalled or failed. Unless the trial declares faults, that makes it invalid."""

    def __init__(self, transfer: Transfer) -> None:
        super().__init__(
            f"the {transfer.purpose} transfer from {transfer.src} to {transfer.dst} failed after"
            f" {transfer.bytes:,} bytes: {transfer.error}"
        )
        self.transfer = transfer


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str


class Lab(Protocol):
    @property
    def topology(self) -> Topology:
        """The current topology, after any changes."""

    @property
    def now(self) -> float:
        """Seconds since the trial began."""

    def transfer(
        self,
        src: str,
        dst: str,
        size: float,
        purpose: str,
        spread: bool = True,
        adapters: AdapterPair | None = None,
    ) -> asyncio.Future[Transfer]:
        """Start sending `size` bytes from worker `src` to `dst`, labelled with `purpose`.

        Cancelling the future stops the transfer. A bare-metal node spreads its transfers over its
        adapters; without `spread`, this one takes the first. `adapters` selects the sender's and
        the receiver's by index instead.
        """

    def start_load(self, src: str, dst: str, rate_bps: float) -> asyncio.Future[Transfer]:
        """Send payload from `src` to `dst` at a steady `rate_bps`, until the future is cancelled.

        Transfers share what the loads leave of a link. Its record has the purpose `background`.
        """

    async def command(
        self, node: str, argv: Sequence[str], stdin: str = "", timeout_s: float = 60
    ) -> CommandResult:
        """Run `argv` in `node` with `stdin`. `timeout_s` is in wall-clock seconds."""

    def sent_bytes(self) -> dict[Port, float]:
        """Return the bytes that each port has sent in this trial, headers included."""

    def change(self, topology: Topology) -> None:
        """Apply the link states, rates and VM placement of `topology` until the trial ends."""


def check_transfer(src: str, dst: str, amount: float) -> None:
    """Raise `ValueError` unless `src` can send to `dst` with the size or rate `amount`."""
    if src == dst:
        raise ValueError(f"{src} cannot transfer to itself")
    if not amount >= 0:
        raise ValueError(f"the transfer from {src} to {dst} has the size or rate {amount}")


async def sleep_until(lab: Lab, time_s: float) -> None:
    """Sleep until the clock of `lab` reaches `time_s`."""
    if time_s > lab.now:
        await asyncio.sleep(time_s - lab.now)
