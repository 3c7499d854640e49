"""Start a sandbox's Open vSwitch daemons, on a database without bridges."""

import subprocess

from testbed.errors import TestbedError
from testbed.kernel.namespaces import NetworkNamespace
from testbed.ovs.daemons import (
    DATABASE_SOCKET,
    RUN_DIRECTORY,
    START_TIMEOUT_S,
    OvsDaemon,
    find_program,
    run_ovsdb_tool,
    start_ovsdb_server,
    start_vswitchd,
)
from testbed.ovs.datapath import has_kernel_datapath
from testbed.polling import wait_until

POLL_INTERVAL_S = 0.001
INITIAL_TRANSACTION = """["Open_vSwitch", {"op": "insert", "table": "Open_vSwitch", "row": {
  "other_config": ["map", [["n-handler-threads", "1"], ["n-revalidator-threads", "1"]]]}}]"""


def start_daemons(namespace: NetworkNamespace, datapath_type: str) -> tuple[list[OvsDaemon], str]:
    """Start `ovsdb-server` and `ovs-vswitchd` in `namespace`, for the userspace `datapath_type`.

    Return them and their version. It does without the `ovs` library, whose import would take longer
    than all of this.
    """
    database = start_ovsdb_server(namespace, INITIAL_TRANSACTION)
    version = run_ovsdb_tool("--version").split()[3]
    _wait_for_socket(database, DATABASE_SOCKET.name)
    options = ["--enable-dummy"] if datapath_type == "dummy" else []
    vswitchd = start_vswitchd(namespace, *options)
    if datapath_type == "netdev" and not has_kernel_datapath():
        # Creating the datapath calibrates a clock for 0.1 s. Meanwhile the script creates its nodes.
        _wait_for_socket(vswitchd, "ovs-vswitchd.*.ctl")
        subprocess.Popen([str(find_program("ovs-appctl")), "dpctl/add-dp", "netdev@ovs-netdev"])
    return [database, vswitchd], version


def _wait_for_socket(daemon: OvsDaemon, pattern: str) -> None:
    def has_socket() -> bool:
        daemon.check_running()
        return any(RUN_DIRECTORY.glob(pattern))

    if not wait_until(has_socket, START_TIMEOUT_S, POLL_INTERVAL_S):
        raise TestbedError(f"Open vSwitch did not create {pattern} within {START_TIMEOUT_S} s")
