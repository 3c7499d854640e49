"""Check this machine's programs and kernel features, and measure its maximum emulated throughput.

The exit status is 1 if no testbed can run on this machine.
"""

import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from testbed.backends.emulation import capacity
from testbed.backends.emulation.session import EmulatorSession, open_session
from testbed.control import machine
from testbed.control.messages import Setup
from testbed.control.paths import SYSTEM_PATH
from testbed.control.scale import Scale
from testbed.errors import TestbedError
from testbed.exit_status import FAILED
from testbed.ovs.daemons import list_missing_requirements
from testbed.ovs.datapath import has_kernel_datapath
from topologies.infiniband.forwarding import ibsim
from topologies.units import Rate

OPTIONAL_PROGRAMS = {
    "ping": ("iputils-ping", "pingall"),
    "ip": ("iproute2", "inspecting a node's interfaces and routes"),
    "iperf3": ("iperf3", "iperf in the Mininet CLI"),
    "tcpdump": ("tcpdump", "packet captures"),
}
"""Each program's Debian package and purpose. Experiments need none of them."""
USER_NAMESPACE_SYSCTLS = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "15000"),
}
"""For each key, the value that disables user namespaces and a value that enables them."""
PROBE_DURATION_S = 0.5
PROBE_LINK_RATES_BPS = [0.125e9 * 2**exponent for exponent in range(9)]
PROBE_ATTEMPTS = 2
"""More than 1, so that a transient load on the machine does not end the search."""


def configure(parser: ArgumentParser) -> None:
    """Add nothing to `parser`: this command has no arguments."""


def main(args: Namespace) -> int:
    """Print one line for each check, and return the exit status. `args` is unused."""
    description = machine.describe_machine()
    _print_check(
        "ok",
        f"Linux {description['kernel']}, {description['cores']} cores,"
        f" {machine.get_available_memory()} of memory available",
    )
    _check_programs()
    _check_user_namespaces()
    _check_open_vswitch()
    _check_opensm()
    try:
        with open_session(Setup(capacity.load_probe_topology(), Scale())) as session:
            _print_check("ok", "namespaces, veth, htb and u32: a testbed starts")
            _check_netem(session)
            _check_throughput(session)
    except TestbedError as error:
        message = str(error)
        if "kernel refused" in message:
            message += ": try sudo modprobe -a veth sch_htb cls_u32"
        _print_check("FAILED", message)
        return FAILED
    return 0


def find_max_link_rate(is_valid_at: Callable[[float], bool]) -> float | None:
    """Double the link rate until `is_valid_at(link_bps)` fails. Return the last rate that passed."""
    max_link_bps = None
    for link_bps in PROBE_LINK_RATES_BPS:
        if not any(is_valid_at(link_bps) for _ in range(PROBE_ATTEMPTS)):
            break
        max_link_bps = link_bps
    return max_link_bps


def _check_programs() -> None:
    for program, (package, purpose) in OPTIONAL_PROGRAMS.items():
        if shutil.which(program) or shutil.which(program, path=SYSTEM_PATH):
            _print_check("ok", program)
        else:
            _print_check("missing", f"{program}, for {purpose}: sudo apt-get install {package}")


def _check_user_namespaces() -> None:
    fixes = []
    for key, (disabled_value, enabled_value) in USER_NAMESPACE_SYSCTLS.items():
        path = Path("/proc/sys", *key.split("."))
        if path.exists() and path.read_text().strip() == disabled_value:
            fixes.append(f"sudo sysctl {key}={enabled_value}")
    if fixes:
        _print_check("missing", f"user namespaces, for running without sudo: {'; '.join(fixes)}")


def _check_open_vswitch() -> None:
    uses_kernel_datapath = has_kernel_datapath()
    missing_requirements = list_missing_requirements(uses_kernel_datapath)
    for requirement in missing_requirements:
        _print_check("missing", f"for --switch ovs, {requirement}")
    if not missing_requirements:
        datapath = "kernel" if uses_kernel_datapath else "slower userspace"
        _print_check("ok", f"Open vSwitch, on the {datapath} datapath")


def _check_opensm() -> None:
    if missing := ibsim.list_missing_requirements():
        _print_check(
            "missing",
            f"{', '.join(missing)}, for routing=opensm-ENGINE: sudo apt-get install {ibsim.PACKAGES}",
        )
    else:
        _print_check("ok", "OpenSM and ibsim")


def _check_netem(session: EmulatorSession) -> None:
    topology = session.setup.topology
    link = topology.links[0]
    try:
        session.change(topology.with_link(link.a, link.b, delay_s=1e-6), Scale())
        session.change(topology, Scale())
    except TestbedError:
        _print_check(
            "missing", "netem, for link delay and loss: sudo modprobe sch_netem, or another kernel"
        )
    else:
        _print_check("ok", "netem")


def _check_throughput(session: EmulatorSession) -> None:
    def is_valid_at(link_bps: float) -> bool:
        return not capacity.measure_throughput(
            session, link_bps, PROBE_DURATION_S
        ).validation.reasons

    flow_count = capacity.FLOW_COUNT
    if link_bps := find_max_link_rate(is_valid_at):
        _print_check(
            "ok",
            f"maximum throughput of a valid trial: {Rate(flow_count * link_bps)}"
            f" (measured with {flow_count} flows, doubling the rate at each step)",
        )
    else:
        min_rate = Rate(flow_count * PROBE_LINK_RATES_BPS[0])
        _print_check("slow", f"no valid trial at {min_rate}: stop other programs that use the CPUs")


def _print_check(status: str, message: str) -> None:
    print(f"{status:<9}{message}", flush=True)
