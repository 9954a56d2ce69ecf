"""A job run on the first records of each input, in this process and this thread."""

import bdb
import io
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, cast

from podfold.client.manifest import LoadedJob
from podfold.errors import JobError, UserCodeError
from podfold.formats import open_writer
from podfold.formats.writer import Origin
from podfold.local import located_spec
from podfold.local.in_process import Collector, Feed, in_process
from podfold.protocol.shapes import tables_of_steps
from podfold.spec import Output
from podfold.steps.chunks import Lines, Objects, Records, objects_of
from podfold.tasks import load_program
from podfold.tasks.outputs import write_chunk


class Sample(NamedTuple):
    tables: dict[str, bytes]  # each output's lines; a job's only output is named ""
    user_counters: Mapping[str, int]
    warning: str  # about skipped records, and what would fail a run of only the sample


def run_sample(job: LoadedJob, limit: int) -> Sample:
    """It changes this process's working directory and import path to the job's."""
    with in_process(job.name, located_spec(job.spec, job.folder), job.folder) as here:
        program = load_program(here.run, here.pod, here.store)
        tables = tables_of_steps(program.shapes)
        sink = Collector(tables, writes=True)
        try:
            here.run_steps(replace(program, tap=sink), Feed(record_limit=lambda task: limit))
        except bdb.BdbQuit:
            raise KeyboardInterrupt from None
        except (Exception, SystemExit) as error:
            # The exception's class decides the exit code, as for a store that does not answer.
            kind = type(error) if isinstance(error, JobError) else UserCodeError
            raise kind(here.explain(error)) from error
        printed = {}
        for step, table in tables.items():
            chunks, output = sink.chunks_of(step), here.run.spec.output.of_table(table)
            if job.spec.max_bad_records and output.schema:
                chunks = _fitting(chunks, output)
            printed[table] = _as_lines(chunks, output)
        return Sample(printed, here.user_counters, "\n".join(here.warnings()))


def _fitting(chunks: Iterator[Records | Lines], output: Output) -> Iterator[Records | Lines]:
    """Without the records that the run's writer skipped, which one like it finds again."""
    from podfold.tables.partitioned.writers import open_partitioned  # It imports Arrow.

    writer = open_partitioned(output) if output.partition_by else open_writer(io.BytesIO(), output)
    records = [each for chunk in chunks for each in objects_of(cast(Records, chunk))]
    skipped: set[str] = set()
    for number, record in enumerate(records):
        writer.origin = Origin(str(number), str, lambda bad: skipped.add(bad.file))
        writer.write_records([record])
    writer.close()
    yield Objects([each for number, each in enumerate(records) if str(number) not in skipped])


def _as_lines(chunks: Iterator[Records | Lines], output: Output) -> bytes:
    """Text as it would be written, and the other formats as JSON Lines."""
    sink = io.BytesIO()
    writer = open_writer(sink, Output("-", "text" if output.format == "text" else "jsonl"))
    for chunk in chunks:
        write_chunk(writer, chunk)
    writer.close()
    return sink.getvalue()
