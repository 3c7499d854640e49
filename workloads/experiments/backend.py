"""The choice of back end, and whether it can run a plan."""

from typing import Literal

from topologies.errors import InputError
from topologies.model import Topology
from workloads.experiments.data_plane import DataPlaneSpec
from workloads.experiments.events import Event
from workloads.lab import SharingModel
from workloads.memory.limits import NeedsEmulationError, check_lossless
from workloads.workload import Demand

BackendName = Literal["emulation", "simulation"]


class BackendSpec(DataPlaneSpec, frozen=True):
    backend: BackendName = "emulation"
    sharing: SharingModel = "max-min"

    def check_sharing(self) -> None:
        """Raise `InputError` if the back end lacks the sharing model."""
        if self.backend == "emulation" and self.sharing != "max-min":
            raise InputError(
                f"the emulation does not support `sharing: {self.sharing}`: use --backend simulation"
            )

    def check_features(self, demand: Demand, topology: Topology, events: list[Event]) -> None:
        """Raise `InputError` if the back end cannot serve `demand` on `topology` with `events`."""
        if self.backend == "emulation":
            return
        if demand.runs_programs:
            raise NeedsEmulationError("outside programs, which this workload runs")
        if app := self.app or self.controller:
            raise NeedsEmulationError(f"OpenFlow apps, such as {app.name}")
        check_lossless(topology)
        for event in events:
            if event.loss:
                raise NeedsEmulationError(f"`loss`, which the event at {event.at} sets")
