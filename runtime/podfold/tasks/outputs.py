"""Where a step's records go: into part files, or into scratch for a later step."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, BinaryIO, cast

from podfold.attempt.context import Attempt
from podfold.engine import core
from podfold.errors import JobError
from podfold.formats import PartWriter, TextWriter, open_writer, text_of
from podfold.prefetch import prefetch
from podfold.protocol.keeping import keeps_records
from podfold.protocol.products import Part, Stored, Upload
from podfold.protocol.shapes import tables_of_steps
from podfold.protocol.table_files import TableFiles, placement_of
from podfold.protocol.tasks import MapTask, ReduceTask
from podfold.protocol.types import Seen, Site
from podfold.spec import Output
from podfold.steps.chunks import Lines, Objects, Records, Table, objects_of
from podfold.steps.stored import StoredWriter
from podfold.store import Writer
from podfold.tables.layout import OutputLayout, join
from podfold.tasks.bundle import kept_url
from podfold.tasks.program import Program

if TYPE_CHECKING:
    from podfold.tables.partitioned.writers import PartitionedLines, SortingWriter

# A small file costs mostly the wait for the store's answer, so several are finished at once.
FINISHED_AT_ONCE = 8
MOST_FILES_IN_A_SERIES = 100_000  # More would need another digit, and sort in the wrong order.


def write_output(
    attempt: Attempt,
    task: MapTask | ReduceTask,
    program: Program,
    chunks: Iterable[Records | Lines],
    counter: str,
) -> Part | Stored:
    of_steps = ((task.step, chunk) for chunk in chunks)
    return write_outputs(attempt, task.index, program, [task.step], of_steps, counter)[task.step]


def write_outputs(
    attempt: Attempt,
    index: int,
    program: Program,
    steps: Collection[int],
    chunks: Iterable[tuple[int, Records | Lines]],
    counter: str,
) -> dict[int, Part | Stored]:
    """Write the records of several steps side by side. Each chunk comes with its step."""
    tables, even_empty = tables_of_steps(program.shapes), program.steps[-1].writes_empty_parts

    with ExitStack() as stack:
        outputs: dict[int, PartFiles | StoredWriter] = {
            step: PartFiles(attempt, tables[step], index, stack, even_empty=even_empty)
            if step in tables
            else StoredWriter(attempt, _stored_url(attempt, step, program), stack)
            for step in steps
        }
        for step, chunk in program.tap.records(index, steps, chunks):
            outputs[step].write(chunk)
        attempt.place = None
        products = {step: output.finish() for step, output in outputs.items()}
    for step, output in outputs.items():
        if isinstance(output, PartFiles) and output.lacks_columns:
            products[step] = Part(schema=program.steps[step].columns_without_rows(attempt))
    counted = (output for step, output in outputs.items() if not program.steps[step].shape.relays)
    attempt.workspace.counters[counter] += sum(output.rows for output in counted)
    return products


def _stored_url(attempt: Attempt, step: int, program: Program) -> str:
    task = attempt.task
    if isinstance(task, MapTask) and task.keep and keeps_records(step, program.shapes):
        return kept_url(attempt)
    return f"{attempt.run.scratch_url}/steps/{step}/{attempt.id}"


class FileSeries:
    """A task's files in one folder, as one sink. Only `maxFileSize` makes them more than one."""

    def __init__(self, create: Callable[[int], Writer]) -> None:
        self._create = create
        self._uploads: list[Upload] = []
        self._file = create(0)

    def write(self, data: bytes) -> int:
        return self._file.write(data)

    def tell(self) -> int:
        return self._file.size

    def begin_next(self) -> None:
        self._file = self._create(len(self.finish()))

    def finish(self) -> list[Upload]:
        with self._file:
            self._uploads.append(self._file.finish())
        return self._uploads

    def close(self) -> None:
        self._file.close()


