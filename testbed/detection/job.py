"""`detect-topology`: detection inside a testbed, coordinated by the node in which it runs.

From the emulator it reads only what an administrator would know: the names of workers and hosts.
"""

import socket
import sys
from statistics import median
from timeit import repeat

import msgspec
from msgspec.structs import replace

from testbed.capture import run_in_node
from testbed.client import Client
from testbed.control import address
from testbed.detection import inside
from testbed.detection.detector import MAX_SURVEY_WORKERS, Detector, sample_evenly
from testbed.detection.plugin import load_plugin
from topologies.errors import InputError
from topologies.parsing.spec import convert
from workloads.detecting import DetectionRequest, DetectionResult
from workloads.lab import CommandResult
lazy from testbed.detection import sshd
lazy from testbed.detection.mapreduce import MapReduceMethod
lazy from testbed.detection.script import ScriptMethod

NO_FAILOVER_OPTION = "--no-failover"
MAX_COORDINATORS = 3
MAX_SURVEY_HOSTS = 2 * MAX_SURVEY_WORKERS


def detect_topology(arguments: list[str]) -> str:
    """Run the request on standard input, and return the result as JSON.

    `arguments` is empty, or holds `NO_FAILOVER_OPTION` to forbid trying other coordinators.
    """
    if arguments not in ([], [NO_FAILOVER_OPTION]):
        raise InputError(
            f"unknown arguments {arguments}: this program is internal to `testbed detect`"
        )
    try:
        request = convert(msgspec.json.decode(sys.stdin.buffer.read()), DetectionRequest)
    except msgspec.DecodeError as error:
        raise InputError(f"the request is not JSON: {error}") from None
    client = Client(path=address.INNER_SOCKET)
    topology = client.get_setup().topology
    workers = [topology.get_worker(name).name for name in request.workers] or topology.workers
    result = _run_detection(client, request, workers, topology.list_names("host"))
    if NO_FAILOVER_OPTION not in arguments:
        result = _fail_over(client, request, workers, result)
    return msgspec.json.encode(result).decode()


def _run_detection(
    client: Client, request: DetectionRequest, workers: list[str], hosts: list[str]
) -> DetectionResult:
    def run_command(node: str, command: str, timeout_s: float) -> CommandResult:
        return run_in_node(client, node, ["sh", "-c", command], timeout_s)

    plugin, method_name = load_plugin(request.plugin), request.select_method(len(workers))
    sshd_errors = {}
    if method_name == "script":
        sshd_errors = sshd.start_servers(client, workers)
        gather_answers = ScriptMethod(request, workers, sshd.CLIENT_CONFIG).gather_answers
    else:
        gather_answers = MapReduceMethod(request, client).gather_answers
    hypervisors = sample_evenly(hosts, MAX_SURVEY_HOSTS)
    detector = Detector(
        plugin, method_name, gather_answers, run_command, request.survey, hypervisors
    )
    result = detector.locate_workers(workers)
    if request.times_one:
        durations_s = repeat(lambda: gather_answers(workers[-1:], plugin.probe), number=1, repeat=3)
        result = replace(result, single_worker_s=median(durations_s))
    failures = {
        worker: sshd_errors.get(worker, reason) for worker, reason in result.failures.items()
    }
    return replace(result, failures=failures)


def _fail_over(
    client: Client, request: DetectionRequest, workers: list[str], result: DetectionResult
) -> DetectionResult:
    """Try other coordinators while `result` locates at most half of `workers`. Return the best.

    If most workers do not answer, it may be this node that is partitioned from the fabric.
    """
    candidates = [
        worker for worker in workers if worker in result.failures and worker != socket.gethostname()
    ]
    coordinators = sample_evenly(candidates, MAX_COORDINATORS)
    if len(coordinators) > 1:
        del coordinators[0]  # the most likely to share this node's failure
    for coordinator in reversed(coordinators):
        if len(result.places) > len(workers) / 2:
            break
        other_result = inside.detect(client, request, coordinator, [NO_FAILOVER_OPTION])
        if len(other_result.places) > len(result.places):
            result = other_result
    return result
