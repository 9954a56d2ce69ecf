"""One file out of a pod's map outputs, combined once more before it crosses the network."""

from collections.abc import Sequence

from podfold.engine.combine import Combiner, CombiningPoint
from podfold.engine.consolidate import consolidate
from podfold.engine.indexed_file import IndexedFile, IndexedWriter, Sink
from podfold.engine.workspace import Workspace
from podfold.sealing import Seal


def write_bundle(
    outputs: Sequence[IndexedFile],
    sink: Sink,
    seal: Seal,
    combiner: Combiner | None,
    workspace: Workspace,
    *,
    merge_runs: bool = False,
) -> None:
    several = len(outputs) > 1 or workspace.combine.mode == "Always"
    point = CombiningPoint(
        "node", combiner if several and workspace.combine.per_node else None, workspace
    )
    writer = IndexedWriter(sink, seal, workspace.shuffle.compression)
    consolidate(outputs, writer, point, workspace, merge_runs=merge_runs)
