"""Paths inside a testbed. Only its nodes see them, and they disappear with it."""

from pathlib import Path

PRIVATE_DIRECTORY = Path("/run/testbed")
TOOLS_DIRECTORY = PRIVATE_DIRECTORY / "bin"
"""First on every node's PATH."""
SYSTEM_PATH = "/usr/sbin:/sbin"
"""Last on every node's PATH."""
TOOL_ENTRY_POINTS = {
    "ibnetdiscover": "testbed.tools.ibnetdiscover:run_ibnetdiscover",
    "ibhosts": "testbed.tools.ibnetdiscover:run_ibhosts",
    "ibswitches": "testbed.tools.ibnetdiscover:run_ibswitches",
    "ibrouters": "testbed.tools.ibnetdiscover:run_ibrouters",
    "ibstat": "testbed.tools.ibstat:run_ibstat",
    "ibroute": "testbed.tools.ibroute:run_ibroute",
    "ibtracert": "testbed.tools.ibroute:run_ibtracert",
    "perfquery": "testbed.tools.perfquery:run_perfquery",
    "detect-topology": "testbed.detection.job:detect_topology",
    "hadoop-control": "testbed.hadoop.program:run_hadoop_control",
}
"""The programs in `TOOLS_DIRECTORY`, each with its implementation as `module:function`."""
