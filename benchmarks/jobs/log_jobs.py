"""podfold's jobs on the data of log_data.py, written as a user would write them.

``log_jobs.py JOB FOLDER OUT > job.yaml`` prints a manifest. Run it with this file beside it, or on
PYTHONPATH. Each job writes Parquet with the rows of the job of that name in log_peers.py; one whose
name has an ending, such as ``_batches``, writes those of the job without it. For the sort, FOLDER
holds the lines that datasets.py makes for it.
"""

import json
import sys
from operator import itemgetter
from pathlib import Path

from podfold import agg

ROUNDS = 10


def totals(**more):
    return agg.row(n=agg.count(), bytes=agg.sum(), mean_ms=agg.mean(), max_ms=agg.max(), **more)


def by_page(row):
    ms = row["latency_ms"]
    key = row["time"][:10], row["country"], row["url"]
    yield key, {"bytes": row["bytes"], "mean_ms": ms, "max_ms": ms}


def by_page_with_user(row):
    ms = row["latency_ms"]
    key = row["time"][:10], row["country"], row["url"]
    yield key, {"bytes": row["bytes"], "mean_ms": ms, "max_ms": ms, "users": row["user"], "p": ms}


def by_typed_page(row):
    ms = row["latency_ms"]
    key = row["time"].date(), row["country"], row["url"]
    yield key, {"bytes": row["bytes"], "mean_ms": ms, "max_ms": ms}


def batch_by_page(batch):
    import pyarrow as pa

    ms, struct = batch["latency_ms"], pa.StructArray.from_arrays
    key = [batch["time"].cast(pa.date32()), batch["country"], batch["url"]]
    value = struct([batch["bytes"], ms, ms], ["bytes", "mean_ms", "max_ms"])
    return pa.record_batch({"key": struct(key, ["day", "country", "url"]), "value": value})


def page_row(pair):
    (day, country, url), summary = pair
    yield {"day": day, "country": country, "url": url, **summary}


def report(logs):
    return logs.map(by_page).aggregate(totals()).map(page_row)


def sketches(logs):
    summary = totals(users=agg.approx_distinct(), p=agg.quantiles(0.5, 0.99))
    return logs.map(by_page_with_user).aggregate(summary).map(page_row)


def typed_report(logs):
    return logs.map(by_typed_page).aggregate(totals()).map(page_row)


def report_batches(logs):
    return logs.map_batches(batch_by_page).aggregate(totals()).map(page_row)


def whole_row(row):
    yield (row["day"], row["url"]), row


def needed_fields(row):
    yield (row["day"], row["url"]), {"user": row["user"], "latency_ms": row["latency_ms"]}


def traffic(logs, mapper=whole_row):
    """From a partitioned table to a partitioned table."""
    summary = agg.row(
        n=agg.count(), users=agg.approx_distinct(of="user"), mean_ms=agg.mean(of="latency_ms")
    )
    return logs.map(mapper).aggregate(summary).rows("day", "url")


def traffic_fields(logs):
    return traffic(logs, needed_fields)


def reshaped(row):
    if row["status"] == 200:
        yield {
            "id": row["id"],
            "time": row["time"],
            "user": row["user"],
            "url": row["url"],
            "kib": row["bytes"] / 1024,
            "latency_ms": row["latency_ms"],
            "referrer": row["referrer"],
            "device": row["client"]["device"],
        }


def reshaped_batch(batch):
    import pyarrow.compute as pc

    ok = batch.filter(pc.equal(batch["status"], 200))
    return (
        ok.select(["id", "time", "user", "url", "latency_ms", "referrer"])
        .add_column(4, "kib", pc.divide(ok["bytes"], 1024.0))
        .append_column("device", ok["client"].field("device"))
    )


def convert(logs):
    return logs.map(reshaped)


def convert_batches(logs):
    return logs.map_batches(reshaped_batch)


def by_user(row):
    yield row["user"], {"bytes": row["bytes"], "latency_ms": row["latency_ms"]}


def user_by_name(row):
    yield row["user"], row


def by_plan(match):
    _, (request, user) = match
    ms = request["latency_ms"]
    yield user["plan"], {"bytes": request["bytes"], "mean_ms": ms, "max_ms": ms}


def join(logs, users, broadcast=False):
    matches = logs.map(by_user).join(users.map(user_by_name), broadcast=broadcast)
    return matches.map(by_plan).aggregate(totals())


