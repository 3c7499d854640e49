"""The model of the capacity scheduler against Hadoop's own ResourceManager."""

import os
import subprocess
from pathlib import Path

import pytest

from testbed.hadoop.configuration import LOG4J_PROPERTIES
from tests.support.hadoop_model import CONTAINERS_PER_NODE, count_grants_by_round, create_requests
from tests.support.paths import PROJECT_ROOT
from topologies.exporters.hadoop import format_site_xml
from workloads.hadoop.apache.distribution import find_distribution

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

DRIVER = PROJECT_ROOT / "tests" / "support" / "ResourceManagerDriver.java"
SCHEDULER_PROPERTIES = {
    "root.queues": "default",
    "root.default.capacity": "100",
    "node-locality-delay": "40",
    "schedule-asynchronously.enable": "false",
}
CASES = [
    # NodeManagers, maps, racks, racks with data, whether NodeManagers store the data
    (8, 30, 1, 1, False),
    (20, 70, 1, 1, False),
    (32, 48, 1, 1, False),
    (64, 120, 1, 1, False),
    (12, 60, 3, 1, False),
    (48, 100, 3, 1, False),
    (24, 110, 2, 2, True),
]


@pytest.fixture(scope="module", params=["heartbeat-3.5", "heartbeat-2.7"])
def driver(request, tmp_path_factory):
    """Compile the driver. Return the model's scheduler, the Java home and the class path."""
    if request.param == "heartbeat-3.5":
        java_home, jars, *_ = find_distribution()
    elif {"JAVA_8_HOME", "HADOOP_2_JARS"} <= os.environ.keys():
        java_home = Path(os.environ["JAVA_8_HOME"])
        jars = sorted(Path(os.environ["HADOOP_2_JARS"]).absolute().glob("*.jar"))
    else:
        pytest.skip("Hadoop 2.7.1 needs JAVA_8_HOME and HADOOP_2_JARS")
    class_directory = tmp_path_factory.mktemp("classes")
    class_path = ":".join(map(str, [".", class_directory, *jars]))
    javac = [java_home / "bin" / "javac", "-proc:none", "-cp", class_path, "-d", class_directory]
    subprocess.run([*javac, DRIVER], check=True, timeout=600)
    return request.param, java_home, class_path


def count_real_grants_by_round(
    preferred_nodes, containers, locations, directory, java_home, class_path
):
    services = ("", "scheduler.", "resource-tracker.", "admin.", "webapp.")
    properties = {f"yarn.resourcemanager.{name}address": "127.0.0.1:0" for name in services} | {
        "net.topology.node.switch.mapping.impl": "org.apache.hadoop.net.TableMapping",
        "net.topology.table.file.name": str(directory / "table"),
    }
    files = {
        "yarn-site.xml": format_site_xml(properties),
        "capacity-scheduler.xml": format_site_xml(
            {f"yarn.scheduler.capacity.{key}": value for key, value in SCHEDULER_PROPERTIES.items()}
        ),
        "table": "".join(f"{node} /{location.rack}\n" for node, location in locations.items()),
        "log4j.properties": LOG4J_PROPERTIES,
        "hosts": "127.0.0.1 localhost\n",
    }
    for name, text in files.items():
        (directory / name).write_text(text)
    lines = [str(CONTAINERS_PER_NODE), " ".join(containers), *map(" ".join, preferred_nodes)]
    # A private network namespace and host name keep the ResourceManager's listeners and name
    # lookups on a loopback of its own.
    script = 'ip link set lo up && hostname localhost && exec "$@"'
    java = [
        java_home / "bin" / "java",
        *("-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
        *("-XX:+IgnoreUnrecognizedVMOptions", "--add-opens=java.base/java.lang=ALL-UNNAMED"),
        "-Djdk.net.hosts.file=hosts",
        *("-cp", class_path, DRIVER.stem),
    ]
    result = subprocess.run(
        ["unshare", "--map-root-user", "--net", "--uts", "sh", "-c", script, "sh", *java],
        input="\n".join(lines),
        cwd=directory,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return list(map(int, result.stdout.split()))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_last_container_is_granted_within_two_rounds_or_15_percent(case, driver, tmp_path):
    scheduler, *runtime = driver
    preferred_nodes, *cluster = create_requests(*case)
    real = count_real_grants_by_round(preferred_nodes, *cluster, tmp_path, *runtime)
    modelled = count_grants_by_round(preferred_nodes, *cluster, scheduler=scheduler)
    assert real[-1] == modelled[-1] == len(preferred_nodes)
    assert len(modelled) == pytest.approx(len(real), abs=2, rel=0.15)
    assert modelled == real, "the grants of some round differ"
