"""The controller's process: it loads the apps, then serves the supervisor on standard input."""

import logging
import os
import socket
import sys
from pathlib import Path
from typing import NoReturn

from os_ken import cfg
from os_ken.base.app_manager import AppManager

from testbed.control.channel import Channel, ErrorReply, Message, SuccessReply
from testbed.control.messages import Setup, unpack
from testbed.errors import TestbedError
from testbed.ovs import protocol
from testbed.ovs.agent import ControllerAgent
from testbed.ovs.app import FabricApp, FabricContext
from testbed.ovs.bridges import CONTROLLER_PORT
from testbed.ovs.routing_app import RoutingApp
from testbed.ovs.tables import assign_datapath_ids
from testbed.ovs.user_controllers.discovery import enable_link_discovery, keep_links_fresh
from testbed.ovs.user_controllers.loading import load_apps
from testbed.polling import wait_until

LISTEN_TIMEOUT_S = 120

logger = logging.getLogger(__name__)


class _ExitOnExceptionHandler(logging.StreamHandler):  # type: ignore[type-arg]
    """os-ken only logs an event handler's exception, and would continue with a broken app."""

    def emit(self, record: logging.LogRecord) -> None:
        """Write `record`, and exit if it reports an exception."""
        super().emit(record)
        if record.exc_info or "uncaught exception" in record.getMessage():
            os._exit(1)


def main(*_: str) -> NoReturn:
    """Run the controller until the supervisor closes its channel or an app fails."""
    sys.dont_write_bytecode = True  # keep __pycache__ out of the directory of a user's app
    sys.stdout = sys.stderr
    logging.basicConfig(
        level=logging.INFO, format="%(message)s", handlers=[_ExitOnExceptionHandler()]
    )
    for logger_name in ("os_ken", "ofp_event"):
        logging.getLogger(logger_name).setLevel(logging.WARNING)
    channel = Channel(socket.socket(fileno=0))
    try:
        request, _fds = channel.receive_message(protocol.StartApps)
        manager = _start_apps(unpack(request.packed_setup, Setup))
        channel.send_messages(SuccessReply())
        _serve(channel, manager)
    except EOFError:
        pass
    except TestbedError as error:
        logger.error("%s", error)
    except Exception:
        logger.exception("the controller failed")
    os._exit(1)  # os-ken's threads would keep the process alive


def _start_apps(setup: Setup) -> AppManager:
    manager = AppManager.get_instance()
    apps = ControllerAgent.__module__, setup.controller or RoutingApp.__module__, setup.app
    load_apps(manager, [app for app in apps if isinstance(app, str)])
    # Parsing arguments instead would keep apps from registering options later.
    cfg.CONF.set_override("ofp_listen_host", "127.0.0.1")
    cfg.CONF.set_override("ofp_tcp_listen_port", CONTROLLER_PORT)
    enable_link_discovery()
    contexts = manager.create_contexts()
    fabric: FabricContext = contexts["fabric"]
    fabric.topology, fabric.scale, fabric.datapaths = setup.topology, setup.scale, {}
    fabric.switches = {dpid: name for name, dpid in assign_datapath_ids(setup.topology).items()}
    manager.instantiate_apps(**contexts)
    keep_links_fresh(len(setup.topology.ports))
    if not wait_until(_is_listening, LISTEN_TIMEOUT_S, interval_s=0.005):
        raise TestbedError(
            f"the controller did not listen on port {CONTROLLER_PORT} within {LISTEN_TIMEOUT_S} s"
        )
    return manager


def _is_listening() -> bool:
    return f":{CONTROLLER_PORT:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()


def _serve(channel: Channel, manager: AppManager) -> NoReturn:
    agent: ControllerAgent = manager.applications[ControllerAgent.__name__]
    apps = [app for app in manager.applications.values() if isinstance(app, FabricApp)]
    while True:
        request, _ = channel.receive_message(Message)
        try:
            reply = _dispatch(request, agent, apps)
        except TestbedError as error:
            reply = ErrorReply(text=str(error), is_input_error=False)
        channel.send_messages(reply)


def _dispatch(request: Message, agent: ControllerAgent, apps: list[FabricApp]) -> Message:
    match request:
        case protocol.AwaitSwitches():
            agent.wait_for_switches()
            agent.flush_event_queues()
            agent.wait_for_barriers()
        case protocol.ReadPortStatistics():
            return protocol.PortStatisticsReply(counts=agent.read_port_statistics())
        case protocol.InstallRules(packed_setup=packed_setup):
            setup = unpack(packed_setup, Setup)
            agent.fabric.topology, agent.fabric.scale = setup.topology, setup.scale
            agent.discard_errors()
            for app in apps:
                app.install()
            agent.wait_for_barriers()
        case protocol.PruneRules():
            for app in apps:
                app.prune()
            agent.wait_for_barriers()
        case protocol.AdoptRules(packed_setup=packed_setup):
            for app in apps:
                if isinstance(app, RoutingApp):
                    app.adopt_rules(unpack(packed_setup, Setup).topology)
        case _:
            raise TypeError(f"unexpected request {request!r}")
    return SuccessReply()
