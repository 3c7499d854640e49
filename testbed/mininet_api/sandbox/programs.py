"""The programs that Mininet and its scripts call, in the versions that a sandbox puts on PATH."""

import shlex
import sys
from pathlib import Path

from testbed.control.paths import TOOLS_DIRECTORY
from testbed.ovs.daemons import find_program
from testbed.ovs.datapath import has_kernel_datapath
from testbed.supervisor.tool_launchers import write_launcher

CONTROLLER_NAMES = ("controller", "ovs-controller")
CONTROLLER_ARGV = [sys.executable, "-IS", str(Path(__file__).with_name("learning_controller.py"))]
SHELL_SCRIPTS = {
    "mnexec": r"""
while getopts cdnpa: option; do
  case $option in
    a) target=$OPTARG ;;
    d) detach=setsid ;;
    n) unshare='unshare -nm' ;;
    p) printf '\001%d\n' $$ ;;
    c) ;;
    *) echo 'mnexec: the testbed supports only -a, -c, -d, -n and -p' >&2; exit 2 ;;
  esac
done
shift $((OPTIND - 1))
[ -z "$target" ] || set -- nsenter -nmt "$target" env -C "$PWD" -- "$@"
exec $detach $unshare env -- "$@"
""",
    # The caller is root already. The real program fails in a user namespace, and resets PATH.
    "sudo": """
while getopts EHnS option; do
  [ "$option" != '?' ] || { echo 'sudo: the testbed supports only -E, -H, -n and -S' >&2; exit 2; }
done
shift $((OPTIND - 1))
exec env -- "$@"
""",
    # Like `mininet.clean.cleanup`, it deletes the bridges and links of earlier networks.
    "mn": r"""
case $* in -c | --clean) ;; *) echo 'mn: the testbed supports only -c' >&2; exit 2 ;; esac
ovs-vsctl --timeout=10 list-br | xargs -rn1 ovs-vsctl del-br
ip -brief link show type veth | sed 's/@.*//; s/^/link delete /' | ip -force -batch - 2>/dev/null
exit 0
""",
}
KEEP_DATAPATH = "TESTBED_KEEP_DATAPATH"
VSCTL_SCRIPT = """
[ -n "${variable}" ] || for word; do
  [ "$previous" != add-br ] || set -- "$@" -- --if-exists set Bridge "$word" datapath_type={type}
  previous=$word
done
exec {path} "$@"
"""
"""On a kernel without Open vSwitch's module, it moves each new bridge to the userspace datapath,
unless the environment variable `KEEP_DATAPATH` is set."""


def install_programs(userspace_datapath_type: str) -> None:
    """Write the programs to `TOOLS_DIRECTORY`. Bridges may need `userspace_datapath_type`."""
    scripts = dict(SHELL_SCRIPTS)
    if (vsctl := find_program("ovs-vsctl")) and not has_kernel_datapath():
        path = shlex.quote(vsctl)
        scripts["ovs-vsctl"] = VSCTL_SCRIPT.format(
            variable=KEEP_DATAPATH, type=userspace_datapath_type, path=path
        )
    TOOLS_DIRECTORY.mkdir()
    for name, script in scripts.items():
        (TOOLS_DIRECTORY / name).write_text(f"#!/bin/sh{script}")
        (TOOLS_DIRECTORY / name).chmod(0o755)
    for name in CONTROLLER_NAMES:
        write_launcher(TOOLS_DIRECTORY / name, CONTROLLER_ARGV)
    tcpdump = find_program("tcpdump")
    if tcpdump and Path("/proc/self/setgroups").read_text() == "deny\n":
        code = (
            f"import os, sys; sys.path.append({str(Path(__file__).parents[3])!a});"
            " from testbed.kernel import seccomp; seccomp.skip_credential_changes();"
            " os.execv(sys.argv[1], sys.argv[1:])"
        )
        write_launcher(TOOLS_DIRECTORY / "tcpdump", [sys.executable, "-ISc", code, tcpdump])
