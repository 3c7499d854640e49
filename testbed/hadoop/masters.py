"""Query Hadoop's master daemons over HTTP. Their command-line clients take seconds to start."""

import json
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any, NamedTuple

from testbed.errors import TestbedError
from testbed.hadoop.daemons import HadoopDaemon
from testbed.hadoop.layout import HISTORY_WEB_PORT, NAMENODE_WEB_PORT, RESOURCEMANAGER_WEB_PORT

HTTP_TIMEOUT_S = 60


class MasterClient(NamedTuple):
    node: str
    ip: str

    def find_unregistered(self, daemons: list[HadoopDaemon]) -> list[HadoopDaemon]:
        """Return those of `daemons` that are not ready, or that their master does not list as alive."""
        registered_roles = {
            daemon.role.lower()
            for daemon in (*self._iter_hdfs_daemons(), *self._iter_yarn_daemons())
        }
        return [daemon for daemon in daemons if daemon.role.lower() not in registered_roles]

    def list_applications(self) -> list[dict[str, Any]]:
        """Return the ResourceManager's record of each application."""
        response = self._fetch_json(RESOURCEMANAGER_WEB_PORT, "/ws/v1/cluster/apps")
        if not response:
            raise TestbedError(
                f"the ResourceManager in {self.node} does not respond: see `hadoop status`"
            )
        return list((response["apps"] or {}).get("app", []))

    def _iter_hdfs_daemons(self) -> Iterator[HadoopDaemon]:
        query = "/jmx?qry=Hadoop:service=NameNode,name=NameNodeInfo"
        for bean in self._fetch_json(NAMENODE_WEB_PORT, query).get("beans", ()):
            yield HadoopDaemon("namenode", self.node)
            for address, node in json.loads(bean.get("LiveNodes", "{}")).items():
                if node["capacity"]:  # Set by the first heartbeat, before which it gets no blocks.
                    yield HadoopDaemon("datanode", address.partition(":")[0])

    def _iter_yarn_daemons(self) -> Iterator[HadoopDaemon]:
        if response := self._fetch_json(
            RESOURCEMANAGER_WEB_PORT, "/ws/v1/cluster/nodes?states=RUNNING"
        ):
            yield HadoopDaemon("resourcemanager", self.node)
            for node in (response["nodes"] or {}).get("node", []):
                yield HadoopDaemon("nodemanager", node["nodeHostName"])
        if self._fetch_json(HISTORY_WEB_PORT, "/ws/v1/history/info"):
            yield HadoopDaemon("historyserver", self.node)

    def _fetch_json(self, port: int, query: str) -> dict[str, Any]:
        """Return the response to `query` on `port`, or an empty dict if the request fails."""
        try:
            with closing(HTTPConnection(self.ip, port, timeout=HTTP_TIMEOUT_S)) as connection:
                connection.request("GET", query, headers={"Accept": "application/json"})
                response = connection.getresponse()
                return dict(json.load(response)) if response.status == 200 else {}
        except OSError, HTTPException, ValueError:
            return {}
