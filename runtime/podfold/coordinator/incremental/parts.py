"""Output files that stay as they are, because their reduce task would only write them again.

A task's recipe is a digest of all that decides its rows: its range of partitions, the types that it
is told, and the names of the leaves that have pairs in that range. It calls none of the job's
functions, and changed code gives every leaf a new name. After a commit, the kept folder gets a
record of each recipe, with its task's counters and the exact versions of its files. So, like the
catalogue, the record stays true however old it is. At worst its files are gone.

A task with a recorded recipe is accepted at once. If its files turn out to have changed, it is
revoked and runs like any other. The commit looks at them once more.
"""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import compress

import msgspec
from msgspec.structs import replace

from podfold.code.fingerprint import digest
from podfold.coordinator.incremental.catalogue import Tree, leaves
from podfold.coordinator.incremental.kept_folder import KeptFolder
from podfold.coordinator.output.tables import Keepable
from podfold.coordinator.state import RunContext
from podfold.errors import CorruptData, JobError
from podfold.protocol.pieces import Entry
from podfold.protocol.products import Part
from podfold.protocol.run import Message
from podfold.protocol.shapes import StepShape, tables_of_steps
from podfold.protocol.tasks import ReduceTask
from podfold.scheduler import Accepted, StageSpec
from podfold.sealing import Seal

_log = logging.getLogger(__name__)


class _Table(Message, frozen=True):
    settings: str  # a digest of those by which the files were written
    tasks: list[Accepted]


def with_recipes(
    shape: StepShape,
    groups: int,
    leaves_of: Callable[[Accepted], Mapping[str, Sequence[int]]],
    inputs: Sequence[Accepted],
    tasks: Sequence[ReduceTask],
) -> list[ReduceTask]:
    """`leaves_of` names those in a piece of work, each with its bytes in each group."""
    names: defaultdict[int, list[str]] = defaultdict(list)
    for work in inputs:
        for name, sizes in leaves_of(work).items():
            assert len(sizes) == groups, "a map task has not measured its groups"
            for group in compress(range(groups), sizes):
                names[group].append(name)

    def recipe(task: ReduceTask) -> str:
        own = names[task.span.start * groups // task.partitions]
        # Bundles are merged and renamed while their pairs stay, and only mappers take the sides.
        return digest([shape, replace(task, bundles=[], list_url=None, sides={}), sorted(own)])

    return [replace(task, recipe=recipe(task)) for task in tasks]


class KeptParts:
    def __init__(
        self,
        context: RunContext,
        shapes: Sequence[StepShape],
        folder: KeptFolder,
        keepable: Callable[[str], Keepable],
    ) -> None:
        self._context, self._shapes, self._keepable = context, shapes, keepable
        self._url = folder.url_of("parts")
        self._tables: dict[str, str] = {}  # by the name of the stage that writes each
        self._offers: dict[str, dict[str, Accepted]] = {}  # by stage and recipe

    def offer(self, stage: StageSpec, reused: Iterable[Tree]) -> StageSpec:
        """The stage with the reduce tasks that earlier runs have done."""
        if not (stage.ranges and stage.ranges.apart):
            return stage
        if stage.name not in self._tables:
            table = self._tables[stage.name] = tables_of_steps(self._shapes)[stage.step]
            self._offers[stage.name] = self._usable(table)
        trees = {tree.bundle.name: tree for tree in reused}

        def leaves_of(work: Accepted) -> dict[str, Sequence[int]]:
            if tree := trees.get(work.attempt):
                return {leaf.bundle.name: leaf.observations.group_bytes for leaf in leaves([tree])}
            name = f"{self._context.run.id}.{work.attempt}"
            return {name: work.observations.group_bytes} if work.kind == "map" else {}

        recipes = partial(with_recipes, self._shapes[stage.step], stage.ranges.groups, leaves_of)
        return dataclasses.replace(stage, with_recipes=recipes, kept=self._offers[stage.name])

    def _usable(self, table: str) -> dict[str, Accepted]:
        if (recorded := self._recorded.get(table)) is None:
            return {}
        if recorded.settings != self._settings(keepable := self._keepable(table)):
            return {}
        return {
            work.recipe: work
            for work in recorded.tasks
            if all(keepable.allows(file.url) for file in _part(work).kept)
        }

    def _settings(self, keepable: Keepable) -> str:
        run = self._context.run
        return digest([run.output_url, run.spec.output, keepable.definition])

    @cached_property
    def _recorded(self) -> dict[str, _Table]:
        if data := self._context.store.get(self._url):
            with suppress(CorruptData, msgspec.DecodeError):
                return msgspec.json.decode(Seal(self._url).open(data), type=dict[str, _Table])
        return {}

    def withdraw_changed(self, winners: Iterable[Accepted]) -> list[str]:
        """The attempts whose kept files are no longer as they were. They are not offered again."""
        named = [work for work in winners if work.recipe]
        files = [file for work in named for file in _part(work).kept]
        changed = set(self._context.store.changed(files))
        spoilt = [work for work in named if changed.intersection(_part(work).kept)]
        for work in spoilt:
            self._offers[work.stage].pop(work.recipe, None)
        return [work.attempt for work in spoilt]

    def record(self) -> None:
        """Call it after the commit. Without the record, a later run only has more to reduce."""
        if not self._tables:
            return
        context = self._context
        try:
            tables = {
                table: _Table(self._settings(self._keepable(table)), self._as_published(stage))
                for stage, table in self._tables.items()
            }
            context.lease.renew()  # Otherwise we may have looked at another run's files.
            data = Seal(self._url).close(msgspec.json.encode(tables))
            context.store.retry(context.store.plain.put, self._url, data)
        except JobError as error:
            _log.info("the next run cannot keep this run's output files: %s", error)

    def _as_published(self, stage: str) -> list[Accepted]:
        with self._context.shared.lock:
            winners = self._context.shared.scheduler.accepted.winners(stage, "reduce")
        named = [work for work in winners if work.recipe]
        found = self._context.store.stat_all(u.url for work in named for u in _part(work).uploads)
        return list(filter(None, (_as_kept(work, found) for work in named)))


def _as_kept(work: Accepted, found: Mapping[str, Entry]) -> Accepted | None:
    part = _part(work)
    files = [file for u in part.uploads if (file := found.get(u.url)) and file.size == u.size]
    if len(files) < len(part.uploads) or work.bad_records_urls:
        return None
    product = replace(part, uploads=[], kept=[*part.kept, *files])
    return replace(work, attempt=f"kept-{work.recipe}", pod="", product=product)


def _part(work: Accepted) -> Part:
    assert isinstance(work.product, Part)
    return work.product
