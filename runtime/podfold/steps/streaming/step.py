"""A Streaming job as a step. Keys and values are the bytes of the lines, never decoded."""

import io
import itertools
from collections.abc import Iterator
from functools import partial

from podfold.attempt.context import Attempt
from podfold.attempt.folders import Folders
from podfold.code.environment import Surroundings, make_once
from podfold.engine.core import Batch, Column, count_line_feeds, count_new_keys
from podfold.engine.partition import Partitioner
from podfold.errors import ManifestError, UserCodeError
from podfold.formats import Content
from podfold.formats.hadoop.sequencefile import streamed_pairs
from podfold.protocol.pieces import Split
from podfold.protocol.run import Pod, Run
from podfold.protocol.shapes import FileSplits, StepShape
from podfold.protocol.tasks import MapTask, ReduceTask
from podfold.spec import Streaming
from podfold.spec.hadoop.dialect import Dialect, read_dialect
from podfold.spec.hadoop.properties import Properties
from podfold.steps.base import StepCode
from podfold.steps.chunks import Lines
from podfold.steps.streaming import core
from podfold.steps.streaming.combine import (
    AggregateCombiner,
    CommandCombiner,
    KeyOrder,
    aggregated,
)
from podfold.steps.streaming.launcher import Launcher, hadoop_url, unpack
from podfold.store import Blob


def load_steps(
    run: Run, pod: Pod, streaming: Streaming, around: Surroundings
) -> list["StreamingStep"]:
    files = {path.name: path for path in around.folder.iterdir()} | around.side_files
    unpacked = {}
    for number, (name, archive) in enumerate(sorted(streaming.archives.items())):
        if archive not in files:
            raise ManifestError(
                f"there is no archive {archive} for `streaming.archives.{name}`; put it in `files` "
                "or `configMap`"
            )
        folder = Folders(pod).archives / str(number)
        unpacked[name] = make_once(folder, partial(unpack, files[archive]))
    dialect = read_dialect(streaming, Properties(streaming.properties))
    launcher = Launcher(run, streaming, dialect, files | unpacked, around.libraries)
    return [StreamingStep(run, dialect, launcher)]


