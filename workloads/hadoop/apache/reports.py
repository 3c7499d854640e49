"""Parse the output of Hadoop's tools."""

import json
import re

from topologies.model import Topology

JOB_HISTORY_GLOB = "/tmp/hadoop-yarn/staging/history/{done_intermediate/*,done/*/*/*/*}/*.jhist"
"""The HDFS glob of all job history files."""


def parse_replica_locations(fsck_output: str, topology: Topology) -> dict[str, list[list[str]]]:
    """Return the `topology` nodes that hold each block of each file.

    `fsck_output` is the output of `hdfs fsck -files -blocks -locations`.
    """
    names = {node.ip: node.name for node in topology.nodes}
    files: dict[str, list[list[str]]] = {}
    blocks: list[list[str]] = []
    for line in fsck_output.splitlines():
        if match := re.match(r"(/.*) \d+ bytes, ", line):
            blocks = files[match[1]] = []
        elif re.match(r"\d+\. BP-", line):
            blocks.append([names[ip] for ip in re.findall(r"WithStorage\[([\d.]+):", line)])
    return files


def parse_map_locations(history: str, topology: Topology) -> list[tuple[str, list[str]]]:
    """Return the `topology` node of each map task in the JSON `history`, and those of its input."""
    names = {name.lower(): name for name in topology.workers}
    split_locations, task_nodes = {}, {}
    for line in history.splitlines():
        if match := re.match(r'{"type":"(TASK_STARTED|MAP_ATTEMPT_FINISHED)"', line.strip()):
            (event,) = json.loads(line)["event"].values()
            if match[1] == "TASK_STARTED":
                split_locations[event["taskid"]] = event["splitLocations"].lower().split(",")
            else:
                task_nodes[event["taskid"]] = event["hostname"].lower()
    return [
        (names[node], [names[location] for location in split_locations[task]])
        for task, node in task_nodes.items()
    ]
