"""A run, and how a pod learns its part in it."""

import base64
import zlib
from collections.abc import Mapping
from typing import Self

import msgspec

from podfold.spec import JobSpec
from podfold.spec.pods import Role

COORDINATOR_PORT = 7070
SIDECAR_PORT = 7071
JOB_TOKEN = "PODFOLD_JOB_TOKEN"  # a variable that comes from the job's own Secret

# Where a pod finds its volumes.
WORK_FOLDER = "/podfold/work"  # an emptyDir or `shuffle.volume`; a mapper's sidecar shares it
CONFIG_MAP_FOLDER = "/podfold/code"
PVC_FOLDER = "/podfold/pvc"  # pvc://CLAIM/path is PVC_FOLDER/CLAIM/path
NODE_FOLDER = "/podfold/node"  # node:///path is NODE_FOLDER/path
SECRETS_FOLDER = "/podfold/secrets"  # a folder for each Secret, with a file for each of its keys

# In a ConfigMap, which has no folders: the folders that `podfold submit` brought along.
PACKAGES_ARCHIVE = "podfold-packages.zip"


class Message(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """Unknown fields are ignored, so that a newer operator can talk to an older run's pods."""


class Run(Message, frozen=True):
    """One execution of a job. Nothing in it changes while it lasts."""

    id: str
    name: str
    spec: JobSpec  # with the chart's defaults filled in, and every URL absolute
    # A later generation of one job takes over the output from an earlier one at once.
    job_uid: str = ""
    generation: int = 0
    # A schedule started it, so only the latest runs' histories stay, as with incremental runs.
    scheduled: bool = False
    tick: str | None = None  # the time that a schedule's job runs for
    # The runs that failed for the same tick. One may have committed without knowing it.
    retry_of: list[str] = []
    # A local run: the manifest's folder. None on a cluster.
    local_folder: str | None = None
    # A local run: digests of its manifest and inputs, for its lease. Only an equal run resumes it.
    fingerprint: str = ""
    input_nodes: dict[str, list[str]] = {}  # for each node:// input, the nodes that hold it
    racks: dict[str, str] = {}  # node -> rack
    node_addresses: dict[str, list[str]] = {}  # if it reads HDFS, each node's other names and IPs
    node_paths: list[str] = []  # the folders that node:// may read

    @property
    def output_url(self) -> str:
        return self.spec.output_folder

    @property
    def private_url(self) -> str:
        """The folder inside the output that belongs to podfold."""
        return f"{self.output_url}/_podfold"

    @property
    def scratch_url(self) -> str:
        root = self.spec.storage.scratch
        return f"{root.rstrip('/')}/{self.id}" if root else self.own_scratch_url

    @property
    def own_scratch_url(self) -> str:
        """Beside the output. The probe of the output's store writes here, wherever scratch is."""
        return f"{self.private_url}/scratch/{self.id}"

    @property
    def kept_url(self) -> str:
        """The folder of an incremental job's kept data. All that is in it is podfold's."""
        root = self.spec.incremental.url
        return f"{root.rstrip('/')}/_kept" if root else self.own_kept_url

    @property
    def own_kept_url(self) -> str:
        return f"{self.private_url}/kept"

    @property
    def addresses_url(self) -> str:
        """Each coordinator leaves its `host:port` here, in a file named by its epoch."""
        return f"{self.scratch_url}/coordinators"

    def pack(self) -> str:
        """As an environment variable. Base64 keeps Kubernetes from expanding `$(NAME)` in code."""
        return base64.b64encode(zlib.compress(msgspec.json.encode(self))).decode()

    @classmethod
    def unpack(cls, text: str) -> Self:
        return msgspec.json.decode(zlib.decompress(base64.b64decode(text)), type=cls)


class Pod(msgspec.Struct, frozen=True):
    """A pod's own settings. Each is an environment variable: `token` is PODFOLD_TOKEN."""

    token: str
    name: str
    node: str
    ip: str
    work_folder: str = WORK_FOLDER
    containers: int = 1  # init containers included; they share the room for termination messages
    # The rest is for workers. One without a role takes any task.
    role: Role | None = None
    coordinator: str = ""  # host:port at the pod's creation; successors are found in the store
    slots: int = 1
    memory_bytes: int = 1 << 30  # for all slots together
    sidecar_port: int | None = None  # set when the pod has a sidecar

    def address(self, port: int) -> str:
        return host_port(self.ip, port)


def host_port(ip: str, port: int) -> str:
    return f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}"


def read_environment(environment: Mapping[str, str]) -> tuple[Run, Pod]:
    """What a pod was started with: PODFOLD_RUN, and a variable for each field of `Pod`."""
    names = {field: f"PODFOLD_{field.upper()}" for field in Pod.__struct_fields__}
    values = {field: environment[name] for field, name in names.items() if name in environment}
    return Run.unpack(environment["PODFOLD_RUN"]), msgspec.convert(values, Pod, strict=False)
