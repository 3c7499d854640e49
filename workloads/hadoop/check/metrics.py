"""The metrics by which real Hadoop and the model are compared."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean

from topologies.model import LOCALITIES
from topologies.parsing.spec import normalize_key
from workloads.hadoop.check.scenario import CheckScenario, CheckStep
from workloads.hadoop.hdfs import find_best_locality
from workloads.lab import Lab
from workloads.programs import sum_bytes_by_tier
from workloads.workload import Value

PLACEMENT_LABELS = {
    "on_writer_share": "a replica on the writer",
    "on_writers_host_share": "a replica on the writer's host",
    "two_in_writers_rack_share": "two or more replicas in the writer's rack",
    "two_racks_share": "replicas in two or more racks",
    "shared_host_share": "two replicas on one host",
    "too_few_share": "fewer replicas than requested",
}
"""For each column, the property of a block whose frequency it stores."""
MAP_FRACTION_COLUMNS = {
    locality: f"maps_{normalize_key(locality)}_share" for locality in LOCALITIES
}


class CheckMetricsCollector:
    """Collects the `metrics` of one run of `scenario` on `lab`."""

    def __init__(self, lab: Lab, scenario: CheckScenario) -> None:
        self._lab = lab
        self._scenario = scenario
        self.metrics: dict[str, Value] = {}

    @contextmanager
    def count_bytes(self, step: CheckStep) -> Iterator[None]:
        """Record the bytes per tier sent inside the `with` block, if the scenario has `step`."""
        initial_bytes = sum_bytes_by_tier(self._lab)
        yield
        if step in self._scenario.steps:
            self.metrics[f"{step}_data_bytes"] = self._scenario.get_data_size(step)
            for tier, sent_bytes in sum_bytes_by_tier(self._lab).items():
                self.metrics[f"{step}_{tier}_bytes"] = round(sent_bytes - initial_bytes[tier])

    def record_placement(self, blocks: Sequence[tuple[str, Sequence[str]]]) -> None:
        """Record the placement of `blocks`, each a pair of its writer and its replicas."""
        rows = [self._classify_block(writer, replicas) for writer, replicas in blocks]
        self.metrics["written_blocks"] = len(blocks)
        for column in PLACEMENT_LABELS:
            self.metrics[column] = fmean(row[column] for row in rows)

    def record_map_locality(self, maps: Sequence[tuple[str, Sequence[str]]]) -> None:
        """Record the locality of `maps`, each a pair of its node and the replicas of its input."""
        counts = Counter(
            find_best_locality(node, replicas, self._lab.topology) for node, replicas in maps
        )
        if counts[None]:
            raise ValueError(f"{counts[None]} of {len(maps)} maps have no input replica")
        for locality, column in MAP_FRACTION_COLUMNS.items():
            self.metrics[column] = counts[locality] / len(maps)

    def _classify_block(self, writer: str, replicas: Sequence[str]) -> dict[str, bool]:
        topology = self._lab.topology
        hosts = [topology.host_of(node) for node in replicas]
        racks = [topology.rack_of(node) for node in replicas]
        return {
            "on_writer_share": writer in replicas,
            "on_writers_host_share": topology.host_of(writer) in hosts,
            "two_in_writers_rack_share": racks.count(topology.rack_of(writer)) > 1,
            "two_racks_share": len(set(racks)) > 1,
            "shared_host_share": len(set(hosts)) < len(hosts),
            "too_few_share": len(replicas) < self._scenario.hadoop.replication,
        }