class PartFiles:
    """A task's share of one table: a series of files, or one for each partition."""

    def __init__(
        self, attempt: Attempt, table: str, index: int, stack: ExitStack, *, even_empty: bool
    ) -> None:
        """Closing `stack` drops a file that is not finished."""
        self._attempt, self._table, self._index = attempt, table, index
        self._output = attempt.outputs.get(table) or attempt.run.spec.output.of_table(table)
        self._branching = getattr(attempt.task, "branching", ())
        self._even_empty = even_empty and not self._branching
        self._writer: PartWriter
        if self._output.partition_by:
            setting = attempt.run.spec.output.setting_of(table)
            self._writer = self._partitioned = _open_partitioned(self._output, setting)
        else:
            self._sink = self._open_series("", stack)
            self._writer = open_writer(cast(BinaryIO, self._sink), self._output)
        self._writer.types, self._writer.table = attempt.types, table

    @property
    def rows(self) -> int:
        return self._writer.rows

    @property
    def lacks_columns(self) -> bool:
        """Whether an empty file will be written for it, and no row or setting gives its columns."""
        output = self._output
        is_known = self.rows or output.columns
        return output.format in ("csv", "parquet") and not (is_known or output.partition_by)

    def write(self, chunk: Records | Lines) -> None:
        origin = self._attempt.origin
        if origin and isinstance(chunk, Objects):
            origin = replace(origin, row=chunk.row_in_input)
        self._writer.origin = origin
        with self._naming_the_table():
            write_chunk(self._writer, chunk)
        core.note_progress(1)

    def finish(self) -> Part:
        with self._naming_the_table():
            closed, outside, withheld = self._writer.close(), 0, False
            if self._output.partition_by:
                needed = len(self._partitioned.folders.paths)
                self._attempt.workspace.counters["partitionFiles"] += needed
                share = getattr(self._attempt.task, "most_files", None)
                withheld = share is not None and needed > share
                files, count = self._partition_files(withheld), FINISHED_AT_ONCE
                finished = prefetch(FileSeries.finish, files, threads=count, ahead=count)
                uploads = [upload for series in finished for upload in series]
                if outside := self._partitioned.sorter.outside:
                    self._attempt.workspace.counters["rowsOutsideWhere"] += outside
            else:
                wanted = closed.written and (self.rows or self._even_empty)
                uploads = self._sink.finish() if wanted else []
        if closed.found and closed.schema:
            site = Site("table", table=self._table)
            wider = None if closed.schema == closed.found else closed.schema
            self._attempt.types.seen[site, b""] = Seen(site, closed.found, wider, closed.whole)
        return Part(uploads, closed.schema, self.rows - outside, withheld)

    def _partition_files(self, withheld: bool) -> Iterator[FileSeries]:
        """Each is whole, and is still to be finished and closed."""
        for partition, write in self._partitioned.files():
            if withheld:
                core.note_progress(1)
                continue
            with ExitStack() as unless_whole:
                sink = self._open_series(partition, unless_whole)
                write(cast(BinaryIO, sink))
                unless_whole.pop_all()
            core.note_progress(1)
            yield sink

    def _open_series(self, partition: str, stack: ExitStack) -> FileSeries:
        return stack.enter_context(closing(FileSeries(partial(self._create, partition))))

    def _create(self, partition: str, file: int) -> Writer:
        attempt = self._attempt
        if file:
            attempt.workspace.counters["furtherFiles"] += 1
        if file == MOST_FILES_IN_A_SERIES:
            raise JobError(f"a task would write over {file:,} files; raise `maxFileSize`")
        root = attempt.run.output_url
        layout = OutputLayout(
            placement_of(self._output).folder or join(root, self._table), attempt.tag
        )
        url = layout.part_url(self._index, self._output, "", partition, self._branching, file)
        return attempt.store.create(url, attempt.id, root=root)

    @contextmanager
    def _naming_the_table(self) -> Iterator[None]:
        try:
            yield
        except JobError as error:
            if type(error) is not JobError:
                raise
            if (
                self._output.schema
                and not self._attempt.run.spec.output.of_table(self._table).schema
            ):
                raise JobError(f"{error}. Here the schema is that of the existing table") from None
            if not self._table:
                raise
            message = str(error).replace("`output.schema`", f"`output.tables.{self._table}.schema`")
            raise JobError(f"in the table {self._table}: {message}") from None


def _open_partitioned(output: Output, setting: str) -> "SortingWriter | PartitionedLines":
    """All import Arrow."""
    if isinstance(output, TableFiles) and output.placement.partitions:
        from podfold.tables.iceberg.rows import PartitionedRows

        return PartitionedRows(output, setting)
    if isinstance(output, TableFiles) and not output.columns:
        from podfold.tables.delta.rows import InferredPartitions

        return InferredPartitions(output, setting)
    from podfold.tables.partitioned.writers import open_partitioned

    return open_partitioned(output, setting)


def write_chunk(writer: PartWriter, chunk: Records | Lines) -> None:
    if isinstance(chunk, Lines):
        cast(TextWriter, writer).write_lines(*chunk)
    elif isinstance(chunk, Objects):
        writer.write_records(chunk.records)
    elif isinstance(chunk, Table):
        writer.write_batch(chunk.batch)
    elif isinstance(writer, TextWriter):
        writer.write_lines(core.render_pairs(chunk, text_of), len(chunk))
    else:
        from podfold.steps import arrow

        if (table := arrow.decode_pairs(chunk)) is None:
            writer.write_records(objects_of(chunk))
        else:
            writer.write_batch(table)
