"""Worker locations for Hadoop: a mapping table, a topology script, and their site properties."""

import re
import shlex
from collections.abc import Container, Sequence
from html import escape
from pathlib import Path
from typing import Literal

from topologies.locations import WorkerLocation

Depth = Literal["rack", "host"]
"""Locations are `/rack`, or `/rack/host` with node groups."""

TABLE_FILE = "topology.table"
SCRIPT_FILE = "topology.sh"
COMBINED_FRAGMENT = "topology-site.xml"
REQUEST_LOG_FILE = "requests"
CORE_SITE, HDFS_SITE = "core-site.xml", "hdfs-site.xml"
# The prefix keeps an export into Hadoop's configuration directory from replacing its site files.
CORE_FRAGMENT, HDFS_FRAGMENT = f"topology-{CORE_SITE}", f"topology-{HDFS_SITE}"
FORMATS = {
    "hadoop-table": TABLE_FILE,
    "hadoop-script": SCRIPT_FILE,
    "hadoop-core-site": CORE_FRAGMENT,
    "hadoop-hdfs-site": HDFS_FRAGMENT,
    "hadoop-config": COMBINED_FRAGMENT,
}
DEFAULT_CONF_DIRECTORY = Path("/etc/hadoop/conf")
DEFAULT_LOCATIONS: dict[Depth, str] = {
    "rack": "/default-rack",
    "host": "/default-rack/default-nodegroup",
}
NODE_GROUP_CORE_PROPERTIES = {
    "net.topology.impl": "org.apache.hadoop.net.NetworkTopologyWithNodeGroup",
    "net.topology.nodegroup.aware": "true",
}
NODE_GROUP_HDFS_PROPERTIES = {
    "dfs.block.replicator.classname": (
        "org.apache.hadoop.hdfs.server.blockmanagement.BlockPlacementPolicyWithNodeGroup"
    ),
    "dfs.use.dfs.network.topology": "false",
}

_SCRIPT_TEMPLATE = """\
#!/bin/sh
# For Hadoop's net.topology.script.file.name: prints the location of each address, in order.
{log_command}exec awk '
BEGIN {{ for (count = 1; count < ARGC; count++) asked[count] = ARGV[count]; ARGC = 1 }}
{{ location[$1] = $2 }}
END {{ for (i = 2; i < count; i++) print (asked[i] in location ? location[asked[i]] : "{fallback}") }}
' addresses "$@" <<'END OF TABLE'
{rows}END OF TABLE
"""


def format_location(location: WorkerLocation, depth: Depth) -> str:
    """Return `location` as a Hadoop network path of the given `depth`."""
    path = f"/{_escape_path_element(location.rack)}"
    if depth == "host":
        path += f"/{_escape_path_element(location.host)}"
    return path


def format_table(locations: Sequence[WorkerLocation], depth: Depth) -> str:
    """Return the `TableMapping` file for `locations` at `depth`.

    Hadoop ignores any line that is not exactly an address and a location.
    """
    return "".join(
        f"{_escape_path_element(location.ip)} {format_location(location, depth)}\n"
        for location in locations
    )


def format_script(
    locations: Sequence[WorkerLocation], depth: Depth, request_log: Path | None = None
) -> str:
    """Return a self-contained script that maps the addresses and names of `locations` at `depth`.

    Each invocation of the script appends one byte to `request_log`, if that is given.
    """
    name_rows = "".join(
        f"{_escape_path_element(location.name)} {format_location(location, depth)}\n"
        for location in locations
    )
    log_command = f"echo 2>/dev/null >>{shlex.quote(str(request_log))}\n" if request_log else ""
    return _SCRIPT_TEMPLATE.format(
        log_command=log_command,
        fallback=DEFAULT_LOCATIONS[depth],
        rows=format_table(locations, depth) + name_rows,
    )


def build_site_properties(
    depth: Depth, directory: Path, mapping: Literal["script", "table"] = "script"
) -> dict[str, dict[str, str]]:
    """Return, by site file, the properties that select the script or the table in `directory`."""
    class_name = "ScriptBasedMapping" if mapping == "script" else "TableMapping"
    file_name = SCRIPT_FILE if mapping == "script" else TABLE_FILE
    core = {
        "net.topology.node.switch.mapping.impl": f"org.apache.hadoop.net.{class_name}",
        f"net.topology.{mapping}.file.name": str(directory / file_name),
    }
    if depth == "rack":
        return {CORE_SITE: core, HDFS_SITE: {}}
    return {CORE_SITE: core | NODE_GROUP_CORE_PROPERTIES, HDFS_SITE: {**NODE_GROUP_HDFS_PROPERTIES}}


def format_site_xml(properties: dict[str, str], final_keys: Container[str] = ()) -> str:
    """Return `properties` as a site file. Files loaded later cannot override `final_keys`."""
    rows = ""
    for name, value in properties.items():
        rows += f"  <property>\n    <name>{escape(name)}</name>\n"
        rows += f"    <value>{escape(value)}</value>\n"
        if name in final_keys:
            rows += "    <final>true</final>\n"
        rows += "  </property>\n"
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<configuration>\n{rows}</configuration>\n'


def build_files(
    locations: Sequence[WorkerLocation],
    depth: Depth,
    directory: Path,
    counts_requests: bool = False,
) -> dict[str, str]:
    """Return, by name, the files that map `locations` at `depth` once installed in `directory`.

    With `counts_requests`, the script counts its invocations in the file `REQUESTS`.
    """
    request_log = directory / REQUEST_LOG_FILE if counts_requests else None
    sites = build_site_properties(depth, directory)
    core, hdfs = sites[CORE_SITE], sites[HDFS_SITE]
    return {
        TABLE_FILE: format_table(locations, depth),
        SCRIPT_FILE: format_script(locations, depth, request_log),
        CORE_FRAGMENT: format_site_xml(core),
        HDFS_FRAGMENT: format_site_xml(hdfs),
        # For core-site.xml alone. hdfs-default.xml loads later, and overrides what is not final.
        COMBINED_FRAGMENT: format_site_xml(core | hdfs, final_keys=hdfs),
    }


def _escape_path_element(text: str) -> str:
    """Percent-encode `text` as one path element. Distinct texts remain distinct."""
    return re.sub(r"[^A-Za-z0-9._:-]", lambda match: "%" + match[0].encode().hex("%"), text)
