"""Write Hadoop's configuration: its defaults, except where one small machine needs others."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from testbed.hadoop.layout import (
    CONF,
    DATA,
    HISTORY_WEB_PORT,
    JARS,
    LOGS,
    NAMENODE_CONF,
    NAMENODE_PORT,
    NAMENODE_WEB_PORT,
    NATIVE,
    ROLE_VARIABLE,
)
from testbed.hadoop.sizing import (
    APPLICATION_CONTAINER_MB,
    HEAP_MB,
    JVM_OPTIONS,
    TASK_CONTAINER_MB,
)
from topologies.exporters import hadoop as exports
from topologies.locations import WorkerLocation
from workloads.hadoop.apache.settings import MIN_BLOCK_SIZE, HadoopSettings

type _SiteProperties = Mapping[str, object]

LOG4J_PROPERTIES = """\
log4j.rootLogger=${hadoop.root.logger}
hadoop.root.logger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{2}: %m%n
log4j.logger.org.apache.hadoop.util.NativeCodeLoader=ERROR
log4j.logger.org.apache.hadoop.hdfs.server.namenode.FSNamesystem.audit=WARN
"""


def write_configuration(
    settings: HadoopSettings, master_ip: str, locations: list[WorkerLocation]
) -> None:
    """Write the configuration for `settings`, a master at `master_ip` and workers at `locations`.

    The NameNode has a separate directory, because YARN would treat each node group as a rack.
    """
    depth: exports.Depth = "host" if settings.node_groups else "rack"
    yarn_locations = locations
    if settings.yarn_racks == "hosts":
        yarn_locations = [replace(location, rack=location.host) for location in locations]
    variants: list[tuple[Path, list[WorkerLocation], exports.Depth]] = [
        (NAMENODE_CONF, locations, depth),
        (CONF, yarn_locations, "rack"),
    ]
    for directory, mapped_locations, mapping_depth in variants:
        table = exports.format_table(mapped_locations, mapping_depth)
        script = exports.format_script(mapped_locations, mapping_depth)
        files = {exports.TABLE_FILE: table, exports.SCRIPT_FILE: script}
        topology_sites = exports.build_site_properties(depth, directory, settings.mapping)
        for name, site in _build_site_files(settings, master_ip).items():
            # The user's properties go into every file, because each daemon loads another one last.
            properties = {**site, **topology_sites.get(name, {}), **settings.properties}
            files[name] = exports.format_site_xml(
                {key: str(value) for key, value in properties.items()}
            )
        _write_directory(directory, files | {"log4j.properties": LOG4J_PROPERTIES})


def _write_directory(directory: Path, files: dict[str, str]) -> None:
    directory.mkdir()
    for name, text in files.items():
        (directory / name).write_text(text, encoding="utf-8")
    (directory / exports.SCRIPT_FILE).chmod(0o755)
    # Maven's jars lack the web pages, but these daemons need their directories to start.
    for daemon in ("hdfs", "datanode"):
        (directory / "webapps" / daemon).mkdir(parents=True)


def _build_site_files(settings: HadoopSettings, master_ip: str) -> dict[str, _SiteProperties]:
    return {
        exports.CORE_SITE: {
            "fs.defaultFS": f"hdfs://{master_ip}:{NAMENODE_PORT}",
            "hadoop.tmp.dir": f"{DATA}/${{env.HOSTNAME}}",
        },
        exports.HDFS_SITE: {
            "dfs.blocksize": round(settings.block_size),
            "dfs.replication": settings.replication,
            "dfs.namenode.fs-limits.min-block-size": round(MIN_BLOCK_SIZE),
            "dfs.namenode.http-address": f"{master_ip}:{NAMENODE_WEB_PORT}",
            "dfs.datanode.scan.period.hours": -1,
        },
        "yarn-site.xml": _build_yarn_properties(settings, master_ip),
        "mapred-site.xml": _build_mapreduce_properties(settings, master_ip),
        "capacity-scheduler.xml": {
            f"yarn.scheduler.capacity.{key}": value
            for key, value in {
                "root.queues": "default",
                "root.default.capacity": 100,
                "maximum-am-resource-percent": 0.3,
                "node-locality-delay": settings.locality_delay,
            }.items()
        },
    }


def _build_yarn_properties(settings: HadoopSettings, master_ip: str) -> _SiteProperties:
    # Reserve room for an ApplicationMaster, so that its node runs as many tasks as the others.
    memory_mb = settings.containers * TASK_CONTAINER_MB + APPLICATION_CONTAINER_MB
    return {
        "yarn.resourcemanager.hostname": master_ip,
        "yarn.application.classpath": f"{CONF},{JARS}/*",
        "yarn.scheduler.minimum-allocation-mb": APPLICATION_CONTAINER_MB,
        "yarn.scheduler.maximum-allocation-mb": memory_mb,
        "yarn.nodemanager.resource.memory-mb": memory_mb,
        "yarn.nodemanager.aux-services": "mapreduce_shuffle",
        "yarn.nodemanager.log-dirs": f"{LOGS}/containers/${{env.HOSTNAME}}",
        "yarn.nodemanager.env-whitelist": f"JAVA_HOME,PATH,LANG,TZ,HOSTNAME,{ROLE_VARIABLE}",
        "yarn.nodemanager.admin-env": f"MALLOC_ARENA_MAX=2,{ROLE_VARIABLE}=container",
        # Each NodeManager would repeatedly scan the processes of all nodes.
        "yarn.nodemanager.container-monitor.enabled": "false",
        "yarn.nodemanager.pmem-check-enabled": "false",
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.nodemanager.log-container-debug-info.enabled": "false",
    }


def _build_mapreduce_properties(settings: HadoopSettings, master_ip: str) -> _SiteProperties:
    options = " ".join(JVM_OPTIONS)
    properties: dict[str, object] = {
        "mapreduce.framework.name": "yarn" if settings.yarn else "local",
        "mapreduce.application.classpath": f"{CONF},{JARS}/*",
        "mapreduce.jobhistory.address": f"{master_ip}:10020",
        "mapreduce.jobhistory.webapp.address": f"{master_ip}:{HISTORY_WEB_PORT}",
        "mapreduce.admin.user.env": f"LD_LIBRARY_PATH={NATIVE}",
        "yarn.app.mapreduce.am.admin.user.env": f"LD_LIBRARY_PATH={NATIVE}",
        "mapreduce.jobhistory.jhist.format": "json",
        # Hadoop's 10 is meant for large clusters. Here each job's files would go to every node.
        "mapreduce.client.submit.file.replication": settings.replication,
        "mapreduce.task.io.sort.mb": 32,
        "mapreduce.shuffle.max.threads": 4,
        "yarn.app.mapreduce.am.resource.mb": APPLICATION_CONTAINER_MB,
        "yarn.app.mapreduce.am.admin-command-opts": options,
        "yarn.app.mapreduce.am.command-opts": f"-Xmx{HEAP_MB['application']}m",
    }
    for kind in ("map", "reduce"):
        properties |= {
            f"mapreduce.{kind}.memory.mb": TASK_CONTAINER_MB,
            f"mapreduce.admin.{kind}.child.java.opts": options,
            f"mapreduce.{kind}.java.opts": f"-Xmx{HEAP_MB['task']}m",
            # Tasks lag because they share the CPUs, and a second attempt only makes that worse.
            f"mapreduce.{kind}.speculative": "false",
        }
    return properties
