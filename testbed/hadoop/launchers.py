"""The launcher scripts `hadoop`, `hdfs`, `yarn` and `mapred`, which Maven's artifacts lack."""

from testbed.hadoop.layout import BIN, CONF, JARS, JAVA_HOME, NATIVE, TMP
from testbed.hadoop.sizing import HEAP_MB, JVM_OPTIONS
from workloads.hadoop.apache.control import CONTROL_PROGRAM

_COMMON_CLASSES = {"version": "util.VersionInfo"}
_JAR_CLASSES = {"jar": "util.RunJar"}
_APPLICATION_CLI = "yarn.client.cli.ApplicationCLI"
MAIN_CLASSES = {
    "hadoop": _JAR_CLASSES
    | {
        "fs": "fs.FsShell",
        "checknative": "util.NativeLibraryChecker",
        "conftest": "util.ConfTest",
        "daemonlog": "log.LogLevel",
    },
    "hdfs": {
        "dfs": "fs.FsShell",
        "dfsadmin": "hdfs.tools.DFSAdmin",
        "fsck": "hdfs.tools.DFSck",
        "getconf": "hdfs.tools.GetConf",
        "groups": "hdfs.tools.GetGroups",
        "balancer": "hdfs.server.balancer.Balancer",
        "mover": "hdfs.server.mover.Mover",
        "cacheadmin": "hdfs.tools.CacheAdmin",
        "debug": "hdfs.tools.DebugAdmin",
        "ec": "hdfs.tools.ECAdmin",
        "storagepolicies": "hdfs.tools.StoragePolicyAdmin",
        "snapshotDiff": "hdfs.tools.snapshot.SnapshotDiff",
        "oiv": "hdfs.tools.offlineImageViewer.OfflineImageViewerPB",
        "oev": "hdfs.tools.offlineEditsViewer.OfflineEditsViewer",
        "namenode": "hdfs.server.namenode.NameNode",
        "datanode": "hdfs.server.datanode.DataNode",
    },
    "yarn": _JAR_CLASSES
    | {
        subcommand: f"{_APPLICATION_CLI} {subcommand}"
        for subcommand in ("app", "application", "applicationattempt", "container")
    }
    | {
        "node": "yarn.client.cli.NodeCLI",
        "queue": "yarn.client.cli.QueueCLI",
        "cluster": "yarn.client.cli.ClusterCLI",
        "logs": "yarn.client.cli.LogsCLI",
        "rmadmin": "yarn.client.cli.RMAdminCLI",
        "top": "yarn.client.cli.TopCLI",
        "resourcemanager": "yarn.server.resourcemanager.ResourceManager",
        "nodemanager": "yarn.server.nodemanager.NodeManager",
    },
    "mapred": {
        "job": "mapred.JobClient",
        "queue": "mapred.JobQueueClient",
        "historyserver": "mapreduce.v2.hs.JobHistoryServer",
    },
}
"""The main class of each program's subcommands, relative to org.apache.hadoop."""

_SCRIPT_TEMPLATE = """\
#!/bin/sh
set -f
conf=${{TESTBED_HADOOP_CONF:-{conf}}}
classpath="$conf:{jars}/*${{HADOOP_CLASSPATH:+:$HADOOP_CLASSPATH}}"
case ${{1-}} in
{cases}
  classpath) echo "$classpath"; exit ;;
  [A-Z]* | [a-z]*.*) class=$1 ;;
  *) echo "usage: {program} {subcommands}|classpath|CLASSNAME ..." >&2; exit 2 ;;
esac
shift
export LD_LIBRARY_PATH="{native}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
exec {java_home}/bin/java {options} -Xmx{heap}m -Djava.io.tmpdir={tmp} \\
  ${{HADOOP_OPTS-}} ${{HADOOP_CLIENT_OPTS-}} -cp "$classpath" $class "$@"
"""


def write_launchers() -> None:
    """Write the launcher scripts into the directory that is first on every node's PATH."""
    for program, program_classes in MAIN_CLASSES.items():
        classes = program_classes | _COMMON_CLASSES
        cases = [
            f"  {subcommand}) class='org.apache.hadoop.{name}' ;;"
            for subcommand, name in classes.items()
        ]
        subcommands = [*classes]
        if program == "yarn":
            cases.append(f"  wait) exec {BIN / CONTROL_PROGRAM} wait ;;")
            subcommands.append("wait")
        script = _SCRIPT_TEMPLATE.format(
            program=program,
            cases="\n".join(cases),
            subcommands="|".join(subcommands),
            conf=CONF,
            jars=JARS,
            java_home=JAVA_HOME,
            options=" ".join(JVM_OPTIONS),
            heap=HEAP_MB["client"],
            tmp=TMP,
            native=NATIVE,
        )
        (BIN / program).write_text(script)
        (BIN / program).chmod(0o755)


def remove_launchers() -> None:
    """Remove the launcher scripts, if they exist."""
    for program in MAIN_CLASSES:
        (BIN / program).unlink(missing_ok=True)
