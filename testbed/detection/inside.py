"""Detection in a running testbed. A workload uses `workloads.detecting.detect`."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from testbed.capture import run_in_node
from testbed.client import Client
from testbed.detection.plugin import load_plugin
from testbed.errors import TestbedError
from testbed.exit_status import BAD_INPUT
from topologies.errors import InputError, add_error_context
from topologies.parsing.files import read_text
from workloads.detecting import (
    MAX_TIMEOUT_S,
    PROGRAM,
    DetectionRequest,
    DetectionResult,
    get_coordinator,
)


def resolve_request(request: DetectionRequest, dump_path: Path | None) -> DetectionRequest:
    """Return `request` with the method that `serial` implies, and the survey at `dump_path`."""
    if request.serial and request.method == "hybrid":
        request = replace(request, method="script")
    if dump_path:
        with add_error_context(dump_path):
            dump = read_text(dump_path)
            load_plugin(request.plugin).locate(dump, {})  # raises if it cannot parse the dump
        request = replace(request, survey=dump)
    return request


def detect(
    client: Client,
    request: DetectionRequest = DetectionRequest(),  # noqa: B008 (frozen)
    node: str | None = None,
    arguments: Sequence[str] = (),
) -> DetectionResult:
    """Run the detection `request` in the testbed of `client`.

    `node` coordinates; the default is the master or the first worker. `arguments` are passed to the
    detection program.
    """
    node = node or get_coordinator(client.get_setup().topology)
    process = run_in_node(client, node, [PROGRAM, *arguments], MAX_TIMEOUT_S, request.to_json())
    if process.status:
        reason = process.stderr.strip().removeprefix(f"{PROGRAM}: ") or (
            f"{PROGRAM} exited with status {process.status}"
        )
        raise InputError(reason) if process.status == BAD_INPUT else TestbedError(reason)
    return msgspec.json.decode(process.stdout, type=DetectionResult)
