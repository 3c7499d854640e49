"""Logs the links that discovery has found, whenever they change."""

from ryu.base.app_manager import RyuApp
from ryu.lib import hub
from ryu.topology.api import get_link


class LinkList(RyuApp):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        hub.spawn(self.log_changes)
        self.links = []  # after `spawn`, as Ryu's green threads allow

    def log_changes(self):
        while True:
            previous_links = self.links
            self.links = sorted(
                (link.src.dpid, link.src.port_no, link.dst.dpid, link.dst.port_no)
                for link in get_link(self)
            )
            if self.links != previous_links:
                self.logger.info("%s", self.links)
            hub.Event().wait(timeout=0.1)
