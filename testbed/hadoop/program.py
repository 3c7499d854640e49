"""`hadoop-control`: the program that starts, inspects and stops Hadoop from inside a node.

`testbed hadoop` and workloads run it in the master node, and `yarn wait` runs it in any node.
It prints its result as JSON.
"""

import json
import sys
from typing import NoReturn

from testbed.client import Client
from testbed.control.address import INNER_SOCKET
from testbed.errors import TestbedError
from testbed.exit_status import BAD_INPUT, FAILED, INTERRUPTED
from testbed.hadoop import cluster
from topologies.errors import InputError
from topologies.parsing.spec import convert
from workloads.hadoop.apache.control import CONTROL_PROGRAM
from workloads.hadoop.apache.settings import HadoopSettings


def run_hadoop_control(arguments: list[str]) -> str:
    """Run the action in `arguments`, and return its result as JSON (nothing for `wait`).

    Errors reach the user of `testbed hadoop` directly, so they have that command's prefix and exit
    statuses, and not those of the InfiniBand tools.
    """
    try:
        return _run_action(arguments)
    except KeyboardInterrupt:
        _exit_with_error("interrupted", INTERRUPTED)
    except InputError as error:
        _exit_with_error(error, BAD_INPUT)
    except (TestbedError, OSError) as error:
        _exit_with_error(error, FAILED)


def _run_action(arguments: list[str]) -> str:
    match arguments:
        case ["start", settings_json]:
            settings = _parse_settings(settings_json)
            cluster.start_cluster(Client(path=INNER_SOCKET), settings)
            return json.dumps({"status": cluster.get_status()})
        case ["status"]:
            status = cluster.get_status()
            return json.dumps({"status": status, "failures": cluster.describe_failures(status)})
        case ["stop"]:
            return json.dumps({"was_running": cluster.stop_cluster()})
        case ["wait"]:
            cluster.wait_until_idle()
            return ""
    raise InputError(
        f"{CONTROL_PROGRAM} got the arguments {arguments}; it is internal, so use `testbed hadoop`"
    )


def _parse_settings(text: str) -> HadoopSettings:
    try:
        return convert(json.loads(text), HadoopSettings)
    except json.JSONDecodeError as error:
        raise InputError(f"the Hadoop settings {text!r} are not JSON: {error}") from None


def _exit_with_error(error: object, status: int) -> NoReturn:
    print(f"testbed: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
    sys.exit(status)
