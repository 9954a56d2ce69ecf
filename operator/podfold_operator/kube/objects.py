"""The few fields of Kubernetes' objects that the operator reads.

Decoding into these skips all else, which keeps a list of thousands of pods or nodes cheap.
"""

from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import field

from podfold.protocol.run import JOB_TOKEN
from podfold.spec import GROUP
from podfold.spec.cron.resource import CronStatus
from podfold.spec.status import JobStatus

JOB_LABEL = f"{GROUP}/job"
RUN_LABEL = f"{GROUP}/run"
ROLE_LABEL = f"{GROUP}/role"
NODE_ANNOTATION = f"{GROUP}/node"  # on a pod that must run on that node
COORDINATOR = "coordinator"  # the role beside the workers'
MAIN_CONTAINER = "main"
SIDECAR_CONTAINER = "shuffle"

T = TypeVar("T")
Json = dict[str, Any]
Key = tuple[str, str]  # the namespace and name of a job or a schedule


class KubeObject(msgspec.Struct, frozen=True, rename="camel"):
    pass


class Owner(KubeObject, frozen=True):
    uid: str


class ObjectMeta(KubeObject, frozen=True):
    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime = datetime.min.replace(tzinfo=UTC)
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: tuple[Owner, ...] = ()

    def is_owned_by(self, owner: "ObjectMeta") -> bool:
        return any(each.uid == owner.uid for each in self.owner_references)


class Page(KubeObject, Generic[T], frozen=True):
    items: list[T]
    metadata: Json


class KubeCondition(KubeObject, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""


class JobResource(KubeObject, frozen=True):
    metadata: ObjectMeta
    spec: Json
    status: JobStatus = field(default_factory=JobStatus)

    @property
    def at_rest(self) -> bool:
        """Whether there is nothing to do until someone changes it."""
        resting = self.status.finished or self.status.phase == "Suspended"
        return resting and self.status.observed_generation == self.metadata.generation

    @property
    def log_fields(self) -> dict[str, object]:
        run_id = self.status.run.id if self.status.run else None
        return {"namespace": self.metadata.namespace, "job": self.metadata.name, "run": run_id}


class CronResource(KubeObject, frozen=True):
    metadata: ObjectMeta
    spec: Json
    status: CronStatus = field(default_factory=CronStatus)


class ContainerState(KubeObject, frozen=True):
    reason: str = ""
    message: str = ""
    exit_code: int = 0
    started_at: datetime | None = None


class ContainerStates(KubeObject, frozen=True):
    waiting: ContainerState | None = None
    running: ContainerState | None = None
    terminated: ContainerState | None = None


class ContainerStatus(KubeObject, frozen=True):
    name: str
    state: ContainerStates = ContainerStates()
    last_state: ContainerStates = ContainerStates()
    restart_count: int = 0
    image_id: str = field(default="", name="imageID")


class PodStatus(KubeObject, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    ip: str = field(default="", name="podIP")
    conditions: tuple[KubeCondition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()


class Variable(KubeObject, frozen=True):
    name: str
    value_from: Json = field(default_factory=dict)


class Container(KubeObject, frozen=True):
    name: str
    env: tuple[Variable, ...] = ()
    resources: Json = field(default_factory=dict)


class PodSpec(KubeObject, frozen=True):
    containers: tuple[Container, ...]
    node_name: str = ""
    node_selector: dict[str, str] = {}
    tolerations: list[Json] = []
    scheduling_gates: tuple[Json, ...] = ()


class KubePod(KubeObject, frozen=True):
    metadata: ObjectMeta
    spec: PodSpec
    status: PodStatus = PodStatus()

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def role(self) -> str:
        return self.metadata.labels.get(ROLE_LABEL, "")

    @property
    def run_id(self) -> str:
        return self.metadata.labels.get(RUN_LABEL, "")

    @property
    def serial(self) -> int:
        number = self.name.rpartition("-")[2]
        return int(number) if number.isdecimal() else 0

    @property
    def pinned_to(self) -> str | None:
        return self.metadata.annotations.get(NODE_ANNOTATION)

    @property
    def secret_name(self) -> str:
        """The Secret that it takes its token from."""
        variables = (each for container in self.spec.containers for each in container.env)
        source = next((each.value_from for each in variables if each.name == JOB_TOKEN), {})
        return str(source.get("secretKeyRef", {}).get("name", ""))

    @property
    def lacks_secret(self) -> bool:
        waiting = self.main.state.waiting
        return waiting is not None and f'"{self.secret_name}" not found' in waiting.message

    @property
    def main(self) -> ContainerStatus:
        """podfold's container. The pod's phase is no guide: an injected one may never exit."""
        statuses = (each for each in self.status.container_statuses if each.name == MAIN_CONTAINER)
        return next(statuses, ContainerStatus(MAIN_CONTAINER))

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def ended(self) -> bool:
        """Whether it has ended for good. The kubelet restarts a worker unless it exits with 0."""
        end = self.main.state.terminated
        exited = end is not None and (end.exit_code == 0 or self.role == COORDINATOR)
        return exited or self.status.phase in ("Succeeded", "Failed")

    @property
    def running(self) -> bool:
        return self.main.state.running is not None and not self.ended

    def age_seconds(self, now: datetime) -> float:
        return (now - self.metadata.creation_timestamp).total_seconds()

    def condition(self, kind: str) -> KubeCondition | None:
        return next((each for each in self.status.conditions if each.type == kind), None)


class Taint(KubeObject, frozen=True):
    key: str
    effect: str
    value: str = ""


class NodeSpec(KubeObject, frozen=True):
    taints: tuple[Taint, ...] = ()


class NodeAddress(KubeObject, frozen=True):
    address: str


class NodeStatus(KubeObject, frozen=True):
    addresses: tuple[NodeAddress, ...] = ()
    allocatable: dict[str, str] = field(default_factory=dict)
    conditions: tuple[KubeCondition, ...] = ()


class KubeNode(KubeObject, frozen=True):
    metadata: ObjectMeta
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = field(default_factory=NodeStatus)

    @property
    def ready(self) -> bool:
        return any(
            each.type == "Ready" and each.status == "True" for each in self.status.conditions
        )


class ClaimSpec(KubeObject, frozen=True):
    access_modes: frozenset[str]


class Claim(KubeObject, frozen=True):
    spec: ClaimSpec

    def is_shared(self, *, written: bool) -> bool:
        """Whether pods on several nodes can use it at once."""
        modes = self.spec.access_modes
        return "ReadWriteMany" in modes or ("ReadOnlyMany" in modes and not written)


class LeaseSpec(KubeObject, frozen=True):
    holder_identity: str = ""
    renew_time: datetime = datetime.min.replace(tzinfo=UTC)


class KubeLease(KubeObject, frozen=True):
    metadata: ObjectMeta
    spec: LeaseSpec = LeaseSpec()


class KubeEvent(KubeObject, frozen=True):
    message: str = ""
