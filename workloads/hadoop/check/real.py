"""The check scenario on real Hadoop, with verification of the data that is read and sorted."""

import hashlib
from itertools import product

from topologies.exporters.hadoop import format_site_xml
from workloads.detecting import get_coordinator
from workloads.hadoop.apache import control
from workloads.hadoop.apache.reports import (
    JOB_HISTORY_GLOB,
    parse_map_locations,
    parse_replica_locations,
)
from workloads.hadoop.check.metrics import CheckMetricsCollector
from workloads.hadoop.check.records import check_sorted, generate_records
from workloads.hadoop.check.scenario import CheckScenario
from workloads.lab import Lab
from workloads.programs import run_checked, run_concurrently
from workloads.workload import Outcome

ENTER_TEMP_DIRECTORY = "cd $(mktemp -d -p /run/testbed/hadoop/tmp) && trap 'rm -r $PWD' EXIT"
PUT_SCRIPT = (
    f'{ENTER_TEMP_DIRECTORY} && split -d -a 6 -b "$1"'
    ' && hdfs dfs -D dfs.blocksize="$2" -put -d $PWD "$3"'
)
"""Splits stdin into files of $1 bytes, and stores them with block size $2 in HDFS directory $3."""
DIGEST_SCRIPT = 'hdfs dfs -cat "$1" | sha256sum'
SUBMIT_SCRIPT = f"{ENTER_TEMP_DIRECTORY} && cat >job.xml && mapred job -submit job.xml"

SORT_JOB_PROPERTIES = {
    # Hadoop's default mapper and reducer are identity functions, and the shuffle sorts the records.
    "mapreduce.job.name": "sort",
    "mapreduce.job.inputformat.class": "org.apache.hadoop.mapreduce.lib.input.KeyValueTextInputFormat",
    "mapreduce.job.output.key.class": "org.apache.hadoop.io.Text",
    "mapreduce.job.output.value.class": "org.apache.hadoop.io.Text",
    "mapreduce.input.fileinputformat.inputdir": "/input/*",
    "mapreduce.output.fileoutputformat.outputdir": "/sorted",
}


async def run_real_hadoop(scenario: CheckScenario, seed: int, lab: Lab) -> Outcome:
    """Start Hadoop in `lab`, run `scenario` on data generated from `seed`, and stop Hadoop."""
    runner = _RealHadoopRunner(scenario, seed, lab)
    await control.start_hadoop(lab, scenario.hadoop)
    try:
        await runner.run_on_master("hdfs", "dfs", "-mkdir", "/written", "/input")
        if scenario.needs_write:
            await runner.write_and_read()
        if "sort" in scenario.steps:
            await runner.run_sort()
    finally:
        await control.stop_hadoop(lab)
    return Outcome(runner.collector.metrics)


class _RealHadoopRunner:
    def __init__(self, scenario: CheckScenario, seed: int, lab: Lab) -> None:
        self._scenario = scenario
        self._seed = seed
        self._lab = lab
        self.collector = CheckMetricsCollector(lab, scenario)

    async def run_on_master(self, *argv: str) -> str:
        """Run `argv` on the master node, and return its stdout."""
        description = f"`{' '.join(argv[:3])}`"
        return await run_checked(self._lab, get_coordinator(self._lab.topology), description, argv)

    async def write_and_read(self) -> None:
        """Write one file for each pair of clients, record its placement, and read it back."""
        scenario = self._scenario
        indices = range(len(scenario.clients))
        contents = {
            (writer, reader): generate_records(scenario.file_bytes, self._seed, writer, reader)
            for writer, reader in product(indices, indices)
        }
        with self.collector.count_bytes("write"):
            await run_concurrently(
                self._put_files(
                    node,
                    [contents[writer, reader] for reader in indices],
                    round(scenario.hadoop.block_size),
                    f"/written/{writer:06}",
                )
                for writer, node in enumerate(scenario.clients)
            )
        await self._record_placement()
        if "read" in scenario.steps:
            with self.collector.count_bytes("read"):
                await run_concurrently(
                    self._verify_files(
                        node,
                        f"/written/*/x{reader:06}",
                        [contents[writer, reader] for writer in indices],
                    )
                    for reader, node in enumerate(scenario.clients)
                )

    async def run_sort(self) -> None:
        """Write the sort's input, run the job, record its map locality, and verify its output."""
        scenario, lab = self._scenario, self._lab
        splits = [
            generate_records(scenario.split_bytes, self._seed, index)
            for index in range(scenario.map_count)
        ]
        await run_concurrently(
            self._put_files(
                node,
                splits[index :: len(scenario.clients)],
                scenario.split_bytes,
                f"/input/{index}",
            )
            for index, node in enumerate(scenario.clients[: scenario.map_count])
        )
        job_xml = format_site_xml(
            SORT_JOB_PROPERTIES | {"mapreduce.job.reduces": str(scenario.reducer_count)}
        )
        master = get_coordinator(lab.topology)
        with self.collector.count_bytes("sort"):
            await self._run_script(master, "the sort", SUBMIT_SCRIPT, stdin=job_xml)
            await control.wait_until_idle(lab)
        history = await self.run_on_master("hdfs", "dfs", "-cat", JOB_HISTORY_GLOB)
        self.collector.record_map_locality(parse_map_locations(history, lab.topology))
        output = await self.run_on_master("hdfs", "dfs", "-cat", "/sorted/part-*")
        check_sorted("".join(splits), output, scenario.reducer_count)

    async def _record_placement(self) -> None:
        fsck_output = await self.run_on_master(
            "hdfs", "fsck", "/written", "-files", "-blocks", "-locations"
        )
        placements = []
        for path, blocks in parse_replica_locations(fsck_output, self._lab.topology).items():
            writer_index = int(path.split("/")[2])  # The path is /written/WRITER/xREADER.
            placements += [(self._scenario.clients[writer_index], replicas) for replicas in blocks]
        self.collector.record_placement(placements)

    async def _put_files(
        self, node: str, contents: list[str], block_size: int, directory: str
    ) -> None:
        """Store `contents`, which have equal sizes, as files in the HDFS `directory`."""
        arguments = str(len(contents[0])), str(block_size), directory
        await self._run_script(node, "the write", PUT_SCRIPT, *arguments, stdin="".join(contents))

    async def _verify_files(self, node: str, pattern: str, expected_contents: list[str]) -> None:
        output = await self._run_script(node, "the read", DIGEST_SCRIPT, pattern)
        digest = output.split()[0]
        expected_digest = hashlib.sha256("".join(expected_contents).encode()).hexdigest()
        if digest != expected_digest:
            raise ValueError(
                f"{node} read {pattern} with SHA-256 {digest}; expected {expected_digest}"
            )

    async def _run_script(
        self, node: str, description: str, script: str, *arguments: str, stdin: str = ""
    ) -> str:
        argv = ["sh", "-c", script, "sh", *arguments]
        return await run_checked(self._lab, node, description, argv, stdin)
