"""The jobs of log_jobs.py in Daft's native runner: ``daft_df.py JOB DATA OUT``.

DATA is from log_data.py; for ``sort`` it is a folder of the total sort's lines. OUT gets Parquet.
`report` and `convert` call a Python function for each row, and the other jobs are expressions.
Types are declared, and Daft itself leaves out the fields that a job does not use.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Daft reports its import unless these are set before it.
os.environ["DO_NOT_TRACK"] = "true"
os.environ["DAFT_ANALYTICS_ENABLED"] = "0"

import daft
from daft import DataFrame, DataType, col

Row = dict[str, Any]

THREADS = 2
TEXT, INTEGER, REAL = DataType.string(), DataType.int64(), DataType.float64()
FIELDS = {
    "id": INTEGER,
    "time": TEXT,
    "user": TEXT,
    "url": TEXT,
    "status": INTEGER,
    "bytes": INTEGER,
    "latency_ms": REAL,
    "country": TEXT,
    "referrer": TEXT,
    "agent": TEXT,
    "client": DataType.struct({"device": TEXT, "cached": DataType.bool()}),
}
PAGE = ["day", "country", "url"]
REQUEST = {"day": TEXT, "country": TEXT, "url": TEXT, "bytes": INTEGER, "latency_ms": REAL}
RESHAPED = {
    "id": INTEGER,
    "time": TEXT,
    "user": TEXT,
    "url": TEXT,
    "kib": REAL,
    "latency_ms": REAL,
    "referrer": TEXT,
    "device": TEXT,
}


def logs(data: Path) -> DataFrame:
    return daft.read_json(f"{data}/jsonl/*/*/*.gz", infer_schema=False, schema=FIELDS)


def totals(rows: DataFrame, key: list[str]) -> DataFrame:
    return rows.groupby(*key).agg(
        col("bytes").count("all").alias("n"),
        col("bytes").sum(),
        col("latency_ms").mean().alias("mean_ms"),
        col("latency_ms").max().alias("max_ms"),
    )


def empty(data: Path) -> DataFrame:
    return daft.from_pydict({"id": [0]})


@daft.func(return_dtype=DataType.struct(REQUEST), unnest=True)
def by_page(time: str, country: str, url: str, size: int, ms: float) -> Row:
    return {"day": time[:10], "country": country, "url": url, "bytes": size, "latency_ms": ms}


def report(data: Path) -> DataFrame:
    """The function makes the whole record, as podfold's mapper does."""
    fields = map(col, ["time", "country", "url", "bytes", "latency_ms"])
    return totals(logs(data).select(by_page(*fields)), PAGE)


@daft.func(return_dtype=DataType.struct(RESHAPED), unnest=True)
def reshaped(
    id: int, time: str, user: str, url: str, size: int, ms: float, referrer: str | None, client: Row
) -> Row:
    return {
        "id": id,
        "time": time,
        "user": user,
        "url": url,
        "kib": size / 1024,
        "latency_ms": ms,
        "referrer": referrer,
        "device": client["device"],
    }


def convert(data: Path) -> DataFrame:
    names = ["id", "time", "user", "url", "bytes", "latency_ms", "referrer", "client"]
    return logs(data).where(col("status") == 200).select(reshaped(*map(col, names)))


def join(data: Path) -> DataFrame:
    matches = logs(data).join(daft.read_parquet(f"{data}/users/*.parquet"), on="user")
    return totals(matches.with_column_renamed("plan", "key"), ["key"])


def dedupe(data: Path) -> DataFrame:
    """A window function, as in DuckDB's SQL, takes six times as long and ten times the memory."""
    newest = logs(data).groupby("id").agg(col("time").max())
    return logs(data).join(newest, on=["id", "time"], how="semi")


def sort(data: Path) -> DataFrame:
    lines = daft.read_csv(
        f"{data}/*",
        infer_schema=False,
        schema={"key": TEXT, "value": TEXT},
        has_headers=False,
        delimiter="\t",
        quote="\x01",  # The lines have every printable character.
    )
    return lines.sort("key")


JOBS: dict[str, Callable[[Path], DataFrame]] = {
    job.__name__: job for job in (empty, report, convert, join, dedupe, sort)
}


def main() -> None:
    job, data, out = sys.argv[1:]
    daft.set_runner_native(num_threads=THREADS)
    JOBS[job](Path(data).resolve()).write_parquet(str(Path(out).resolve()))


if __name__ == "__main__":
    main()
