"""Real Hadoop in the workers. Only HDFS is quick enough for every run of the tests."""

import json
import os
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

import analysis
from testbed.client import Client
from testbed.control import address
from testbed.polling import wait_until
from topologies.exporters.hadoop import format_site_xml
from topologies.locations import WorkerLocation, find_misplaced_workers, get_worker_locations
from workloads.hadoop.apache.distribution import find_distribution
from workloads.hadoop.apache.reports import (
    JOB_HISTORY_GLOB,
    parse_map_locations,
    parse_replica_locations,
)
from workloads.hadoop.check.records import generate_records
from workloads.hadoop.check.report import compare_tier_bytes

pytestmark = pytest.mark.timeout(1800)

TWO_RACKS = """
rate: 1Gbit
switches: [left, right]
links: [[left, right]]
hosts:
  - {name: h1, switch: left, vms: [a]}
  - {name: h2, switch: right, vms: [b, c]}
metal:
  - {name: d, switch: right}
"""
BLOCK_COUNT, BLOCK_BYTES = 40, 2**16
CONSIDER_LOAD = "dfs.namenode.redundancy.considerLoad"
"""With it, a heartbeat during a write excludes a busy DataNode, and three hosts have no spare."""


class HadoopTestbed:
    def __init__(self, cli, name):
        self.cli, self.name = cli, name
        self.topology = Client(name).get_setup().topology

    def run_hadoop(self, action, *options, **keywords):
        return self.cli("hadoop", action, "--name", self.name, *options, timeout=900, **keywords)

    def run(self, node, *argv, **keywords):
        return self.cli("exec", "--name", self.name, node, "--", *argv, **keywords).stdout

    def read_locations(self):
        locations = []
        for line in self.run("d", "hdfs", "dfsadmin", "-printTopology").splitlines():
            if line.startswith("Rack: "):
                rack, *host = line.split("/")[1:]
            elif match := re.match(r"\s+([\d.]+):\d+ \((\w+)\)", line):
                locations.append(WorkerLocation(match[2], match[1], rack, "".join(host)))
        return locations

    def write_file_and_locate_blocks(self, text):
        self.run(
            "a", "hdfs", "dfs", f"-Ddfs.blocksize={BLOCK_BYTES}", "-put", "-", "/f", input=text
        )
        fsck = self.run("a", "hdfs", "fsck", "/f", "-files", "-blocks", "-locations")
        blocks = parse_replica_locations(fsck, self.topology)["/f"]
        assert [len(replicas) for replicas in blocks] == [3] * BLOCK_COUNT
        return [set(map(self.topology.host_of, replicas)) for replicas in blocks]


@pytest.fixture
def cluster(cli, name, tmp_path):
    (tmp_path / "fabric.yaml").write_text(TWO_RACKS)
    cli("up", "fabric.yaml", "--name", name)
    return HadoopTestbed(cli, name)


def list_pids(cluster):
    """Return the PIDs of the processes of `cluster`, in the machine's PID namespace."""
    namespace = cluster.run("a", "readlink", "/proc/self/ns/pid").strip()
    links = Path("/proc").glob("[0-9]*/ns/pid")
    return [link.parts[2] for link in links if os.path.realpath(link).endswith(namespace)]


def test_hdfs_uses_node_groups_and_survives_host_failure(cluster):
    cluster.run_hadoop("start", "--no-yarn", "-D", f"{CONSIDER_LOAD}=false")
    assert not find_misplaced_workers(
        cluster.read_locations(), get_worker_locations(cluster.topology)
    )
    text = generate_records(BLOCK_COUNT * BLOCK_BYTES, 1)
    assert all(len(hosts) == 3 for hosts in cluster.write_file_and_locate_blocks(text))

    client = Client(cluster.name)
    client.change(cluster.topology.with_nodes_down("h2"), client.get_setup().scale)
    contents = cluster.run("d", "hdfs", "dfs", "-cat", "/f", "/topology.table")
    assert contents[: len(text)] == text
    assert len(contents[len(text) :].splitlines()) == 4

    pids = list_pids(cluster)
    assert len(pids) > 5
    cluster.cli("down", "--name", cluster.name)
    assert not [pid for pid in pids if Path(f"/proc/{pid}/exe").exists()]


