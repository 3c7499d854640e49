"""The Python API: a testbed as a `Mininet`.

Mininet's classes create each namespace and link with shell commands, one by one. Here the
supervisor has created them all in one batch, so the subclasses only describe them, and start programs
through the supervisor. A node's shell starts when it is first used.
"""

import json
import os
import select
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NoReturn

import mininet.cli
import mininet.link
import mininet.log
import mininet.net
import mininet.node
import mininet.topo

from testbed.backends.emulation import setups
from testbed.client import Client, NodeProcess, PrivateDirectory, start_testbed
from testbed.control import address, counters
from testbed.errors import TestbedError, UnsupportedCallError
from testbed.kernel.links import MAC
from testbed.mininet_api.controls import TestbedControls
from testbed.mininet_api.iperf import run_iperf
from testbed.mininet_api.migrations import TrackedAttribute, track_migrations
from testbed.supervisor.wiring import VM_DEVICE, assign_macs, assign_vf_names
from topologies.model import Topology
from topologies.sources import DEFAULT_TOPOLOGY, TopologySource
from topologies.units import Rate

FIRST_VM_PORT = 100_000  # above any cable's


@contextmanager
def up(
    topology: TopologySource | Topology = DEFAULT_TOPOLOGY,
    scale: float | None = None,
    switch: str = "linux",
    name: str | None = None,
    app: str | Path | None = None,
    controller: str | Path | None = None,
    private_directories: Sequence[PrivateDirectory] = (),
) -> Iterator[EmulatedMininet]:
    """Run a testbed of `topology` until the block exits. With `name`, commands can reach it.

    `scale`, `switch`, `app` and `controller` are the options of the `up` command. Each worker gets
    its own `private_directories`.
    """
    setup = setups.build_interactive_setup(
        topology, scale, switch=switch, app=app, controller=controller
    )
    with start_testbed(setup, name) as client, closing(EmulatedMininet(client)) as network:
        for worker in setup.topology.workers:
            client.add_private_directories(worker, private_directories)
        yield network


@contextmanager
def attach(name: str = address.DEFAULT_NAME) -> Iterator[EmulatedMininet]:
    """Connect to the running testbed `name`, which stays up after the block."""
    with closing(EmulatedMininet(Client(name))) as network:
        yield network


def _reject_calls[T](*method_names: str) -> Callable[[type[T]], type[T]]:
    """Make the inherited `method_names` of a class raise, before they change anything."""

    def create_method(name: str) -> Callable[..., NoReturn]:
        def reject(*_: object, **__: object) -> NoReturn:
            raise UnsupportedCallError(
                f"{name}() is not supported on a running testbed: define nodes, links and"
                " addresses in the topology, and change a link with change_link()"
            )

        return reject

    def patch_class(cls: type[T]) -> type[T]:
        for name in method_names:
            setattr(cls, name, create_method(f"{cls.__name__.removeprefix('Emulated')}.{name}"))
        return cls

    return patch_class


