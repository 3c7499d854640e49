"""The supervisor's side of the `ovs` data plane."""

import os
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path

from testbed.control import address
from testbed.control.channel import Channel, Message, SuccessReply
from testbed.control.counters import MISSING
from testbed.control.messages import RemoteController, Setup, pack
from testbed.errors import TestbedError
from testbed.kernel import links, shaping
from testbed.kernel.namespaces import NodeNamespaces
from testbed.kernel.shaping import PortCounts
from testbed.ovs import bridges, daemons, database, protocol
from testbed.ovs.datapath import has_kernel_datapath
from testbed.supervisor.data_plane import DataPlane, KernelCounters, PlaneFactory
from testbed.supervisor.forwarding import KernelRoutes
from testbed.supervisor.wiring import Wiring
from topologies.errors import InputError
from topologies.model import Port, Topology
lazy from testbed.ovs.user_controllers.remote import RemoteConnections

TAP_QUEUE_PACKETS = 8192
REPLY_TIMEOUT_S = 2 * daemons.START_TIMEOUT_S


def prepare_ovs_plane(setup: Setup) -> PlaneFactory:
    """Return the factory of the plane for `setup`. Call this before leaving the machine's namespaces."""
    remote = None
    if isinstance(setup.controller, RemoteController):
        remote = RemoteConnections(setup.controller, len(setup.topology.list_names("switch")))
    # `Path.cwd` would raise if the directory has been deleted.
    return partial(OvsPlane, remote=remote, working_directory=Path("/proc/self/cwd").readlink())


def _needs_minimal_bridges(setup: Setup) -> bool:
    """Return whether the bridges of `setup` omit their internal ports and their snoop sockets.

    The userspace datapath polls both between any two hops. Timed transfers need the lower latency,
    and use neither.
    """
    has_timed_transfers = setup.scale.flow_bps is not None
    return has_timed_transfers and not has_kernel_datapath()


