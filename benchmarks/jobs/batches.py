"""The benchmark jobs on Arrow batches. `which` picks one."""

import pyarrow as pa
import pyarrow.compute as pc

from podfold import Dataset, agg


def words(batch: pa.RecordBatch) -> pa.RecordBatch:
    found = pc.split_pattern(batch["line"], " ").flatten()
    return pa.record_batch({"key": found, "value": pa.nulls(len(found))})


def records(batch: pa.RecordBatch) -> pa.RecordBatch:
    fields = pc.split_pattern(batch["line"], "\t", max_splits=1)
    return pa.record_batch({"key": pc.list_element(fields, 0), "value": pc.list_element(fields, 1)})


def latencies(batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch({"key": batch["url"], "value": batch["latency_ms"]})


def job(lines: Dataset, *, which: str) -> Dataset:
    return {
        "wordcount": lines.map_batches(words).aggregate(agg.count()),
        "sort": lines.map_batches(records).sort(),
        "mean": lines.map_batches(latencies).aggregate(agg.mean()),
    }[which]
