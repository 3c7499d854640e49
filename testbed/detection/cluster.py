"""Detection on a real cluster. It needs no local privileges, and installs nothing on the hosts."""

from testbed.detection.detector import Detector
from testbed.detection.plugin import load_plugin
from testbed.detection.script import ScriptMethod
from topologies.errors import InputError
from workloads.detecting import DetectionRequest, DetectionResult


def detect(hosts: list[str], request: DetectionRequest) -> DetectionResult:
    """Run the detection `request` on `hosts`, over SSH."""
    if request.method == "mapreduce":
        raise InputError("--method mapreduce is not supported with --hosts: use --method script")
    plugin = load_plugin(request.plugin)
    method = ScriptMethod(request, hosts)
    detector = Detector(plugin, "script", method.gather_answers, method.run_command, request.survey)
    return detector.locate_workers(hosts)
