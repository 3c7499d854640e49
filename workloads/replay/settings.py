"""The settings that the Replay workloads share."""

from typing import Annotated

from msgspec import Meta

from topologies.model import Topology
from topologies.units import Duration, Rate, Size
from workloads.network.ramp import Arrivals
from workloads.replay.client import ClientAttachment, attach_client
from workloads.replay.packing import Packing
from workloads.replay.platforms import HadoopPlatform, ReplayPlatform
from workloads.replay.transport import ClientTransport
from workloads.workload import Workload

TrafficRatio = Annotated[float, Meta(ge=0.0001, le=10)]
"""The paper's r: a job's traffic under Hadoop, divided by the size of its shard."""
TrafficRatios = Annotated[tuple[TrafficRatio, ...], Meta(min_length=1, max_length=30)]


class PackingWorkload(Workload, frozen=True, kw_only=True):
    """The settings of all three workloads."""

    window: Annotated[int, Meta(ge=1, le=1000)] = 10
    """The number of jobs in a window."""
    cap: Annotated[int, Meta(ge=1, le=10**6)] | None = None
    """The maximum number of jobs in a batch."""
    cache: Annotated[int, Meta(ge=0, le=10**6)] = 0
    """How many of the hottest shards are cached on the Replay node."""

    def create_packing(self, window_s: float | None = None) -> Packing:
        """Return the packing for these settings, with time windows if `window_s` is set."""
        return Packing(self.window, window_s, self.cap, self.cache)


class PlatformWorkload(PackingWorkload, frozen=True, kw_only=True):
    """The settings of the workloads that run both platforms on a lab."""

    shard: Size = Size(256e6)
    client: ClientAttachment = "rack"
    lines: Annotated[int, Meta(ge=1, le=16)] = 1
    line_rate: Rate | None = None
    """Defaults to the rate of the topology's slowest link."""
    circuits: bool = True
    cores: Annotated[int, Meta(ge=1, le=100_000)] = 32
    """The core count of the Replay node."""
    job_time: Duration = Duration(0.1)
    """The assumed computation time of one job, on either platform."""
    arrivals: Arrivals = "paced"

    def create_transport(self, topology: Topology, seed: int) -> ClientTransport:
        """Attach the client to `topology`, and place the shards according to `seed`."""
        client = attach_client(topology, self.client, self.lines, self.line_rate)
        return ClientTransport(client, client.shuffle_storage_workers(seed))

    def create_hadoop_platform(self, transport: ClientTransport, r: float) -> HadoopPlatform:
        """Return a Hadoop platform whose jobs each send `r` times a shard over `transport`."""
        return HadoopPlatform(transport, r * self.shard)

    def create_replay_platform(
        self, transport: ClientTransport, window_s: float | None = None
    ) -> ReplayPlatform:
        """Return a Replay platform on `transport`, with time windows if `window_s` is set."""
        packing = self.create_packing(window_s)
        return ReplayPlatform(
            transport, self.shard, packing, self.circuits, self.cores, self.job_time
        )
