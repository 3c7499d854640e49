"""Run outside programs in a lab, and estimate their demand."""

import asyncio
import signal
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any

from topologies.model import TIERS, Tier, Topology
from workloads.lab import CommandResult, Lab, TrialError
from workloads.workload import Demand

TIMEOUT_S = 3600
MAX_QUOTED_LINES, MAX_QUOTED_CHARACTERS = 8, 2000


class CommandFailedError(TrialError):
    def __init__(self, node: str, program: str, result: CommandResult) -> None:
        outcome = f"exited with status {result.status}"
        if result.status < 0:
            outcome = f"was terminated by signal {-result.status}"
        if result.status == -signal.SIGKILL:
            outcome += ", as at its timeout"
        lines = (result.stderr or result.stdout).strip().splitlines()
        last_lines = [line for line in lines if not line.startswith("\t")][-MAX_QUOTED_LINES:]
        quoted = ": " + " | ".join(last_lines)[-MAX_QUOTED_CHARACTERS:] if last_lines else ""
        super().__init__(f"{program} in {node} {outcome}{quoted}")


async def run_checked(lab: Lab, node: str, label: str, argv: Sequence[str], stdin: str = "") -> str:
    """Run `argv` in `node` of `lab` with `stdin`, and return its output. Errors name `label`."""
    result = await lab.command(node, argv, stdin, TIMEOUT_S)
    if result.status:
        raise CommandFailedError(node, label, result)
    return result.stdout


async def run_concurrently[T](coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Return the results of `coroutines`. The first failure cancels the others."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(coroutine) for coroutine in coroutines]
    return [task.result() for task in tasks]


def sum_bytes_by_tier(lab: Lab) -> dict[Tier, float]:
    """Return the bytes that the ports of each tier of `lab` have sent."""
    sent = lab.sent_bytes()
    return {tier: sum(count for port, count in sent.items() if port.tier == tier) for tier in TIERS}


def estimate_program_demand(topology: Topology, nodes: Iterable[str]) -> Demand:
    """Return the demand if each machine of `topology` with one of `nodes` saturates its links."""
    hosts = {topology.host_of(node) for node in nodes} & set(topology.endpoints)
    machines = hosts or topology.endpoints
    link_rates = [port.rate_bps for host in machines for port in topology.adapters_of[host]]
    flow_bps = max(*link_rates, *(topology.node(host).loopback_bps or 0 for host in machines))
    return Demand(max(sum(link_rates), flow_bps), flow_bps, None, runs_programs=True)