class StreamingStep(StepCode):
    def __init__(self, run: Run, dialect: Dialect, launcher: Launcher) -> None:
        self._dialect, self._launcher = dialect, launcher
        self._order = KeyOrder(dialect.sort_by)
        inputs, shuffles = sorted(run.spec.inputs), dialect.reduces != 0
        self._inputs = inputs
        commands = [dialect.mapper, *([dialect.combiner, dialect.reducer] if shuffles else [])]
        self.shape = StepShape(
            " -> ".join([" + ".join(inputs), *dict.fromkeys(map(str, filter(None, commands)))]),
            [*inputs],
            shuffles,
            partitions=run.spec.shuffle.partitions or 1,
            file_splits=FileSplits(dialect.maps, dialect.least_split_bytes, dialect.lines_per_map),
        )
        self.writes_empty_parts = not dialect.lazy_output
        if dialect.combiner == "aggregate":
            self.combiner = AggregateCombiner(self._order)
        elif dialect.combiner is not None:
            self.combiner = CommandCombiner(dialect.combiner, dialect, self._order, launcher)

    def map_only(self, attempt: Attempt, split: Split) -> Iterator[Lines]:
        return map(self._written, self._mapped(attempt, split))

    def map_to_pairs(self, attempt: Attempt, split: Split) -> Iterator[Batch]:
        return map(self._order.ranked, self._mapped(attempt, split))

    def _mapped(self, attempt: Attempt, split: Split) -> Iterator[Batch]:
        assert isinstance(attempt.task, MapTask)
        dialect, folder = self._dialect, attempt.workspace.folder
        task = self._launcher.task_properties(attempt.id, attempt.task.index, is_map=True)
        name = self._inputs[split.branch]
        for blob, piece in attempt.blobs(split):
            if attempt.records_left == 0:
                break
            content = Content(
                blob, piece, attempt.run.spec.inputs[name], name, on_damage=attempt.on_damage
            )
            if dialect.mapper is None and dialect.writables:
                yield from self._stored_pairs(attempt, split, content)
                continue
            if dialect.mapper is None:
                blocks = _counted(attempt, split, content.lines())
                parsing = dialect.input_parsing or dialect.mapper_parsing
            else:
                properties = task | {
                    "mapreduce.map.input.file": hadoop_url(blob.name),
                    "mapreduce.map.input.start": str(piece.start),
                    "mapreduce.map.input.length": str(piece.end - piece.start),
                }
                lines = self._mappers_input(attempt, split, content)
                blocks = _naming_input_in_errors(
                    self._launcher.run(dialect.mapper, lines, folder, properties), blob
                )
                parsing = dialect.mapper_parsing
            for block in blocks:
                yield core.split_lines(block, *parsing)

    def _mappers_input(self, attempt: Attempt, split: Split, content: Content) -> Iterator[bytes]:
        dialect = self._dialect
        if dialect.writables:
            return map(self._mappers_lines, self._stored_pairs(attempt, split, content))
        if (parsing := dialect.input_parsing) is not None:
            pairs = (core.split_lines(block, *parsing) for block in content.lines())
        elif dialect.mapper_gets_keys:
            pairs = (core.lines_by_offset(*each) for each in content.lines_with_offsets())
        else:
            return _counted(attempt, split, content.lines())
        return _counted(attempt, split, map(self._mappers_lines, pairs))

    def _mappers_lines(self, batch: Batch) -> bytes:
        if self._dialect.mapper_gets_keys:
            return core.join_lines(batch, self._dialect.mapper_separator)
        return core.join_lines(Batch(batch.values, batch.keys), None)

    def _stored_pairs(self, attempt: Attempt, split: Split, content: Content) -> Iterator[Batch]:
        """Those of a SequenceFile. They are counted as pairs, since one may hold line breaks."""
        for batch, end in streamed_pairs(content, as_text=self._dialect.writables == "as text"):
            if (left := attempt.records_left) is not None:
                sides = batch.keys, batch.values
                batch = Batch(*(Column(itertools.islice(each, left)) for each in sides))
            attempt.workspace.counters["mapInputRecords"] += len(batch)
            attempt.fraction = min(1, (end - content.piece.start) / max(1, split.size))
            yield batch
            if attempt.records_left == 0:
                return

    def partitioner(self, task: MapTask) -> Partitioner:
        count, by = task.partitions, self._dialect.partition_by
        assign = core.text_partitions if by is None else core.KeyFields(*by).partitions
        return Partitioner(count, lambda keys: assign(self._order.plain_keys(keys), count))

    def reduce(self, attempt: Attempt, sorted_run: Iterator[Batch]) -> Iterator[Lines]:
        return map(self._written, self._reduced(attempt, self._grouped(attempt, sorted_run)))

    def _grouped(self, attempt: Attempt, sorted_run: Iterator[Batch]) -> Iterator[Batch]:
        previous = None
        for batch in filter(len, sorted_run):
            groups = count_new_keys(batch.keys, previous)
            attempt.workspace.counters["reduceInputGroups"] += groups
            previous = batch.keys[len(batch) - 1]
            yield self._order.plain(batch)

    def _reduced(self, attempt: Attempt, sorted_run: Iterator[Batch]) -> Iterator[Batch]:
        assert isinstance(attempt.task, ReduceTask)
        dialect, folder = self._dialect, attempt.workspace.folder
        if dialect.reducer is None:
            yield from sorted_run
        elif dialect.reducer == "aggregate":
            yield from aggregated(sorted_run, reports=True)
        else:
            # As in Hadoop, a reducer without input starts, but its output and counters are dropped.
            first = list(itertools.islice(sorted_run, 1))
            pairs = itertools.chain(first, sorted_run)
            lines = (core.join_lines(batch, dialect.reducer_separator) for batch in pairs)
            task = self._launcher.task_properties(attempt.id, attempt.task.index, is_map=False)
            for block in self._launcher.run(
                dialect.reducer, lines, folder, task, counts=bool(first)
            ):
                if first:
                    yield core.split_lines(block, *dialect.reducer_parsing)

    def _written(self, batch: Batch) -> Lines:
        return Lines(core.join_lines(batch, self._dialect.output_separator), len(batch))

    def describe_keys(self, keys: Column) -> list[str]:
        return [key.decode(errors="backslashreplace") for key in self._order.plain_keys(keys)]

    def users_part(self) -> StepCode | None:
        return None if self._dialect.reducer in (None, "aggregate") else super().users_part()


def _counted(attempt: Attempt, split: Split, blocks: Iterator[bytes]) -> Iterator[bytes]:
    size = max(1, split.size)
    for block in blocks:
        if (left := attempt.records_left) is not None:
            block = b"".join(itertools.islice(io.BytesIO(block), left))
        attempt.workspace.counters["mapInputRecords"] += count_line_feeds(block)
        attempt.fraction = min(1, attempt.fraction + len(block) / size)
        yield block
        if attempt.records_left == 0:
            return


def _naming_input_in_errors(blocks: Iterator[bytes], blob: Blob) -> Iterator[bytes]:
    try:
        yield from blocks
    except UserCodeError as error:
        raise UserCodeError(error.text.after(f"on {blob.name}, ")) from None
