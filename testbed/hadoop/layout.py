"""Hadoop's TCP ports and directories. The directories are in memory and end with the testbed."""

from testbed.control.paths import PRIVATE_DIRECTORY, TOOLS_DIRECTORY

BIN = TOOLS_DIRECTORY
ROOT = PRIVATE_DIRECTORY / "hadoop"
CONF, NAMENODE_CONF = ROOT / "conf", ROOT / "conf-namenode"
JAVA_HOME, JARS, NATIVE = ROOT / "java", ROOT / "lib", ROOT / "native"
DATA, LOGS, TMP = ROOT / "data", ROOT / "logs", ROOT / "tmp"
STATE_FILE = ROOT / "state.json"
"""Written when all daemons have registered."""

NAMENODE_PORT = 8020
NAMENODE_WEB_PORT, RESOURCEMANAGER_WEB_PORT, HISTORY_WEB_PORT = 9870, 8088, 19888

ROLE_VARIABLE = "TESTBED_HADOOP_ROLE"
"""The environment variable that identifies each daemon and container process."""
