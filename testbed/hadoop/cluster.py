"""Start, inspect and stop the Hadoop cluster of a testbed."""

import fcntl
import json
import logging
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from operator import itemgetter
from typing import Any

from testbed.client import Client
from testbed.control.paths import PRIVATE_DIRECTORY
from testbed.detection.inside import detect
from testbed.errors import TestbedError
from testbed.hadoop import layout, processes
from testbed.hadoop.configuration import write_configuration
from testbed.hadoop.daemons import DaemonGroup, HadoopDaemon
from testbed.hadoop.launchers import remove_launchers, write_launchers
from testbed.hadoop.masters import MasterClient
from testbed.hadoop.sizing import check_memory
from topologies.exporters.hadoop import TABLE_FILE
from topologies.locations import WorkerLocation
from topologies.parsing.spec import to_builtins
from topologies.units import Duration
from workloads.detecting import DetectionError, DetectionRequest, get_coordinator
from workloads.hadoop.apache.distribution import HadoopDistribution, find_distribution
from workloads.hadoop.apache.settings import HadoopSettings

logger = logging.getLogger(__name__)

HDFS_TOPOLOGY_PATH = f"/{TABLE_FILE}"
BASE_START_TIMEOUT_S, START_TIMEOUT_S_PER_DAEMON = 120, 15
DETECTION_REQUEST = DetectionRequest(method="mapreduce", timeout=Duration(60))
"""This method needs no sshd. The long timeout allows for a loaded machine."""
FINAL_APPLICATION_STATES = ("FINISHED", "FAILED", "KILLED")
MAX_QUOTED_LOGS = 3


def start_cluster(client: Client, settings: HadoopSettings) -> None:
    """Start Hadoop with `settings` in the testbed of `client`, and wait for all daemons to register.

    On failure, remove all processes and files.
    """
    with _lock_cluster():
        if layout.STATE_FILE.exists():
            raise TestbedError("Hadoop is already running: stop it with `hadoop stop`")
        _remove_cluster()
        try:
            _deploy_cluster(client, settings)
        except BaseException:
            _remove_cluster()
            raise


def stop_cluster() -> bool:
    """Kill Hadoop and delete its data. Return whether it was running."""
    with _lock_cluster():
        was_running = layout.STATE_FILE.exists()
        _remove_cluster()
        return was_running


def get_status() -> dict[str, Any]:
    """Return the cluster's version, master and settings, and a row for each daemon."""
    state = _read_state()
    daemons = [HadoopDaemon(kind, node) for kind, node in state["daemons"]]
    # The lowest PID of a role is the daemon. The others are its children.
    roles = sorted(processes.read_process_roles().items(), reverse=True)
    pids = {role: pid for pid, role in roles}
    unregistered = MasterClient(state["master"], state["master_ip"]).find_unregistered(daemons)
    rows = []
    for daemon in daemons:
        live_state = "unregistered" if daemon in unregistered else "running"
        rows.append({
            "daemon": daemon.kind,
            "node": daemon.node,
            "state": live_state if daemon.role in pids else "ended",
            "pid": pids.get(daemon.role),
            "log": str(daemon.log_path),
        })  # fmt: skip
    return state | {"daemons": rows}


def describe_failures(status: dict[str, Any]) -> list[str]:
    """Quote the logs of the first few daemons in `status` that are not running."""
    rows = [row for row in status["daemons"] if row["state"] != "running"]
    return [
        HadoopDaemon(row["daemon"], row["node"]).describe_failure(f"is {row['state']}")
        for row in sorted(rows, key=itemgetter("state"))[:MAX_QUOTED_LOGS]
    ]


def wait_until_idle() -> None:
    """Wait for all YARN applications to finish. Raise if the last one submitted did not succeed."""
    state = _read_state()
    masters = MasterClient(state["master"], state["master_ip"])
    while any(app["state"] not in FINAL_APPLICATION_STATES for app in masters.list_applications()):
        time.sleep(1)
    applications = sorted(masters.list_applications(), key=itemgetter("startedTime"))
    if applications and applications[-1]["finalStatus"] != "SUCCEEDED":
        last = applications[-1]
        reason = last["diagnostics"].strip()
        raise TestbedError(f"{last['id']} ended as {last['finalStatus']}: {reason}")