class OvsPlane(DataPlane):
    """Switches are Open vSwitch bridges. Hosts and VMs route in the kernel, as on any plane.

    A user's app runs in `working_directory`. `remote` replaces all apps.
    """

    def __init__(
        self,
        namespaces: NodeNamespaces,
        setup: Setup,
        remote: RemoteConnections | None,
        working_directory: Path,
    ) -> None:
        topology = setup.topology
        self._remote, self._working_directory = remote, working_directory
        self._bridge_names = bridges.assign_bridge_names(topology)
        self._check_requirements(topology)
        self.wiring = Wiring(
            namespaces,
            topology,
            setup.scale,
            self._get_device_name,
            uses_arp=bool(setup.controller),
        )
        self._setup = self._last_sent_setup = setup
        self._namespace = namespaces[next(iter(self._bridge_names))]
        other_nodes = [node.name for node in topology.nodes if node.kind != "switch"]
        self._routes = KernelRoutes(self.wiring, other_nodes)
        self._kernel_counters = KernelCounters(self.wiring)
        self._tap_ifindexes: dict[tuple[str, int], int] = {}
        is_minimal = _needs_minimal_bridges(setup)
        self._create_run_directory(has_snoop_sockets=not is_minimal)
        self._start_controller()
        if remote:
            remote.listen(self._namespace)
        transaction = bridges.build_transaction(
            topology, has_kernel_datapath(), bool(remote), has_local_ports=not is_minimal
        )
        self._daemons = [database.start_database(self._namespace, transaction)]
        self._receive_reply(SuccessReply)  # the controller listens, so no switch has to reconnect
        self._vswitchd = daemons.start_vswitchd(self._namespace)
        self._daemons.append(self._vswitchd)
        self._send_request(protocol.AwaitSwitches(), SuccessReply)
        if not has_kernel_datapath():
            self._patch_taps()
        if remote:
            remote.wait_for_handshakes()

    def install_routes(self, rewrite: bool = False) -> None:
        """Update the OpenFlow rules and the kernel's routes; with `rewrite`, all of the latter."""
        self._routes.install(rewrite)
        self._set_tap_states(up=True)
        self.check_health()
        self._last_sent_setup = self._setup.with_changes(self.wiring.topology, self.wiring.scale)
        request = protocol.InstallRules(packed_setup=pack(self._last_sent_setup))
        self._send_request(request, SuccessReply)

    def prune_routes(self) -> None:
        """Remove stale kernel routes and OpenFlow rules."""
        self._routes.prune()
        self._set_tap_states(up=False)
        self._send_request(protocol.PruneRules(), SuccessReply)

    def read_counts(self, thorough: bool) -> list[PortCounts]:
        """Return the counts of each port, for switches from OpenFlow. `thorough` has no effect.

        OpenFlow does not see the shaper behind a port, so its queue and its drops are added.
        """
        reply = self._send_request(protocol.ReadPortStatistics(), protocol.PortStatisticsReply)
        counts = self._kernel_counters.read_counts(thorough=False)
        for index, port in enumerate(self.wiring.topology.ports):
            if port.node in self._bridge_names:
                shaper = counts[index]
                statistics = reply.counts.get((port.node, port.number))
                tx_bytes, tx_packets, drops = statistics or (MISSING, MISSING, MISSING)
                drops = MISSING if MISSING in (drops, shaper.drops) else drops + shaper.drops
                counts[index] = PortCounts(tx_bytes, tx_packets, drops, shaper.queued_bytes)
        return counts

    def check_health(self) -> None:
        """Raise `TestbedError` if Open vSwitch or the controller has exited or disconnected."""
        self._check_daemons()
        if self._remote:
            self._remote.check_connected()

    def read_cpu_time_s(self) -> float:
        """Return the CPU time of the main thread of `ovs-vswitchd`."""
        return self._vswitchd.read_cpu_time_s()

    def read_controller_log(self) -> str:
        """Return the controller's output."""
        self._reject_if_remote("its log is where you started it")
        return self._controller.read_log()

    def restart_controller(self) -> None:
        """Restart the controller, and return when all switches have its rules."""
        self._reject_if_remote("restart it yourself, and the switches reconnect")
        self._channel.close()
        self._controller.kill()
        self._start_controller()
        self._receive_reply(SuccessReply)
        self._send_request(protocol.AwaitSwitches(), SuccessReply)
        if self._last_sent_setup != self._setup:
            # The previous controller exited during a change. This one must remove its rules.
            request = protocol.AdoptRules(packed_setup=pack(self._last_sent_setup))
            self._send_request(request, SuccessReply)
        self.install_routes()
        self.prune_routes()

    def _check_daemons(self) -> None:
        for daemon in (*self._daemons, self._controller):
            daemon.check_running()

    def _reject_if_remote(self, hint: str) -> None:
        if self._remote:
            raise InputError(f"this testbed uses {self._remote.label}: {hint}")

    def _check_requirements(self, topology: Topology) -> None:
        if missing := daemons.list_missing_requirements(has_kernel_datapath()):
            raise TestbedError(f"--switch ovs needs {', and '.join(missing)}")
        for port in topology.ports:
            if port.node in self._bridge_names and port.number > bridges.MAX_PORT_NUMBER:
                raise InputError(
                    f"{port}: the highest OpenFlow port number is {bridges.MAX_PORT_NUMBER}"
                )

    def _get_device_name(self, port: Port) -> str:
        return bridges.get_device_name(self._bridge_names[port.node], port)

    def _create_run_directory(self, has_snoop_sockets: bool) -> None:
        """Create it with symlinks, so that `ovs-ofctl` accepts a switch's name for its bridge."""
        daemons.RUN_DIRECTORY.mkdir()
        for switch, bridge in self._bridge_names.items():
            if not has_snoop_sockets:  # Open vSwitch has no setting for it, but cannot bind then
                (daemons.RUN_DIRECTORY / f"{bridge}.snoop").mkdir()
            if bridge != switch and switch not in self._bridge_names.values():
                (daemons.RUN_DIRECTORY / f"{switch}.mgmt").symlink_to(f"{bridge}.mgmt")

    def _start_controller(self) -> None:
        parent_socket, child_socket = socket.socketpair()
        parent_socket.settimeout(REPLY_TIMEOUT_S)
        self._channel = Channel(parent_socket)
        has_app = self._setup.app or isinstance(self._setup.controller, str)
        argv = address.build_command_line("_control_user_apps" if has_app else "_control")
        directory = self._working_directory if os.access(self._working_directory, os.X_OK) else "/"
        with child_socket:
            self._controller = daemons.OvsDaemon(
                "controller", self._namespace, argv, child_socket.fileno(), str(directory)
            )
        self._setup = self._setup.with_changes(self.wiring.topology, self.wiring.scale)
        with suppress(ConnectionError):
            self._channel.send_messages(protocol.StartApps(packed_setup=pack(self._setup)))

    def _send_request[R: Message](self, request: Message, reply_type: type[R]) -> R:
        self._check_daemons()
        with suppress(ConnectionError):
            self._channel.send_messages(request)
        return self._receive_reply(reply_type)

    def _receive_reply[R: Message](self, reply_type: type[R]) -> R:
        try:
            reply, _ = self._channel.receive_message(reply_type)
        except EOFError, TimeoutError:
            self._controller.check_running(timeout_s=5)
            self._channel.close()
            raise TestbedError(f"the controller did not reply within {REPLY_TIMEOUT_S} s") from None
        except TestbedError:
            self._check_daemons()  # a daemon's exit is the more useful cause
            raise
        return reply

    def _set_tap_states(self, up: bool) -> None:
        """Set the taps of the links whose state is `up` to it, so that controllers see the change."""
        ports_of = self.wiring.topology.ports_of
        requests = [
            links.set_link_state(ifindex, up)
            for (switch, number), ifindex in self._tap_ifindexes.items()
            if ports_of[switch][number].up == up
        ]
        self._namespace.netlink.apply("set the state of Open vSwitch's ports", requests)

    def _patch_taps(self) -> None:
        """Redirect each tap's ingress to its link's device, and that device's ingress to the tap."""
        self._namespace.enter()
        requests = []
        for switch, bridge in self._bridge_names.items():
            for port in self.wiring.topology.ports_of[switch].values():
                tap_ifindex = socket.if_nametoindex(bridges.get_tap_name(bridge, port))
                link_ifindex = self.wiring.get_ifindex(port)
                requests += [
                    *shaping.redirect_ingress(tap_ifindex, link_ifindex),
                    *shaping.redirect_ingress(link_ifindex, tap_ifindex),
                    links.set_queue_length(tap_ifindex, TAP_QUEUE_PACKETS),
                    links.set_link_state(tap_ifindex, port.up),
                ]
                self._tap_ifindexes[switch, port.number] = tap_ifindex
        self._namespace.netlink.apply("patch Open vSwitch to the links", requests)
