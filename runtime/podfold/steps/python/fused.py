"""Running fused map-only steps in one task. `dataset.fusion` says which those are."""

from collections.abc import Collection, Iterator, Mapping

from podfold.attempt.context import Attempt
from podfold.dataset.graph import Branch
from podfold.protocol.pieces import Split
from podfold.steps.chunks import Records, Table
from podfold.steps.python.chain import finish_maps, start_branch
from podfold.steps.python.map import map_branches, map_stored_batch
from podfold.steps.stored import restored, storable


def map_fused(
    attempt: Attempt, branches: Mapping[int, Branch], wanted: Collection[int], split: Split
) -> Iterator[tuple[int, Records]]:
    """The records of the `wanted` steps, each chunk with its step. `branches` is by step."""
    firsts = [step for step, branch in branches.items() if branch.source not in branches]
    followers = {n: start_branch(attempt, each) for n, each in branches.items() if n not in firsts}

    def pass_on(step: int, chunk: Records) -> Iterator[tuple[int, Records]]:
        readers = [later for later, branch in branches.items() if branch.source == step]
        if not readers:
            yield step, chunk
            return
        for batch in storable(chunk):
            place = attempt.place
            if step in wanted:
                yield step, restored(batch)[0]
            else:
                rows = len(chunk.batch if isinstance(chunk, Table) else batch)
                attempt.workspace.counters["mapOutputRecords"] += rows
            for reader in readers:
                for mapped in map_stored_batch(attempt, followers[reader], batch):
                    yield from pass_on(reader, mapped)
            attempt.place = place

    for number, chunk in map_branches(attempt, [branches[step] for step in firsts], split):
        yield from pass_on(firsts[number], chunk)
    for step, branch in followers.items():
        for chunk in finish_maps(attempt, branch.maps):
            yield from pass_on(step, chunk)