def _read_state() -> dict[str, Any]:
    if not layout.STATE_FILE.exists():
        raise TestbedError("Hadoop is not running: start it with `hadoop start`")
    return dict(json.loads(layout.STATE_FILE.read_text()))


def _deploy_cluster(client: Client, settings: HadoopSettings) -> None:
    topology, distribution = client.get_setup().topology, find_distribution()
    deployment, master = settings.create_deployment(topology), get_coordinator(topology)
    check_memory(deployment)
    masters = MasterClient(master, topology.node(master).ip or "")
    host_count = len({topology.host_of(node) for node in deployment.datanodes})
    if settings.node_groups and host_count < settings.replication:
        logger.warning(
            "With node groups a host holds one replica, so each block will have only %d.",
            host_count,
        )
    _install_distribution(distribution)
    write_configuration(settings, masters.ip, _detect_locations(client))

    namenode = HadoopDaemon("namenode", master)
    first_stage = [namenode]
    second_stage = [HadoopDaemon("datanode", node) for node in deployment.datanodes]
    if settings.yarn:
        first_stage.append(HadoopDaemon("resourcemanager", master))
        second_stage += [HadoopDaemon("nodemanager", node) for node in deployment.containers]
        second_stage.append(HadoopDaemon("historyserver", master))
    timeout_s = BASE_START_TIMEOUT_S + START_TIMEOUT_S_PER_DAEMON * len(second_stage)
    group = DaemonGroup(client, timeout_s)
    group.run_to_completion(namenode, "-format", "-nonInteractive")
    for stage in (first_stage, second_stage):
        for daemon in stage:
            group.start_daemon(daemon)
        group.wait_until_ready(partial(masters.find_unregistered, stage))
    _store_topology()
    group.detach_daemons()
    state = {
        "version": distribution.version,
        "master": master,
        "master_ip": masters.ip,
        "settings": to_builtins(settings),
        "daemons": first_stage + second_stage,
    }
    layout.STATE_FILE.write_text(json.dumps(state))


def _detect_locations(client: Client) -> list[WorkerLocation]:
    try:
        return detect(client, DETECTION_REQUEST).get_complete_locations()
    except DetectionError as error:
        raise TestbedError(str(error)) from None


def _install_distribution(distribution: HadoopDistribution) -> None:
    """Symlink `distribution`, so that Hadoop's shell commands never see the user's paths.

    Those may contain shell metacharacters.
    """
    for directory in (layout.JARS, layout.LOGS, layout.TMP):
        directory.mkdir(parents=True)
    layout.JAVA_HOME.symlink_to(distribution.java_home)
    if distribution.native_directory:
        layout.NATIVE.symlink_to(distribution.native_directory)
    for name, jar in {jar.name: jar for jar in distribution.jars}.items():
        (layout.JARS / name).symlink_to(jar)
    write_launchers()
    os.chdir(layout.ROOT)  # The daemons inherit the working directory.


def _store_topology() -> None:
    table_path = f"{layout.NAMENODE_CONF}/{TABLE_FILE}"
    argv = [f"{layout.BIN}/hdfs", "dfs", "-put", table_path, HDFS_TOPOLOGY_PATH]
    result = subprocess.run(argv, capture_output=True, text=True)
    if result.returncode:
        last_error_line = result.stderr.strip().rpartition("\n")[2]
        raise TestbedError(f"HDFS is up, but cannot store {HDFS_TOPOLOGY_PATH}: {last_error_line}")


def _remove_cluster() -> None:
    processes.kill_processes()
    remove_launchers()
    with suppress(FileNotFoundError):
        shutil.rmtree(layout.ROOT)


@contextmanager
def _lock_cluster() -> Iterator[None]:
    with (PRIVATE_DIRECTORY / "hadoop.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
