"""Extends a bundled app with a REST endpoint, and uses names that os-ken has changed."""

import json
from pathlib import Path

import ryu.app.ofctl.api as ofctl_api
from ryu import exception
from ryu.app import simple_switch_13
from ryu.app.wsgi import ControllerBase, Response, WSGIApplication, route
from ryu.lib import dpid, hub


class RestSwitch(simple_switch_13.SimpleSwitch13):
    _CONTEXTS = {"wsgi": WSGIApplication}  # noqa: RUF012

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        kwargs["wsgi"].register(TableController, {"app": self})
        self.logger.info(Path("settings.txt").read_text())
        hub.kill(hub.spawn(self.logger.info, "a killed thread ran"))
        try:
            with hub.Timeout(0.01, exception.RyuException("timed out")):
                hub.sleep(1000)
        except exception.RyuException as error:
            self.logger.info("%s", error)


class TableController(ControllerBase):
    @route("table", "/table/{switch}", methods=["GET"], requirements={"switch": dpid.DPID_PATTERN})
    def get_table(self, request, switch):
        app = self.data["app"]
        datapath = ofctl_api.get_datapath(app, dpid.str_to_dpid(switch))
        return Response(
            content_type="application/json", body=json.dumps(app.mac_to_port[datapath.id])
        )
