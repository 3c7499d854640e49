"""A node is a network namespace. Its shell starts when a script first needs it."""

import errno
import os
import select
import signal
import subprocess
from contextlib import suppress
from typing import Any, NoReturn

from mininet.log import debug, info
from mininet.node import NOX, CPULimitedHost, IVSSwitch, Node, UserSwitch
from mininet.nodelib import NAT

from testbed.errors import TestbedError, UnsupportedCallError
from testbed.mininet_api.patches.commands import execute_in_process
from testbed.mininet_api.patches.machine import require_program
from testbed.mininet_api.patches.patching import Method, patch
from testbed.mininet_api.sandbox.client import (
    SandboxProcess,
    close_sandbox,
    get_sandbox,
    is_sandbox_closable,
)
from testbed.polling import wait_readable

SHELL_ATTRIBUTES = ("shell", "pid", "stdin", "stdout", "pollOut")
"""A node lacks them until its shell starts, and reading one starts it."""
UNSUPPORTED_CLASSES = {
    CPULimitedHost: "it changes the machine's cgroups; use Host",
    UserSwitch: "use OVSSwitch, with datapath='user' for a userspace datapath",
    IVSSwitch: "use OVSSwitch",
    NOX: "use Controller or RemoteController",
}

live_nodes: set[Any] = set()
"""The nodes that have not been terminated."""


def _reject_class(node_class: type, advice: str) -> None:
    def reject(*_: object, **__: object) -> NoReturn:
        raise UnsupportedCallError(f"{node_class.__name__} is not supported: {advice}")

    patch(node_class, "__init__")(reject)


for _node_class, _advice in UNSUPPORTED_CLASSES.items():
    _reject_class(_node_class, _advice)


def has_shell(node: Any) -> bool:
    """Return whether the shell of `node` has started, without starting it."""
    return vars(node).get("shell") is not None


def _get_shell_attribute(node: Any, name: str) -> Any:
    if name not in SHELL_ATTRIBUTES or node not in live_nodes:
        raise AttributeError(f"{type(node).__name__!r} object has no attribute {name!r}")
    Node.startShell(node)
    return vars(node)[name]


Node.__getattr__ = _get_shell_attribute


@patch(Node, "setup")
def check_requirements(_: Method, node_class: type) -> None:
    """Raise unless the programs that `node_class` and nearly all scripts call are installed."""
    require_program("ifconfig", "net-tools", "Mininet")
    if issubclass(node_class, NAT):
        require_program("iptables", "iptables", "NAT")


NAT.isSetup = False


@patch(Node, "startShell")
def start_shell(original: Method, node: Any, mnopts: str | None = None) -> None:
    """Create the namespace of `node` when its constructor calls this, and later start its shell."""
    if node not in live_nodes:
        sandbox = get_sandbox()
        node.namespace = sandbox.create_namespace(node.name) if node.inNamespace else sandbox.root
        node.software_checksum_devices = set()
        live_nodes.add(node)
        for name in SHELL_ATTRIBUTES:
            delattr(node, name)
        return
    vars(node).setdefault("shell", None)
    os.environ.setdefault("SHELL", "/bin/sh")  # `popen(shell=True)` requires it
    original(node, mnopts)
    if isinstance(node.shell, SandboxProcess):
        node.pid = node.shell.get_program_pid()


@patch(Node, "_popen")
def start_process(_: Method, node: Any, argv: list[str], **options: Any) -> subprocess.Popen[Any]:
    """Start `argv` for `node` with `Popen`'s `options`. `nsenter` replaces a leading `mnexec`."""
    sandbox = get_sandbox()
    argv = [str(argument) for argument in argv]
    if node not in live_nodes:
        raise TestbedError(f"cannot start a process in {node.name}: it has been terminated")
    if argv[0] != "mnexec":
        return sandbox.start_process(argv, **options)
    # From outside, `nsenter` forks. It needs its own session, or Ctrl-C would kill it.
    options |= {"start_new_session": not sandbox.is_entered}
    if argv[1] == "-da":
        return sandbox.start_process(["setsid", *argv[3:]], target_pid=int(argv[2]), **options)
    # A sysfs shows the devices of the network namespace that mounted it.
    mode = "ro" if os.statvfs("/sys").f_flag & os.ST_RDONLY else "rw"
    mount_sysfs = ["sh", "-c", 'mount -t sysfs -o "$0" sysfs /sys; exec "$@"', mode]
    argv = ["unshare", "-m", *(mount_sysfs if node.inNamespace else []), "setsid", "-c", *argv[2:]]
    shell = sandbox.start_process(argv, node.namespace, **options | {"close_fds": True})
    # With the terminal closed here, reading from a shell that has exited fails and does not block.
    with open(os.devnull) as null_file:  # noqa: PTH123
        os.dup2(null_file.fileno(), node.slave, inheritable=False)
    return shell


@patch(Node, "cmd")
def run_command(original: Method, node: Any, *args: Any, **kwargs: Any) -> Any:
    """Run the command `args` in `node`, and return its output."""
    if (
        node in live_nodes
        and not node.waiting
        and execute_in_process(node, " ".join(map(str, args)))
    ):
        (info if kwargs.get("verbose") else debug)(f"*** {node.name} : {args}\n")
        return ""
    return original(node, *args, **kwargs)


@patch(Node, "waitReadable")
def wait_for_output(_: Method, node: Any, timeoutms: int | None = None) -> Any:
    """Return whether `node` has output within `timeoutms`. Mininet's own ignores the timeout."""
    node.pollOut.modify(node.stdout, select.POLLIN)
    return bool(node.readbuf) or node.pollOut.poll(timeoutms)


@patch(Node, "read")
def read_output(original: Method, node: Any, size: int = 1024) -> Any:
    """Return up to `size` characters from the shell of `node`, and raise if it has exited."""
    if node.readbuf and not wait_readable(node.stdout.fileno(), 0):
        size = min(size, len(node.readbuf))  # or Mininet would block for more
    try:
        return original(node, size)
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        node.waiting = False
        raise TestbedError(f"the shell of {node.name} has exited") from None


@patch(Node, "mountPrivateDirs")
def mount_private_directories(original: Method, node: Any) -> None:
    """Mount the `privateDirs` of `node`, and raise if one of them remains shared."""
    original(node)
    for directory in node.privateDirs:
        path = directory[0] if isinstance(directory, tuple) else directory
        if node.pexec(["mountpoint", "-q", path])[2]:
            raise TestbedError(
                f"cannot mount the private directory {path} of {node.name}:"
                " without root, it must exist or be creatable by this user"
            )


@patch(Node, "terminate")
def terminate_node(_: Method, node: Any) -> None:
    """Kill the shell of `node` with its jobs, and release its namespace. Its mounts end with them."""
    if has_shell(node) and node.shell.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(node.pid, signal.SIGHUP)
            os.kill(node.pid, signal.SIGKILL)
    if node in live_nodes:
        live_nodes.remove(node)
        if node.inNamespace:
            node.namespace.close()
    for name in SHELL_ATTRIBUTES:
        vars(node).setdefault(name, None)
    node.cleanup()


def release_sandbox() -> None:
    """Terminate the remaining nodes and close the sandbox, unless this process is inside it."""
    if is_sandbox_closable():
        for node in list(live_nodes):
            Node.terminate(node)
        close_sandbox()
