"""Settings for os-ken's link discovery, the app `os_ken.topology.switches`."""

from typing import Any, NoReturn

from os_ken import cfg
from os_ken.base.app_manager import lookup_service_brick
from os_ken.lib import hub


def enable_link_discovery() -> None:
    """Do what `ryu-manager --observe-links` does, if an app has imported the discovery app."""
    if "observe_links" in cfg.CONF:
        cfg.CONF.set_override("observe_links", True)


def keep_links_fresh(port_count: int) -> None:
    """Have a running discovery app probe all `port_count` ports before their links time out."""
    app = lookup_service_brick("switches")
    if hasattr(app, "lldp_event"):
        app.LLDP_SEND_GUARD = min(app.LLDP_SEND_GUARD, app.LINK_TIMEOUT / 4 / port_count)
        hub.spawn(_wake_probe_loop, app)


def _wake_probe_loop(app: Any) -> NoReturn:
    """After a round in which every port was due, the loop waits for its event without a timeout."""
    while True:
        hub.sleep(app.LLDP_SEND_PERIOD_PER_PORT)
        app.lldp_event.set()