@_reject_calls(
    "config", "configDefault", "delIntf", "deleteIntfs", "linkTo", "newPort",
    "setARP", "setDefaultRoute", "setHostRoute", "setIP", "setMAC", "stop",
)  # fmt: skip
class EmulatedNode(mininet.node.Host):
    """A node whose processes the supervisor starts."""

    isSetup = True  # neither mnexec nor ifconfig is needed
    intfs, ports, nameToIntf = TrackedAttribute(), TrackedAttribute(), TrackedAttribute()
    is_sandboxed = False

    def __init__(
        self, name: str, client: Client, ip: str | None, dpid: str | None = None, **_: object
    ) -> None:
        self.client, self.ip, self.dpid = client, ip, dpid
        self._may_start_shell = False
        super().__init__(name)
        self._may_start_shell = True

    def startShell(self, mnopts: str | None = None) -> None:
        """Start the shell, unless it runs or the constructor calls this. `mnopts` is ignored."""
        if self._may_start_shell and not self.shell:
            super().startShell()

    def cmd(self, *args: Any, **kwargs: Any) -> Any:
        """Run the command `args` in the shell, and return its output."""
        self.startShell()
        return super().cmd(*args, **kwargs)

    def sendCmd(self, *args: Any, **kwargs: Any) -> None:
        """Send the command `args` to the shell, and return at once."""
        self.startShell()
        super().sendCmd(*args, **(kwargs | {"printPid": False}))

    def read(self, size: int = 1024) -> Any:
        """Read up to `size` characters from the shell, and raise if it has exited.

        Mininet keeps the terminal open, so its `read` would block forever in that case.
        """
        self.pollOut.modify(self.stdout, select.POLLIN)  # with POLLOUT it would busy-wait
        while not self.readbuf and not self.pollOut.poll(200):
            if self.shell.poll() is not None:
                self.terminate()
                raise TestbedError(f"the shell of {self.name} has exited")
        return super().read(min(size, len(self.readbuf) or size))

    def waitReadable(self, timeoutms: int | None = None) -> Any:
        """Wait up to `timeoutms` for output. Without a timeout, `read` does the waiting."""
        return True if timeoutms is None or self.readbuf else super().waitReadable(timeoutms)

    def popen(self, *args: Any, **kwargs: Any) -> subprocess.Popen[Any]:
        """Start the command `args`, and return a proxy process that forwards signals to it."""
        prefix = address.build_command_line("exec", "--name", self.client.name, self.name, "--")
        os.environ.setdefault("SHELL", "/bin/sh")  # Mininet requires it for shell=True
        process: subprocess.Popen[Any] = super().popen(*args, mncmd=prefix, **kwargs)
        return process

    def _popen(self, cmd: list[str], **params: Any) -> NodeProcess | subprocess.Popen[Any]:
        if cmd[0] == "mnexec":  # the shell
            return self.client.spawn(self.name, cmd[2:], [params["stdin"]] * 3)
        return subprocess.Popen(cmd, **params)

    def terminate(self) -> None:
        """Kill the shell, if it runs."""
        if self.shell:
            self.shell.send_signal(signal.SIGKILL)
        self.cleanup()
        self.waiting = False

    def IP(self, intf: object = None) -> str | None:
        """Return the address of `intf`, by default the node's main one."""
        ip: str | None = self.intf(intf).IP() if intf else self.ip
        return ip

    def connected(self) -> bool:
        """Return True: a switch needs no controller connection after `up`."""
        return True


@_reject_calls("config", "delete", "rename", "setIP", "setMAC")
class EmulatedIntf(mininet.link.Intf):
    """A device that the supervisor has created."""

    node, ip = TrackedAttribute(), TrackedAttribute[str | None]()

    def __init__(
        self,
        name: str,
        node: EmulatedNode,
        port: int,
        link: EmulatedLink,
        mac: str,
        address: str = "",
        **_: object,
    ) -> None:
        self.name, self.node, self.link, self.mac = name, node, link, mac
        ip, _separator, prefix_length = address.partition("/")
        self.ip, self.prefixLen = ip or node.ip, int(prefix_length or 32)
        self.params = dict[str, object]()
        node.addIntf(self, port, moveIntfFn=link._ignore)

    def updateIP(self) -> str | None:
        """Return the IP address, which never changes."""
        return self.ip

    def updateMAC(self) -> str:
        """Return the MAC address, which never changes."""
        return self.mac

    def updateAddr(self) -> tuple[str | None, str]:
        """Return the IP address and the MAC address."""
        return self.ip, self.mac

    def isUp(self, setUp: bool = False) -> bool:
        """Return whether the link is up. `setUp` is not supported."""
        if setUp:
            raise UnsupportedCallError("Intf.isUp(setUp=True): use configLinkStatus()")
        topology: Topology = self.node.client.get_setup().topology
        ports = topology.ports_of.get(self.node.name, {})
        port = next((port for port in ports.values() if port.interface == self.name), None)
        return port.up if port else topology.node(self.link.intf1.node.name).connected  # a VM's


@_reject_calls("delete", "stop")
class EmulatedLink(mininet.link.Link):
    """A veth pair that the supervisor has created."""

    @classmethod
    def makeIntfPair(cls, *args: object, **kwargs: object) -> None:
        """Do nothing, since the pair exists."""


