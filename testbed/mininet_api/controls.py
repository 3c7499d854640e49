"""The methods that give the Python API what the commands can do to a running testbed."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mininet.node

from testbed.client import Client, PrivateDirectory, build_status
from testbed.control.counters import CounterRow, UtilizationMeter
from testbed.errors import TestbedError
from testbed.mininet_api.migrations import apply_migrations
from topologies.changes import TopologyChange
from topologies.errors import add_error_context
from topologies.parsing.spec import convert
from topologies.units import Duration
lazy from testbed.detection import inside, service
lazy from testbed.hadoop.actions import run_action
lazy from topologies.exporters.hadoop import Depth
lazy from workloads.detecting import DetectionRequest, DetectionResult
lazy from workloads.hadoop.apache.settings import HadoopSettings

type NodeOrName = mininet.node.Node | str


class TestbedControls:
    """A mixin for a `Mininet` whose `client` reaches a running testbed."""

    client: Client

    def change_link(
        self,
        a: NodeOrName,
        b: NodeOrName,
        *,
        state: str | None = None,
        rate: str | None = None,
        delay: str | float | None = None,
        loss: str | float | None = None,
    ) -> None:
        """Set the given values on the links between `a` and `b`, and update the routes.

        `state` is `down` or `up`. `rate` and `delay` are the real cluster's, such as `10Gbit` and
        `50us`. `loss` is a probability, or a text such as `1%`.
        """
        link = [str(a), str(b)]
        self._apply_change(link=link, state=state, rate=rate, delay=delay, loss=loss)

    def disconnect_node(self, node: NodeOrName) -> None:
        """Set every link of `node` down. If it is a VM, its host's other VMs are not affected."""
        self._apply_change(node=str(node), state="down")

    def reconnect_node(self, node: NodeOrName) -> None:
        """Set every link of `node` up, except those to nodes that are disconnected."""
        self._apply_change(node=str(node), state="up")

    def migrate_vm(self, vm: NodeOrName, host: NodeOrName) -> None:
        """Migrate `vm` to `host`. It keeps its address, processes and connections."""
        self._apply_change(migrate=[str(vm), str(host)])
        apply_migrations(self)  # The testbed may stop before the next read.

    def add_private_directories(
        self, node: NodeOrName, directories: Sequence[PrivateDirectory]
    ) -> None:
        """Mount `directories` for all processes of `node`, which must not have run any yet."""
        self.client.add_private_directories(str(node), directories)

    def detect_topology(
        self,
        *,
        dump: str | Path | None = None,
        out: str | Path | None = None,
        depth: Depth = "host",
        **options: object,
    ) -> DetectionResult:
        """Detect each worker's rack and host. All arguments are options of the `detect` command.

        Workers that cannot be located are in the result's `failures`. With `out`, they raise.
        """
        with add_error_context("depth"):
            depth = convert(depth, Depth)  # type: ignore[arg-type]
        request = convert(options, DetectionRequest)
        request = inside.resolve_request(request, Path(dump) if dump else None)
        result = inside.detect(self.client, request)
        if out and result.failures:
            raise TestbedError(f"nothing was written to {out}: cannot locate {result.failures}")
        if out:
            service.write_files(Path(out).absolute(), result.places, depth, counts_requests=False)
        return result

    def get_status(self) -> dict[str, Any]:
        """Return what `status --json` prints. Raise if a daemon of the data plane has exited."""
        self.client.check_health()
        return build_status(self.client.name, self.client.get_setup())

    def measure_utilization(self, duration: str | float = 1) -> list[CounterRow]:
        """Return the counters after `duration`, with each port's utilization during it as `use`."""
        with add_error_context("duration"):
            duration_s = Duration.parse(duration)
        scale = self.client.get_setup().scale
        meter = UtilizationMeter(self.client.read_counter_rows(), scale)
        start_s = time.monotonic()
        time.sleep(duration_s)
        rows = self.client.read_counter_rows()
        utilizations = meter.add_sample(rows, time.monotonic() - start_s)
        return [row | {"use": use} for row, use in zip(rows, utilizations, strict=True)]

    def read_log(self) -> str:
        """Return the log of the supervisor and the transfer engines."""
        return self.client.read_log()

    def read_controller_log(self) -> str:
        """Return the OpenFlow controller's output."""
        return self.client.read_controller_log()

    def restart_controller(self) -> None:
        """Restart the OpenFlow controller, and return when all switches have its rules."""
        self.client.restart_controller()

    def start_hadoop(self, **options: object) -> dict[str, Any]:
        """Start Hadoop with the `options` of `hadoop start`, and return its status."""
        return dict(run_action(self.client, "start", convert(options, HadoopSettings))["status"])

    def get_hadoop_status(self) -> dict[str, Any]:
        """Return what `hadoop status --json` prints, and the logs of failed daemons as `failures`."""
        result = run_action(self.client, "status")
        return {**result["status"], "failures": result["failures"]}

    def wait_for_hadoop(self) -> None:
        """Wait until YARN has no unfinished application. Raise if the last one failed."""
        run_action(self.client, "wait")

    def stop_hadoop(self) -> None:
        """Kill Hadoop's daemons and containers, and delete its data."""
        run_action(self.client, "stop")

    def _apply_change(self, **fields: object) -> None:
        self.client.apply_change(convert(fields, TopologyChange))
