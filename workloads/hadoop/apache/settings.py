"""The deployment settings of real Hadoop."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from topologies.errors import InputError, format_value
from topologies.model import Topology
from topologies.parsing.spec import Count, Spec
from topologies.units import Size
from workloads.detecting import get_coordinator
from workloads.hadoop.deployment import Config, Deployment, DeploymentMode, Replication

BYTES_PER_CHECKSUM = 512
MIN_BLOCK_SIZE = Size(2**16)
_HOST_NAME = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z]([a-z0-9-]*[a-z0-9])?)*")


class HadoopSettings(Spec, frozen=True, kw_only=True):
    mode: DeploymentMode = "default"
    node_groups: bool = True
    """Whether HDFS uses hosts as node groups, in addition to racks."""
    yarn: bool = True
    yarn_racks: Literal["racks", "hosts"] = "racks"
    """What YARN, which does not support node groups, is given as its racks."""
    mapping: Literal["script", "table"] = "script"
    containers: Annotated[int, Meta(ge=1, le=100)] = 1
    """Concurrent tasks per NodeManager."""
    locality_delay: Count = 40
    block_size: Size = Size(2**24)
    replication: Replication = 3
    properties: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    """Hadoop properties, which override the generated ones."""

    def __post_init__(self) -> None:
        check_block_size(self.block_size)
        for key, value in self.properties.items():
            if not (key.strip() and (key + value).isprintable()):
                raise InputError(
                    f"the Hadoop property {format_value(key)} has the value {format_value(value)};"
                    " expected a non-empty name, and printable text only"
                )

    def build_model_config(self) -> Config:
        """Return the equivalent configuration of the Hadoop model, for Hadoop 3.5.0."""
        return Config(
            mode=self.mode,
            containers_per_node=self.containers,
            block_size=self.block_size,
            replication=self.replication,
            scheduler="asynchronous",
            locality_delay=self.locality_delay,
        )

    def create_deployment(self, topology: Topology) -> Deployment:
        """Assign daemons to the workers of `topology`, or raise InputError or NotApplicableError."""
        containers, datanodes = self.build_model_config().create_deployment(topology)
        for name in (get_coordinator(topology), *containers, *datanodes):
            if not _HOST_NAME.fullmatch(name.lower()):
                raise InputError(
                    f"Hadoop cannot use {name!r} as a host name: rename the worker, with letters,"
                    " digits and inner hyphens only"
                )
        return Deployment(containers if self.yarn else {}, datanodes)


def check_block_size(size: Size) -> None:
    """Raise InputError unless HDFS accepts `size` as a block size."""
    if size < MIN_BLOCK_SIZE or size % BYTES_PER_CHECKSUM:
        raise InputError(
            f"the block size is {size:,.0f} bytes; expected a multiple of {BYTES_PER_CHECKSUM} bytes"
            " and at least 64KiB, such as 16MiB"
        )