class EmulatedTopo(mininet.topo.Topo):
    """Mininet's hosts are the workers. Its switches are the switches, and the hosts that carry VMs."""

    def build(self, topology: Topology, client: Client) -> None:
        """Add the nodes and links of `topology`, which the testbed of `client` runs."""
        for node in topology.nodes:
            add_node = self.addHost if node.kind in ("vm", "metal") else self.addSwitch
            dpid = f"{topology.datapath_ids[node.name]:016x}" if node.kind == "switch" else None
            add_node(node.name, client=client, ip=node.ip, dpid=dpid)
        macs = assign_macs(topology, distinct=bool(client.get_setup().controller))

        def get_mac(node: str, port_number: int) -> str:
            return macs.get((node, port_number), MAC).hex(":")

        def describe_end(side: int, name: str, number: int) -> dict[str, object]:
            node, port = topology.by_name[name], topology.ports_of[name][number]
            address = port.config.ip if port.config else None
            if node.prefix_length and not address:
                address = f"{node.ip}/{node.prefix_length}"
            return {
                f"port{side}": number - 1
                if port.config and node.ip
                else number,  # a Topo's count from 0
                f"intfName{side}": port.interface,
                f"addr{side}": get_mac(name, number),
                f"params{side}": {"address": address or ""},
            }

        for link in topology.links:
            ends = describe_end(1, link.a, link.a_port) | describe_end(2, link.b, link.b_port)
            self.addLink(link.a, link.b, **ends)
        for number, (vm, name) in enumerate(assign_vf_names(topology).items(), FIRST_VM_PORT):
            names = {"intfName1": VM_DEVICE, "intfName2": name}
            names |= {"addr1": get_mac(vm, 1), "addr2": MAC.hex(":")}
            self.addLink(vm, topology.host_of(vm), 0, number, **names)


@_reject_calls(
    "__delitem__", "addController", "addHost", "addLink", "addNAT", "addSwitch", "build",
    "buildFromTopo", "configHosts", "configureControlNetwork", "delController", "delHost",
    "delLink", "delLinkBetween", "delNode", "delSwitch", "runCpuLimitTest", "startTerms",
    "staticArp",
)  # fmt: skip
class EmulatedMininet(TestbedControls, mininet.net.Mininet):
    """The running testbed of `client`, as a `Mininet`."""

    topo = TrackedAttribute()

    def __init__(self, client: Client) -> None:
        self.client = client
        setup = client.get_setup()
        self.scale = setup.scale.rate
        # Or Mininet would require root, and change machine-wide limits.
        mininet.net.Mininet.inited = True
        self.is_sandboxed = False
        super().__init__(
            EmulatedTopo(setup.topology, client),
            EmulatedNode,
            EmulatedNode,
            None,
            EmulatedLink,
            EmulatedIntf,
            build=False,
        )
        for name in self.topo.hosts():
            super().addHost(name, **self.topo.nodeInfo(name))
        for name in self.topo.switches():
            super().addSwitch(name, **self.topo.nodeInfo(name))
        for *_, parameters in self.topo.links(sort=True, withInfo=True):
            super().addLink(**parameters)
        self.built = True
        track_migrations(self, client, setup.topology)

    @property
    def topology(self) -> Topology:
        """The current topology."""
        return self.client.get_setup().topology

    def counters(self) -> list[counters.CounterRow]:
        """Return the rows of the `counters` command."""
        return self.client.read_counter_rows()

    def start(self) -> None:
        """Check that the testbed is running. It starts with `up`, and cannot restart."""
        self.client.check_health()

    def stop(self) -> None:
        """Kill the testbed and all its processes."""
        self.close()
        self.client.stop()

    def close(self) -> None:
        """Kill the nodes' shells, and leave the testbed running."""
        for node in self.values():
            node.terminate()

    def configLinkStatus(self, src: str, dst: str, status: str) -> None:
        """Set the links between `src` and `dst` to `status`, and update the routes."""
        self.change_link(src, dst, state=status)

    def iperf(
        self, hosts: Sequence[EmulatedNode] | None = None, seconds: int = 5, port: int = 5201
    ) -> list[str]:
        """Run iperf3 between two `hosts` for `seconds` on `port`.

        Return the received and the sent TCP throughput, as emulated rates.
        """
        client, server = hosts or (self.hosts[0], self.hosts[-1])
        report = json.loads(run_iperf(client, server, port, ["--json", f"-t{seconds}"]))
        if "error" in report:
            raise TestbedError(f"iperf3 failed: {report['error']}")
        rates = [
            str(Rate(report["end"][side]["bits_per_second"]))
            for side in ("sum_received", "sum_sent")
        ]
        mininet.log.output(f"*** iperf3 from {client} to {server}: {rates[0]}\n")
        return rates


# Mininet's prompt reads a line's first word as a node's name, and would stop at a `-` or a `.`.
mininet.cli.CLI.identchars += "-."
