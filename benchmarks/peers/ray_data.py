"""The jobs of log_jobs.py in Ray Data: ``ray_data.py JOB DATA OUT``.

DATA is from log_data.py; for ``sort`` it is a folder of the total sort's lines. OUT gets Parquet.
Only `report` and `convert` call a Python function for each row. Each job reads only the
fields that it needs, with declared types. Ray has two CPUs, and needs ``polars`` for the join.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Ray reads these as it is imported. Without the second it looks for its outside address.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import ray
from ray.data import Dataset
from ray.data.aggregate import Count, Max, Mean, Sum
from ray.data.expressions import col

Row = dict[str, Any]

CPUS = 2
PARTITIONS = 8  # of a shuffle. The default of 200 is meant for a cluster.
FIELDS = {
    "id": pa.int64(),
    "time": pa.string(),
    "user": pa.string(),
    "url": pa.string(),
    "status": pa.int64(),
    "bytes": pa.int64(),
    "latency_ms": pa.float64(),
    "country": pa.string(),
    "referrer": pa.string(),
    "agent": pa.string(),
    "client": pa.struct({"device": pa.string(), "cached": pa.bool_()}),
}
PAGE = ["day", "country", "url"]
REPORTED = ["time", "country", "url", "bytes", "latency_ms"]


def logs(data: Path, names: list[str]) -> Dataset:
    options = pyarrow.json.ParseOptions(
        explicit_schema=pa.schema({name: FIELDS[name] for name in names}),
        unexpected_field_behavior="ignore",
    )
    return ray.data.read_json(str(data / "jsonl"), partitioning=None, parse_options=options)


def totals(rows: Dataset, key: list[str]) -> Dataset:
    return rows.groupby(key, num_partitions=CPUS).aggregate(
        Count(alias_name="n"),
        Sum("bytes", alias_name="bytes"),
        Mean("latency_ms", alias_name="mean_ms"),
        Max("latency_ms", alias_name="max_ms"),
    )


def empty(data: Path) -> Dataset:
    return ray.data.range(1)


def by_page(row: Row) -> Row:
    return {
        "day": row["time"][:10],
        "country": row["country"],
        "url": row["url"],
        "bytes": row["bytes"],
        "latency_ms": row["latency_ms"],
    }


def report(data: Path) -> Dataset:
    return totals(logs(data, REPORTED).map(by_page), PAGE)


def reshaped(row: Row) -> Row:
    return {
        "id": row["id"],
        "time": row["time"],
        "user": row["user"],
        "url": row["url"],
        "kib": row["bytes"] / 1024,
        "latency_ms": row["latency_ms"],
        "referrer": row["referrer"],
        "device": row["client"]["device"],
    }


def convert(data: Path) -> Dataset:
    names = [name for name in FIELDS if name not in ("country", "agent")]
    return logs(data, names).filter(expr=col("status") == 200).map(reshaped)


def join(data: Path) -> Dataset:
    users = ray.data.read_parquet(str(data / "users")).select_columns(["user", "plan"])
    requests = logs(data, ["user", "bytes", "latency_ms"])
    matches = requests.join(users, "inner", num_partitions=CPUS, on=("user",))
    return totals(matches.rename_columns({"plan": "key"}), ["key"])


def newest(rows: pa.Table) -> pa.Table:
    """The newest row of each ID in a whole partition."""
    rows = rows.sort_by([("id", "ascending"), ("time", "descending")])
    steps = pc.pairwise_diff(rows["id"].combine_chunks())
    return rows.filter(pc.not_equal(steps, 0).fill_null(True))


def dedupe(data: Path) -> Dataset:
    """`map_groups` is the plainer way, but it makes a table for each ID."""
    partitions = logs(data, list(FIELDS)).repartition(PARTITIONS, keys=["id"])
    return partitions.map_batches(newest, batch_size=None, batch_format="pyarrow")


def sort(data: Path) -> Dataset:
    lines = ray.data.read_csv(
        str(data),
        file_extensions=None,
        read_options=pyarrow.csv.ReadOptions(column_names=["key", "value"]),
        parse_options=pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False),
    )
    return lines.sort("key")


JOBS: dict[str, Callable[[Path], Dataset]] = {
    job.__name__: job for job in (empty, report, convert, join, dedupe, sort)
}


def main() -> None:
    job, data, out = sys.argv[1:]
    with tempfile.TemporaryDirectory() as home:
        # Even with usage statistics off, Ray asks the clouds' metadata addresses where it runs,
        # unless it finds this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        os.environ["HOME"] = home
        ray.init("local", num_cpus=CPUS, include_dashboard=False, _node_ip_address="127.0.0.1")
        try:
            ray.data.DataContext.get_current().enable_progress_bars = False
            JOBS[job](Path(data).resolve()).write_parquet(str(Path(out).resolve()))
        finally:
            ray.shutdown()


if __name__ == "__main__":
    main()