@pytest.mark.parametrize(
    "source",
    [pytest.param(name, marks=pytest.mark.slow) for name in ("export", "detect", "single-file")],
)
def test_exported_configuration_enables_node_groups(cluster, tmp_path, source):
    """Restart the NameNode with site files that are assembled as docs/exports.md describes."""
    directory = tmp_path / "conf"
    (directory / "webapps/hdfs").mkdir(parents=True)

    def export(format_name):
        options = "--format", format_name, "--folder", directory
        return cluster.cli("topology", "export", "fabric.yaml", *options).stdout

    if source == "detect":
        cluster.cli("detect", "--name", cluster.name, "--method", "mapreduce", "--out", directory)
        exported = [(directory / f"topology-{k}-site.xml").read_text() for k in ("core", "hdfs")]
    else:
        (directory / "topology.sh").write_text(export("hadoop-script"))
        (directory / "topology.sh").chmod(0o755)
        if source == "export":
            exported = [export("hadoop-core-site"), export("hadoop-hdfs-site")]
        else:
            exported = [export("hadoop-config"), format_site_xml({})]
    sites = {
        "core-site.xml": {
            "fs.defaultFS": f"hdfs://{cluster.topology.node('a').ip}:8020",
            "hadoop.tmp.dir": "/run/testbed/hadoop/data/a",
        },
        "hdfs-site.xml": {
            "dfs.namenode.fs-limits.min-block-size": str(BLOCK_BYTES),
            "dfs.namenode.safemode.extension": "0",
            CONSIDER_LOAD: "false",
        },
    }
    for (file_name, properties), xml in zip(sites.items(), exported, strict=True):
        root = ElementTree.XML(format_site_xml(properties))
        root.extend(ElementTree.XML(xml))
        ElementTree.ElementTree(root).write(directory / file_name)

    cluster.run_hadoop("start", "--no-yarn", "--no-node-groups")
    daemons = json.loads(cluster.run_hadoop("status", "--json").stdout)["daemons"]
    cluster.run("a", "kill", "-9", next(d["pid"] for d in daemons if d["daemon"] == "namenode"))
    environment = f"TESTBED_HADOOP_CONF={directory}", "TESTBED_HADOOP_ROLE=namenode-a"
    command = "hdfs namenode >namenode.log 2>&1 </dev/null"
    argv = "exec", "--name", cluster.name, "a", "--", "env", *environment, "sh", "-c", command
    status_argv = address.build_command_line("hadoop", "status", "--name", cluster.name)

    def is_registered():
        assert namenode.poll() is None, (tmp_path / "namenode.log").read_text()
        return subprocess.run(status_argv, capture_output=True, timeout=120).returncode == 0

    with subprocess.Popen(address.build_command_line(*argv), cwd=tmp_path) as namenode:
        try:
            assert wait_until(is_registered, 300, 1), "the DataNodes did not register within 300 s"
            cluster.run("a", "hdfs", "dfsadmin", "-safemode", "leave")
            hosts = cluster.write_file_and_locate_blocks(
                generate_records(BLOCK_COUNT * BLOCK_BYTES, 1)
            )
            assert hosts == [{"h1", "h2", "d"}] * BLOCK_COUNT
        finally:
            namenode.terminate()


@pytest.mark.slow
def test_failed_start_quotes_the_log_and_cleans_up(cluster):
    stderr = cluster.run_hadoop("start", "-D", "dfs.replication.max=0", status=1).stderr
    assert "the namenode in a exited" in stderr
    assert "dfs.replication.max" in stderr
    assert "not running" in cluster.run_hadoop("status", status=1).stderr
    cluster.run("a", "test", "!", "-e", "/run/testbed/hadoop")


@pytest.mark.slow
def test_actions_without_a_running_cluster(cluster):
    for action in ("status", "wait"):
        result = cluster.run_hadoop(action, status=1)
        assert result.stdout == ""
        assert result.stderr == "testbed: Hadoop is not running: start it with `hadoop start`\n"
    result = cluster.run_hadoop("stop")
    assert (result.stdout, result.stderr) == ("", "Hadoop was not running\n")
    for arguments in ([], ["start"], ["start", "{"]):
        assert cluster.run("a", "hadoop-control", *arguments, status=2) == ""


