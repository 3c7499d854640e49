"""One run of a scenario on real Hadoop, and several on the model."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal, get_args

from msgspec import Meta

from analysis.findings import Section
from analysis.results import Part
from topologies.errors import InputError, add_error_context
from topologies.model import Topology
from topologies.parsing.spec import Count
from topologies.units import Size
from workloads.hadoop.apache.distribution import find_distribution
from workloads.hadoop.apache.settings import HadoopSettings, check_block_size
from workloads.hadoop.check.modelled import run_model
from workloads.hadoop.check.real import run_real_hadoop
from workloads.hadoop.check.report import build_section
from workloads.hadoop.check.scenario import CheckScenario, CheckStep
from workloads.hadoop.deployment import DeploymentMode, Replication
from workloads.programs import estimate_program_demand
from workloads.workload import Demand, NotApplicableError, Plan, Trial, Workload

MAX_STEP_BYTES = Size(2**31)
"""The limit on the data of one step. Several copies of it are held in memory."""
MAX_MODEL_RUNS = 100


class HadoopCheck(Workload, frozen=True, kw_only=True):
    """Runs the same `steps` on real Hadoop and on the model, to compare their byte counts."""

    steps: Annotated[tuple[CheckStep, ...], Meta(min_length=1)] = get_args(CheckStep)
    mode: DeploymentMode = "default"
    node_groups: bool = True
    yarn_racks: Literal["racks", "hosts"] = "racks"
    replication: Replication = 3
    containers: Annotated[int, Meta(ge=1, le=100)] = 1
    locality_delay: Count = 40
    blocks: Annotated[int, Meta(ge=1)] = 2048
    """The number of blocks to write and read, rounded up to a multiple of the client pairs."""
    block_size: Size = Size(2**17)
    """Also applies to the sort's output. Many small blocks reduce the sampling error."""
    maps: Annotated[int, Meta(ge=1, le=1000)] = 32
    split_size: Size = Size(2**22)
    """The input size of one map."""
    model_runs: Annotated[int, Meta(ge=2, le=MAX_MODEL_RUNS)] = 10

    def plans(self, topology: Topology, seed: int) -> Sequence[Plan]:
        """Plan one real trial on `topology`, and `model_runs` trials with seeds from `seed`."""
        scenario = self.create_scenario(topology)
        find_distribution()  # Fail during planning if Hadoop is not installed.
        real_trial = Trial(
            {"system": "real"}, partial(run_real_hadoop, scenario, seed), counts_bytes=True
        )
        model_trials = [
            Trial({"system": "model"}, partial(run_model, scenario, seed * MAX_MODEL_RUNS + index))
            for index in range(self.model_runs)
        ]
        return [
            Plan([real_trial], estimate_program_demand(topology, topology.workers)),
            Plan(model_trials, Demand(0, 0, None)),
        ]

    def create_scenario(self, topology: Topology) -> CheckScenario:
        """Validate the settings against `topology`, and return their scenario."""
        if self.yarn_racks == "hosts" and len(topology.racks) > 1:
            raise NotApplicableError(
                "With `yarn_racks: hosts`, YARN follows the Hadoop-Virt locality order only on one"
                f" rack, and {topology.name} has {len(topology.racks)}."
            )
        with add_error_context("split_size"):
            check_block_size(self.split_size)
        hadoop = HadoopSettings(
            mode=self.mode,
            node_groups=self.node_groups,
            yarn="sort" in self.steps,
            yarn_racks=self.yarn_racks,
            containers=self.containers,
            locality_delay=self.locality_delay,
            block_size=self.block_size,
            replication=self.replication,
            properties={
                # Keep the history server from moving the job history while it is read.
                "mapreduce.jobhistory.move.interval-ms": str(10**9),
                # DataNode load here only reflects that the JVMs share a few cores.
                "dfs.namenode.redundancy.considerLoad": "false",
                # The default of 3.5.0, which the model follows, also for other releases.
                "yarn.scheduler.capacity.schedule-asynchronously.enable": "true",
            },
        )
        hadoop.create_deployment(topology)  # Validates the settings.
        # Without YARN that deployment has no NodeManagers, so the clients come from the model's.
        clients = list(hadoop.build_model_config().create_deployment(topology).containers)
        scenario = CheckScenario(
            hadoop=hadoop,
            steps=self.steps,
            clients=clients,
            file_bytes=math.ceil(self.blocks / len(clients) ** 2) * round(self.block_size),
            map_count=self.maps,
            split_bytes=round(self.split_size),
            reducer_count=len(clients) * self.containers,
        )
        for step in self.steps:
            size = Size(scenario.get_data_size(step))
            if size > MAX_STEP_BYTES:
                raise InputError(
                    f"step `{step}` has {size} of data, and the limit is {MAX_STEP_BYTES}"
                )
        return scenario

    @classmethod
    def findings(cls, part: Part) -> Section:
        """Return the report section for `part`."""
        return build_section(part)