def join_broadcast(logs, users):
    return join(logs, users, broadcast=True)


def by_id(row):
    yield row["id"], row


def newest(id, rows):
    yield id, max(rows, key=itemgetter("time"))


def dedupe(logs):
    return logs.map(by_id).reduce(newest, combiner=newest).map(lambda pair: [pair[1]])


def by_key(line):
    key, _, payload = line.partition("\t")
    yield key, payload


def sort(lines):
    return lines.map(by_key).sort()


def batch_by_key(batch):
    import pyarrow as pa
    import pyarrow.compute as pc

    fields = pc.split_pattern(batch["line"], "\t", max_splits=1)
    return pa.record_batch({"key": pc.list_element(fields, 0), "value": pc.list_element(fields, 1)})


def sort_batches(lines):
    return lines.map_batches(batch_by_key).sort()


def empty(lines):
    return lines.map(lambda line: [{"id": int(line)}])


def loop(logs, rounds=ROUNDS):
    """A step for each round, on a few thousand pairs."""
    pairs = logs.map(lambda row: [(row["bytes"], 1)]).aggregate(agg.sum())
    for _ in range(rounds - 1):
        pairs = pairs.map(lambda pair: [((pair[0] * 3 + 1) % 10_007, pair[1])]).aggregate(agg.sum())
    return pairs


NEEDED = ["time", "country", "url", "bytes", "latency_ms"]
TYPES = {"time": "timestamp[ms, UTC]", "bytes": "int64", "latency_ms": "float64"}
JSONL = {"url": "jsonl/", "format": "jsonl", "partitionBy": []}
CSV = {"url": "csv/", "format": "csv", "columns": NEEDED, "types": TYPES}
PARQUET = {"url": "parquet/", "format": "parquet", "columns": NEEDED}
TABLE = JSONL | {"partitionBy": ["day", "hour"], "where": {"day": {"from": "2025-03-01"}}}
CONVERTED = ["id", "time", "user", "url", "status", "bytes", "latency_ms", "referrer", "client"]
JOINED = {
    "logs": JSONL | {"columns": ["user", "bytes", "latency_ms"]},
    "users": {"url": "users/", "format": "parquet", "columns": ["user", "plan"]},
}
JOBS = {
    "empty": (empty, {"lines": {"url": ""}}),
    "report": (report, {"logs": JSONL | {"columns": NEEDED}}),
    "report_batches": (report_batches, {"logs": JSONL | {"columns": NEEDED, "types": TYPES}}),
    "sketches": (sketches, {"logs": JSONL}),
    "csv": (typed_report, {"logs": CSV}),
    "csv_batches": (report_batches, {"logs": CSV}),
    "parquet": (typed_report, {"logs": PARQUET}),
    "parquet_batches": (report_batches, {"logs": PARQUET}),
    "convert": (convert, {"logs": JSONL | {"columns": CONVERTED}}),
    "convert_batches": (convert_batches, {"logs": JSONL}),
    "join": (join, JOINED),
    "join_broadcast": (join_broadcast, JOINED),
    "sort": (sort, {"lines": {"url": ""}}),
    "sort_batches": (sort_batches, {"lines": {"url": ""}}),
    "dedupe": (dedupe, {"logs": JSONL}),
    "traffic": (traffic, {"logs": TABLE}),
    "traffic_fields": (traffic_fields, {"logs": TABLE}),
    "loop": (loop, {"logs": JSONL | {"url": "jsonl/day=2025-03-01/hour=00/"}}),
}


def job(*, name, **inputs):
    return JOBS[name][0](**inputs)


def manifest(name, folder, out):
    inputs = {key: each | {"url": f"{folder}/{each['url']}"} for key, each in JOBS[name][1].items()}
    output = {"url": f"{out}/", "format": "parquet"}
    if name.startswith("traffic"):
        output |= {"partitionBy": ["day"], "ifExists": "Replace"}
    return {
        "apiVersion": "mapreduce.podfold/v1alpha1",
        "kind": "MapReduceJob",
        "metadata": {"name": name.replace("_", "-")},
        "spec": {
            "module": "log_jobs",
            "params": {"name": name},
            "inputs": inputs,
            "output": output,
        },
    }


if __name__ == "__main__":
    name, folder, out = sys.argv[1:]
    print(json.dumps(manifest(name, Path(folder).resolve(), Path(out).resolve()), indent=2))