@pytest.mark.slow
def test_table_mapping_with_release_in_hadoop_home(cluster, tmp_path):
    directory = tmp_path / "my $hadoop" / "share/hadoop/common"
    directory.mkdir(parents=True)
    for jar in find_distribution().jars:
        (directory / jar.name).symlink_to(jar)
    environment = os.environ | {"HADOOP_HOME": str(directory.parents[2])}
    cluster.run_hadoop("start", "--no-yarn", "--mapping", "table", env=environment)
    assert not find_misplaced_workers(
        cluster.read_locations(), get_worker_locations(cluster.topology)
    )
    mapping = cluster.run(
        "a", "hdfs", "getconf", "-confKey", "net.topology.node.switch.mapping.impl"
    )
    assert mapping.strip().endswith("TableMapping")
    assert "my $hadoop" in cluster.run("a", "ls", "-l", "/run/testbed/hadoop/lib")
    assert "already running" in cluster.run_hadoop("start", status=1).stderr

    daemons = json.loads(cluster.run_hadoop("status", "--json").stdout)["daemons"]
    datanode = next(row for row in daemons if row["node"] == "c")
    cluster.run("c", "kill", f"-{signal.SIGKILL:d}", datanode["pid"])
    assert "the datanode in c is ended" in cluster.run_hadoop("status", status=1).stderr
    cluster.run_hadoop("stop")
    assert len(list_pids(cluster)) == 1


@pytest.mark.slow
def test_without_node_groups_replicas_share_hosts(cluster):
    cluster.run_hadoop("start", "--no-yarn", "--no-node-groups")
    assert {location.host for location in cluster.read_locations()} == {""}
    # One block in three has two replicas on a host. None of 40 does once in ten million runs.
    hosts = cluster.write_file_and_locate_blocks(generate_records(BLOCK_COUNT * BLOCK_BYTES, 1))
    assert {len(block_hosts) for block_hosts in hosts} == {2, 3}


@pytest.mark.slow
def test_word_count_runs_across_workers(cli, tmp_path):
    words = [f"word{number * number % 97}" for number in range(60_000)]
    (tmp_path / "words").write_text("\n".join(words) + "\n")
    library = "org.apache.hadoop.mapreduce.lib"
    job = {
        "mapreduce.job.map.class": f"{library}.map.TokenCounterMapper",
        "mapreduce.job.reduce.class": f"{library}.reduce.IntSumReducer",
        "mapreduce.job.output.key.class": "org.apache.hadoop.io.Text",
        "mapreduce.job.output.value.class": "org.apache.hadoop.io.IntWritable",
        "mapreduce.job.reduces": "2",
        "mapreduce.input.fileinputformat.inputdir": "/words",
        "mapreduce.output.fileoutputformat.outputdir": "/counts",
    }
    (tmp_path / "job.xml").write_text(format_site_xml(job))
    (tmp_path / "count.yaml").write_text(
        """
        topology: leaf-spine,spines=1,leaves=1,hosts=2,vms=2
        repeats: 1
        workload: command
        settings:
          hadoop: {mode: distributed, block_size: 128KiB, replication: 2}
          before: [{command: hdfs dfs -put words /words}]
          command: mapred job -submit job.xml && yarn wait
          after:
            - command: hdfs dfs -cat '/counts/part*'
            - command: hdfs dfs -cat 'HISTORIES'
    """.replace("HISTORIES", JOB_HISTORY_GLOB)
    )
    cli("run", "count.yaml", "--out", "out", timeout=1500)
    results = analysis.load(tmp_path / "out")
    counts, history = results.tables["outputs"]["stdout"].iloc[-2:]
    assert {w: int(n) for w, n in map(str.split, counts.splitlines())} == Counter(words)
    assert (
        len({node for node, _ in parse_map_locations(history, results.part("command").topology)})
        > 1
    )


@pytest.mark.slow
def test_model_traffic_matches_real_hadoop(cli, tmp_path):
    cli(
        "run",
        "hadoop-check",
        "--out",
        "out",
        "--set=parts=two-racks",
        "--set=node_groups=yes",
        timeout=1500,
    )
    trials = analysis.load(tmp_path / "out").trials
    comparisons = compare_tier_bytes(
        *(trials[trials["system"] == system] for system in ("real", "model"))
    )
    assert {comparison.step for comparison in comparisons if comparison.is_evaluated} == {
        "write",
        "read",
        "sort",
    }
    # Real placement has no seed, so the tolerance includes its sampling error.
    assert [
        c
        for c in comparisons
        if not c.is_within_tolerance and abs(c.model - c.real) > 2 * c.sampling_error_bytes
    ] == []
