"""The `command` workload: run a user's program in the nodes, optionally on Apache Hadoop."""

import asyncio
import shlex
import time
from collections.abc import Sequence
from functools import partial

from analysis.findings import Section
from analysis.results import Part
from topologies.errors import InputError, add_error_context, format_value
from topologies.model import Topology
from topologies.parsing.host_lists import expand_host_list
from topologies.parsing.spec import Spec, normalize_key
from topologies.units import Duration
from workloads.detecting import get_coordinator
from workloads.hadoop.apache import control
from workloads.hadoop.apache.distribution import find_distribution
from workloads.hadoop.apache.settings import HadoopSettings
from workloads.lab import CommandResult, Lab
from workloads.network.command.report import build_section
from workloads.programs import CommandFailedError, estimate_program_demand, run_concurrently
from workloads.workload import Outcome, Plan, Trial, Workload

MAX_OUTPUT_LENGTH = 1_000_000
"""Only this many final characters of stdout and of stderr are stored."""


class Program(Spec, frozen=True, kw_only=True):
    """A command and the nodes that run it."""

    command: str | tuple[str, ...]
    """A command line for `sh`, or a program and its arguments."""
    nodes: tuple[str, ...] = ()
    """The nodes that run it concurrently, or `all` for every worker. Default: the master."""

    def __post_init__(self) -> None:
        arguments = (self.command,) if isinstance(self.command, str) else self.command
        if not arguments or not arguments[0].strip():
            raise InputError("`command` is empty")
        if any("\0" in argument for argument in arguments):
            raise InputError(f"`command` contains a null character: {format_value(self.command)}")

    def resolve_nodes(self, topology: Topology) -> list[str]:
        """Return the names of the nodes of `topology` that run the program."""
        is_all = [normalize_key(node) for node in self.nodes] == ["all"]
        if is_all and self.nodes[0] not in topology.by_name:
            return [worker for worker in topology.workers if worker != topology.master]
        with add_error_context("nodes"):
            names = dict.fromkeys(expand_host_list(self.nodes))
            node_names = [topology.node(name).name for name in names]
        return node_names or [get_coordinator(topology)]

    async def run_in_node(self, node: str, lab: Lab, seed: int, timeout_s: float) -> CommandResult:
        """Run the program in `node` of `lab`, with `seed` as TESTBED_SEED, for at most `timeout_s`.

        Raise `CommandFailed` if its exit status is not 0.
        """
        # A list also goes through the shell: `env` would parse a program name with = as a variable.
        line = self.command if isinstance(self.command, str) else f"exec {shlex.join(self.command)}"
        argv = ["env", f"TESTBED_SEED={seed}", "sh", "-c", line]
        result = await lab.command(node, argv, timeout_s=timeout_s)
        if result.status:
            raise CommandFailedError(node, format_value(line), result)
        return result


class Command(Workload, frozen=True, kw_only=True):
    """Time a program and count its traffic. `command` and `nodes` are those of `Program`."""

    command: str | tuple[str, ...]
    nodes: tuple[str, ...] = ()
    hadoop: bool | HadoopSettings = False
    """Apache Hadoop to start first, and to stop at the end."""
    before: tuple[Program, ...] = ()
    """Run sequentially, in a separate trial. Likewise `after`."""
    after: tuple[Program, ...] = ()
    servers: tuple[Program, ...] = ()
    """Started just before the command, and terminated when it exits."""
    server_wait: Duration = Duration(1)
    timeout: Duration = Duration(3600)
    """For each program. Both durations are wall-clock time."""

    def plan(self, topology: Topology, seed: int) -> Plan:
        """Plan the trials `before`, `command` and `after` on `topology`. Programs get `seed`."""
        main_program = Program(command=self.command, nodes=self.nodes)
        if not self.timeout:
            raise InputError(f"`timeout` is {self.timeout}; it must be above zero")
        for program in (*self.before, *self.after):
            program.resolve_nodes(topology)  # rejects unknown nodes before anything runs
        active_nodes = [
            node
            for program in (main_program, *self.servers)
            for node in program.resolve_nodes(topology)
        ]
        hadoop = HadoopSettings() if self.hadoop is True else self.hadoop or None
        if hadoop:
            with add_error_context("hadoop"):
                hadoop.create_deployment(topology)
                find_distribution()
        steps = [("command", partial(self._run_command_step, main_program, seed))]
        if hadoop or self.before:
            steps.insert(0, ("before", partial(self._run_before_step, hadoop, seed)))
        if hadoop or self.after:
            steps.append(("after", partial(self._run_after_step, seed)))
        trials = [Trial({"step": step}, run, counts_bytes=True) for step, run in steps]
        demand = estimate_program_demand(topology, topology.workers if hadoop else active_nodes)
        return Plan(trials, demand)

    async def _run_before_step(self, hadoop: HadoopSettings | None, seed: int, lab: Lab) -> Outcome:
        if hadoop:
            await control.start_hadoop(lab, hadoop)
        return await self._run_sequentially(self.before, seed, lab)

    async def _run_after_step(self, seed: int, lab: Lab) -> Outcome:
        try:
            return await self._run_sequentially(self.after, seed, lab)
        finally:
            if self.hadoop:
                await control.stop_hadoop(lab)

    async def _run_command_step(self, main_program: Program, seed: int, lab: Lab) -> Outcome:
        async with asyncio.TaskGroup() as group:
            servers = [
                group.create_task(
                    server.run_in_node(node, lab, seed, self.timeout + self.server_wait)
                )
                for server in self.servers
                for node in server.resolve_nodes(lab.topology)
            ]
            if servers:
                await lab.command(
                    get_coordinator(lab.topology),
                    ["sleep", f"{self.server_wait:f}"],
                    timeout_s=self.timeout,
                )
            outcome = await self._run_sequentially([main_program], seed, lab)
            for task in servers:
                task.cancel()
        return outcome

    async def _run_sequentially(self, programs: Sequence[Program], seed: int, lab: Lab) -> Outcome:
        start_s, start_wall_s = lab.now, time.monotonic()
        outputs = []
        for program in programs:
            nodes = program.resolve_nodes(lab.topology)
            results = await run_concurrently(
                program.run_in_node(node, lab, seed, self.timeout) for node in nodes
            )
            outputs += [
                {
                    "node": node,
                    "stdout": stdout[-MAX_OUTPUT_LENGTH:],
                    "stderr": stderr[-MAX_OUTPUT_LENGTH:],
                }
                for node, (_, stdout, stderr) in zip(nodes, results, strict=True)
            ]
        times = {"wall_time_s": time.monotonic() - start_wall_s, "scaled_time_s": lab.now - start_s}
        return Outcome(times, {"outputs": outputs}) if programs else Outcome({})

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Build the report section for `part`."""
        return build_section(part)
