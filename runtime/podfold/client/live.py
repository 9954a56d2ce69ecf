"""Asking a running job's coordinator what its tasks are doing.

On a cluster that takes the job's Secret and a forwarded port, both of which the role `edit` allows.
"""

import base64
import http.client
from http import HTTPStatus

import msgspec

from podfold.client.cluster.api import Absent, Cluster, Json
from podfold.client.cluster.tunnel import open_tunnel
from podfold.client.errors import Unfinished, Unreachable
from podfold.client.target import Target
from podfold.errors import ManifestError
from podfold.protocol.live import Live, Look
from podfold.protocol.run import COORDINATOR_PORT, JOB_TOKEN, Pod

ANSWER_SECONDS = 30


class Onlooker:
    """It keeps its connection from one look to the next."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._connection: http.client.HTTPConnection | None = None
        self._token = ""
        self._ports: dict[str, int] = {}  # the tunnels' local ends, by pod

    def look(self, *, history: bool = False) -> Live | None:
        """None once the run has ended. Raises `Unfinished` while it has no coordinator to ask."""
        for _ in range(2):  # An idle connection is closed, and a coordinator may be replaced.
            self._target.refresh()
            if not self._target.is_running:
                return None
            self._connection = self._connection or self._connect()
            try:
                return self._ask(self._connection, Look(history))
            except (OSError, http.client.HTTPException):
                self._connection.close()
                self._connection = None
        raise Unfinished(f"the coordinator of {self._target.name} does not answer; try again")

    def _ask(self, connection: http.client.HTTPConnection, look: Look) -> Live:
        headers = {"Authorization": f"Bearer {self._token}"}
        connection.request("POST", "/live", msgspec.json.encode(look), headers)
        response = connection.getresponse()
        body = response.read()
        if response.status == HTTPStatus.NOT_FOUND:
            raise Unreachable("the job's image has an older podfold, which cannot show its tasks")
        if response.status != HTTPStatus.OK:
            raise http.client.HTTPException(response.status)
        try:
            return msgspec.json.decode(body, type=Live)
        except msgspec.DecodeError as error:
            raise Unreachable(f"cannot read the coordinator's answer: {error}") from None

    def _connect(self) -> http.client.HTTPConnection:
        if self._target.is_job:
            port, self._token = self._on_cluster()
        else:
            pod = local_pod(self._target)
            port, self._token = int(pod.coordinator.rpartition(":")[2]), pod.token
        return http.client.HTTPConnection("127.0.0.1", port, timeout=ANSWER_SECONDS)

    def _on_cluster(self) -> tuple[int, str]:
        cluster, run = self._target.cluster, self._target.status.run
        try:
            if not (run and run.coordinator):
                raise Absent("")
            pod = cluster.get(cluster.path("pods", name := run.coordinator))
            token = _token_of(cluster, pod)
            if name not in self._ports:
                self._ports[name] = open_tunnel(cluster, cluster.namespace, name, COORDINATOR_PORT)
            return self._ports[name], f"{token}.{run.id}"
        except (Absent, ManifestError):
            raise Unfinished(f"no coordinator is running. {self._target.state}") from None


def _token_of(cluster: Cluster, pod: Json) -> str:
    for container in pod["spec"]["containers"]:
        for variable in container.get("env", ()):
            if variable["name"] == JOB_TOKEN:
                source = variable["valueFrom"]["secretKeyRef"]
                secret = cluster.get(cluster.path("secrets", source["name"]))
                return base64.b64decode(secret["data"][source["key"]]).decode()
    raise Unreachable("an older podfold started this run, which cannot show its tasks")


def local_pod(target: Target) -> Pod:
    """Of the local run that is writing the target's folder."""
    from podfold.local.door import find_pod

    lease = target.lease
    if lease is None:
        raise Unfinished(f"the run on {target.url} has just ended; try again")
    if lease.process is None:
        raise Unfinished(
            f"the job {lease.name} on a cluster is writing {target.url}; give that name in place "
            "of the folder"
        )
    if lease.liveness == "dead":
        raise Unfinished(f"the run on {target.url} was killed; run it again to go on")
    if pod := find_pod(lease.run):
        return pod
    raise Unfinished(
        f"a run on {lease.process[0]} is writing {target.url}; to see into it, run this command "
        "on that machine, as the same user and with the same TMPDIR"
    )
