"""The write, read and sort steps that both real Hadoop and the model run."""

from typing import Literal, NamedTuple

from workloads.hadoop.apache.settings import HadoopSettings

CheckStep = Literal["write", "read", "sort"]


class CheckScenario(NamedTuple):
    """The steps of one check, and their sizes.

    Each client writes one file for every client, and then reads the files written for it. The sort
    has a one-block input file per map, which the clients write round-robin.
    """

    hadoop: HadoopSettings
    steps: tuple[CheckStep, ...]
    clients: list[str]
    file_bytes: int
    """The size of the file that one client writes for another."""
    map_count: int
    split_bytes: int
    reducer_count: int

    @property
    def needs_write(self) -> bool:
        """Whether the clients write their files. The read step needs them too."""
        return "write" in self.steps or "read" in self.steps

    def get_data_size(self, step: CheckStep) -> int:
        """Return the number of bytes that `step` processes, without replication."""
        if step == "sort":
            return self.map_count * self.split_bytes
        return len(self.clients) ** 2 * self.file_bytes
