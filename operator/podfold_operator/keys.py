"""The operator's own key, and the secrets of jobs, which are all derived from it.

The operator may create Secrets but not read them, so it computes again whatever it needs to know.
Each job owns one Secret, which serves all its runs. A Secret for each run would pile up, since
the right to delete one can also reveal it.
"""

import asyncio
import hmac
import logging
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from podfold.protocol.run import JOB_TOKEN
from podfold_operator.kube.api import Api, ApiError, reference
from podfold_operator.kube.objects import JOB_LABEL, JobResource, Json, ObjectMeta

log = logging.getLogger(__name__)


async def operator_key(api: Api, file: Path, namespace: str, secret_name: str) -> bytes:
    """The key in the mounted Secret, which the first operator of a release makes.

    The chart cannot make it, since Argo CD would render another one at each sync.
    """
    if not file.exists():
        key = secrets.token_hex(32)
        metadata = {"name": secret_name, "namespace": namespace}
        try:
            await api.create_secret({"metadata": metadata, "stringData": {"key": key}})
            return key.encode()
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
        log.warning("waiting for the entry `key` of the Secret %s to be mounted", secret_name)
    while not file.exists():
        await asyncio.sleep(1)
    return file.read_bytes()


def _derive(key: bytes, *purpose: str) -> str:
    return hmac.digest(key, " ".join(purpose).encode(), "sha256").hex()


@dataclass(frozen=True)
class JobSecret:
    operator_key: bytes = field(repr=False)
    namespace: str
    name: str

    @classmethod
    def of(cls, job: ObjectMeta, operator_key: bytes) -> Self:
        """Nobody can foresee the name, and so nobody can put a Secret of their own there first."""
        tag = _derive(operator_key, "name", job.uid)[:20]
        return cls(operator_key, job.namespace, f"{job.name[:36].rstrip('.-')}-{tag}")

    @property
    def _entries(self) -> dict[str, str]:
        return {
            "token": _derive(self.operator_key, "token", self.namespace, self.name),
            # One for the namespace, since a job opens the data that earlier jobs have kept.
            "key": _derive(self.operator_key, "key", self.namespace),
        }

    def resource(self, job: JobResource) -> Json:
        return {
            "metadata": {
                "name": self.name,
                "namespace": self.namespace,
                "labels": {JOB_LABEL: job.metadata.name},
                "ownerReferences": [reference(job) | {"controller": True}],
            },
            "immutable": True,
            "stringData": self._entries,
        }

    def token(self, run_id: str) -> str:
        """It names the run, so that a pod left over from another run of the job is turned away."""
        return f"{self._entries['token']}.{run_id}"

    def variables(self, run_id: str) -> list[Json]:
        """For a container. The kubelet expands `$(NAME)`, which gives the same as `token`."""
        return [
            {"name": name, "valueFrom": {"secretKeyRef": {"name": self.name, "key": entry}}}
            for name, entry in (("PODFOLD_KEY", "key"), (JOB_TOKEN, "token"))
        ] + [{"name": "PODFOLD_TOKEN", "value": f"$({JOB_TOKEN}).{run_id}"}]

    def redact(self, text: str) -> str:
        for entry, value in self._entries.items():
            text = text.replace(value, f"[{entry}]")
        return text
