"""All that map output depends on besides its input. Bundles are reused only while none changes.

It is the run's own fingerprint (see `podfold.code`), and what cannot change within one run but can
between two: the manifest's settings, the image, and the content of large files.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from podfold.code import fingerprint
from podfold.code.declared import parameter_name, side_file_name
from podfold.code.environment import side_entries
from podfold.code.fingerprint import (
    ABSENT,
    Fingerprint,
    Observed,
    digest,
    in_pool,
    is_observed,
    version_now,
)
from podfold.code.pins import Pins
from podfold.coordinator.incremental.catalogue import Versions
from podfold.protocol.run import Run
from podfold.protocol.shapes import StepShape
from podfold.spec import JobSpec
from podfold.spec.urls import scheme_of
from podfold.store import Store

# The fields that do not count are listed, so that a field which is added later does count.
_IGNORED_FIELDS = {
    # These are covered in more detail.
    *("inputs", "code", "module", "streaming", "configMap", "params", "files", "podTemplate"),
    *("include", "incremental", "combine", "maxBadRecords", "maxBadFiles", "pools"),
    # These decide nothing that a map task yields.
    *("output", "optionalParams", "shuffle", "storage", "locality", "mapper", "reducer", "runId"),
    *("maxAttempts", "taskTimeoutSeconds", "speculation", "suspend"),
    *("activeDeadlineSeconds", "startupDeadlineSeconds", "ttlSecondsAfterFinished"),
}
# These only choose an input's files and pieces, which each leaf records for itself.
_IGNORED_INPUT_FIELDS = {"url", "where", "allowEmpty", "splitSize", "nodeSelector", "zone"}
_SHAPE_FIELDS = (
    *("sources", "sides", "shuffles", "file_splits"),
    *("partitions", "folder_parts", "builtin_reduce"),  # These choose a key's partition.
)


@dataclass(frozen=True)
class JobAsLoaded:
    run: Run
    store: Store
    shapes: Sequence[StepShape]
    loaded: Observed  # by the process that loaded it
    params: Collection[str]  # those that job() took; the others only choose input and output
    images: Mapping[str, str]  # by pod

    def versions(self) -> Versions:
        """Of all that the run's tasks have used so far."""
        pinned = Pins(self.run, self.store).read()

        def is_comparable(name: str) -> bool:
            """What only a task's pod has, the next run's coordinator cannot compare."""
            if name.startswith(fingerprint.IN_POOL):
                return False
            if name in pinned.strict or name == fingerprint.TOO_MANY:
                return is_observed(name)
            now, is_file = version_now(name, os.environ), name.startswith(fingerprint.FILE)
            return now == pinned.loose[name] or (now != ABSENT and is_file)

        observed = pinned.only(is_comparable)
        pools = {pool: _of_pool(pool, pinned) for pool in self.run.spec.pools_apart}
        return Versions(self._declared(observed), observed, pools)

    def changes_since(self, kept: Versions) -> list[str]:
        """If there are none, this run's tasks are held to the versions in `kept` too."""
        now = {name: version_now(name, os.environ) for name in kept.observed.both}
        before = kept.declared | kept.observed.both
        if not (changed := fingerprint.changes(before, self._declared(kept.observed) | now)):
            Pins(self.run, self.store).agree(kept.observed)
        return changed

    def changes_in_pool(self, pool: str, kept: Observed) -> list[str]:
        """Call it once a `PoolCheckTask` has shown what the pool's pods have now."""
        pins = Pins(self.run, self.store)
        now = _of_pool(pool, pins.read()).both

        def counts(name: str) -> bool:
            """A new pod lacks the files that a task made for itself, such as a download."""
            is_path = name.startswith((fingerprint.FILE, fingerprint.FOLDER))
            is_made = is_path and name not in kept.strict and now.get(name) == ABSENT
            return not is_made and (name in kept.both or not is_observed(name))

        changed = [
            in_pool(pool, name) for name in fingerprint.changes(kept.both, now) if counts(name)
        ]
        if not changed:
            pins.agree(Observed(kept.strict).only(is_observed).renamed(partial(in_pool, pool)))
        return changed

    def _declared(self, observed: Observed) -> Fingerprint:
        spec = self.run.spec
        unused = set(map(parameter_name, spec.params.keys() - self.params))
        found = self.loaded.only(lambda name: name not in unused and not is_observed(name)).strict
        for url in (url for url in spec.files.values() if not scheme_of(url).is_remote):
            # A rewrite can preserve a file's size and time of modification, but not its ctime.
            times = sorted(file.changed_ns for file in side_entries(self.store, url).values())
            found[side_file_name(url)] = digest([found[side_file_name(url)], times])
        for name in observed.both:
            path = fingerprint.subject_of(name, fingerprint.FILE) or ""
            if os.path.isfile(path) and os.path.getsize(path) > fingerprint.MAX_HASHED_BYTES:
                found[f"the content of {name}"] = fingerprint.file_version(path, by_content=True)
        steps = [[getattr(shape, name) for name in _SHAPE_FIELDS] for shape in self.shapes]
        images = sorted(set(self.images.values()) - {""})
        found |= {"the job's steps": digest(steps), "the image": digest(images)}
        return found | _of_manifest(spec)


def _of_pool(pool: str, pinned: Observed) -> Observed:
    own = pinned.only(lambda name: name.startswith(in_pool(pool)))
    return own.renamed(lambda name: name.removeprefix(in_pool(pool)))


def _of_manifest(spec: JobSpec) -> Fingerprint:
    plain: dict[str, Any] = msgspec.to_builtins(spec)
    fields = {name: value for name, value in plain.items() if name not in _IGNORED_FIELDS}
    for input, options in plain["inputs"].items():
        for name in options.keys() - _IGNORED_INPUT_FIELDS:
            fields[f"inputs.{input}.{name}"] = options[name]
    fields |= {
        "files": spec.files,
        "incremental.version": spec.incremental.version,
        "incremental.verify": spec.incremental.verify,
        "shuffle.partitions": spec.shuffle.partitions,
        # Map tasks count different things for 0, a number and a share, whatever the amount.
        "maxBadRecords": [bool(spec.max_bad_records), isinstance(spec.max_bad_records, str)],
        "combine.mode": spec.combine.mode,
        "storage.endpoint": spec.storage.endpoint,
        "storage.account": spec.storage.account,
        "podTemplate": _of_pod(spec.pod_template),
    }
    for name, pool in spec.pools.items():
        if seen := _of_pod(pool.pod_template):
            fields[f"pools.{name}.podTemplate"] = seen
    return {f"`{name}`": digest(value) for name, value in fields.items()}


def _of_pod(template: Mapping[str, Any] | None) -> list[object]:
    """What a task can see of its pod, and not where the pod runs or how large it is."""
    pod = (template or {}).get("spec") or {}
    containers = [*pod.get("initContainers", ()), *pod.get("containers", ())]
    seen = [{key: each[key] for key in each.keys() - {"name", "resources"}} for each in containers]
    return [*filter(None, seen), *pod.get("volumes", ())]
