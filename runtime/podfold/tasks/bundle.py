"""The bundle task: a pod's finished map outputs become one file, which the reducers can reach.

Hadoop's reducers fetch from every map task. Ours fetch from every bundle, which takes far fewer
requests, and lets the combiner run over all that a node has mapped.
"""

import shutil
import zlib
from collections.abc import Callable

from podfold.attempt.context import Attempt
from podfold.attempt.folders import Folders
from podfold.engine.indexed_file import DiskFile, IndexedFile, Sink
from podfold.errors import CorruptData
from podfold.protocol.products import Bundle, BundleList
from podfold.protocol.tasks import BundleTask, ListBundlesTask
from podfold.sealing import Seal
from podfold.shuffle import encode_bundles, write_bundle
from podfold.spec.urls import SIDECAR
from podfold.tasks.program import Program

PREFIXES = 256


def run_bundle(attempt: Attempt, task: BundleTask, program: Program) -> Bundle:
    combiner, pod = program.steps[task.step].combiner, attempt.pod
    outputs = [_map_output(attempt, name, task.partitions) for name in task.held]

    def write(sink: Sink, seal: Seal) -> None:
        write_bundle(outputs, sink, seal, combiner, attempt.workspace, merge_runs=task.merge)

    if attempt.run.spec.shuffle.mode == "Sidecar" and pod.sidecar_port and not task.to_store:
        # The sidecar serves whatever is in its folder, so the bundle moves there only when whole.
        unfinished, path = attempt.workspace.new_path(), Folders(pod).bundles / attempt.id
        url = f"{SIDECAR.prefix}{pod.address(pod.sidecar_port)}/bundles/{attempt.id}"
        with unfinished.open("wb") as file:
            write(file, Seal(url))
        shutil.move(unfinished, path)
        return Bundle(url, path.stat().st_size)

    return store_bundle(attempt, task.step, write)


def run_list_bundles(attempt: Attempt, task: ListBundlesTask) -> BundleList:
    def write(sink: Sink, seal: Seal) -> None:
        sink.write(encode_bundles(task.bundles, seal))

    return BundleList(store_bundle(attempt, task.step, write).url)


def kept_url(attempt: Attempt) -> str:
    return f"{attempt.run.kept_url}/{attempt.run.id}.{attempt.id}"


def store_bundle(
    attempt: Attempt, step: int, write: Callable[[Sink, Seal], object], *, keep: bool = False
) -> Bundle:
    """Write a bundle in the run's scratch, or with the data that is kept for later runs."""
    run = attempt.run
    # S3 limits the rate of requests for each prefix, and can share out those that differ early.
    prefix = zlib.crc32(attempt.id.encode()) % PREFIXES
    url = f"{run.scratch_url}/shuffle/{step}/{prefix:02x}/{attempt.id}"
    if keep:
        url = kept_url(attempt)
    with attempt.store.create(url, attempt.id) as sink:
        write(sink, Seal(url))
        # It is not synced to disk. If a power cut damages it, a reducer cannot open it, and its
        # maps run again.
        return Bundle(url, sink.save(durable=False).size)


def _map_output(attempt: Attempt, name: str, partitions: int) -> IndexedFile:
    path = Folders(attempt.pod).held / name
    if not path.exists():
        raise CorruptData(f"the output of {name} has vanished from the pod's disk", name)
    return IndexedFile.on_disk(DiskFile(path), Seal(name), partitions, name)
