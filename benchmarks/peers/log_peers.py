"""The jobs of log_jobs.py without podfold: ``log_peers.py duckdb|spark|python JOB FOLDER OUT``.

FOLDER is from log_data.py, or holds the total sort's lines. OUT must not exist, and gets Parquet
files. Each peer has two workers.

duckdb  SQL, with the columns' types declared. Its sketches are its own approximate ones.
spark   DataFrames, for report, convert and join.
python  What one would write by hand: two processes, gzip, json.loads and dicts, all in memory, and
        pyarrow for Parquet. It counts users and finds quantiles exactly.

``log_peers.py same JOB OUT OTHER`` fails unless two outputs have the same rows. It needs DuckDB.
"""

import csv
import gzip
import json
import sys
from collections import Counter
from datetime import datetime
from functools import partial
from multiprocessing import Pool
from pathlib import Path

ROUNDS = 10
FIRST_HOUR = "jsonl/day=2025-03-01/hour=00/logs.jsonl.gz"

FIELDS = """id: 'BIGINT', time: 'VARCHAR', "user": 'VARCHAR', url: 'VARCHAR', status: 'BIGINT',
    bytes: 'BIGINT', latency_ms: 'DOUBLE', country: 'VARCHAR', referrer: 'VARCHAR',
    agent: 'VARCHAR', client: 'STRUCT(device VARCHAR, cached BOOLEAN)'"""
READ_JSON = f"format = 'newline_delimited', hive_partitioning = false, columns = {{{FIELDS}}}"
JSONL = f"read_json($folder || '/jsonl/*/*/*.gz', {READ_JSON})"
TABLE = JSONL.replace("hive_partitioning = false", "hive_partitioning = true")
CSV = "read_csv($folder || '/csv/*.csv', types = {time: 'TIMESTAMP'})"
PARQUET = "read_parquet($folder || '/parquet/*.parquet')"
USERS = "read_parquet($folder || '/users/*.parquet')"
PAIRS = """read_csv($folder || '/*', columns = {key: 'VARCHAR', value: 'VARCHAR'}, header = false,
    auto_detect = false, delim = '\t', quote = '', escape = '')"""
TOTALS = "count(*) n, sum(bytes)::BIGINT bytes, avg(latency_ms) mean_ms, max(latency_ms) max_ms"
REPORT = f"""SELECT {{}} AS "day", country, url, {TOTALS} {{}} FROM {{}} GROUP BY ALL"""
SKETCHES = """, approx_count_distinct("user") users, approx_quantile(latency_ms, [0.5, 0.99]) p"""


def loop_query():
    query = f"""SELECT bytes AS key, count(*) AS value
        FROM read_json($folder || '/{FIRST_HOUR}', {READ_JSON}) GROUP BY 1"""
    for _ in range(ROUNDS - 1):
        query = f"""SELECT (key * 3 + 1) % 10007 AS key, sum(value)::BIGINT AS value
            FROM ({query}) GROUP BY 1"""
    return query


QUERIES = {
    "empty": "SELECT 0::BIGINT AS id WHERE $folder <> ''",
    "sort": f"FROM {PAIRS} ORDER BY key",
    "report": REPORT.format("time[:10]", "", JSONL),
    "sketches": REPORT.format("time[:10]", SKETCHES, JSONL),
    "csv": REPORT.format("time::DATE", "", CSV),
    "parquet": REPORT.format("make_timestamp(epoch_us(time))::DATE", "", PARQUET),
    "convert": f"""SELECT id, time, "user", url, bytes / 1024 AS kib, latency_ms, referrer,
        client.device AS device FROM {JSONL} WHERE status = 200""",
    "join": f"""SELECT plan AS key, {TOTALS} FROM {JSONL} JOIN {USERS} USING ("user") GROUP BY 1""",
    "dedupe": f"FROM {JSONL} QUALIFY row_number() OVER (PARTITION BY id ORDER BY time DESC) = 1",
    "traffic": f"""SELECT "day", url, count(*) n, approx_count_distinct("user") users,
        avg(latency_ms) mean_ms FROM {TABLE} WHERE "day" >= '2025-03-01' GROUP BY ALL""",
    "loop": loop_query(),
}


def connect():
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={"threads": 2, "memory_limit": "2GB", **offline})


def run_duckdb(job, folder, out):
    out.mkdir()
    options, target = "FORMAT parquet", out / "part-00000.parquet"
    if job == "traffic":
        options, target = 'FORMAT parquet, PARTITION_BY ("day")', out
    copy = f"COPY ({QUERIES[job]}) TO $target ({options})"
    connect().execute(copy, {"folder": str(folder), "target": str(target)})


def run_spark(job, folder, out):
    from spark_session import start

    spark = start()
    schema = """id long, time string, user string, url string, status long, bytes long,
        latency_ms double, country string, referrer string, client struct<device: string>"""
    logs = spark.read.option("recursiveFileLookup", True).json(str(folder / "jsonl"), schema)
    users = spark.read.parquet(str(folder / "users")) if job == "join" else logs
    query = {
        "report": REPORT.replace('"', "").format("left(time, 10)", "", "{logs}"),
        "convert": """SELECT id, time, `user`, url, bytes / 1024 AS kib, latency_ms, referrer,
            client.device FROM {logs} WHERE status = 200""",
        "join": f"SELECT plan key, {TOTALS} FROM {{logs}} JOIN {{users}} USING (`user`) GROUP BY 1",
    }[job]
    tables = {"logs": logs, "users": users} if job == "join" else {"logs": logs}
    spark.sql(query, **tables).write.parquet(str(out))
    spark.stop()


def json_rows(paths):
    for path in paths:
        with gzip.open(path, "rt") as lines:
            yield from map(json.loads, lines)


def json_requests(paths):
    for row in json_rows(paths):
        yield (row["time"][:10], row["country"], row["url"]), row["bytes"], row["latency_ms"]


def csv_requests(paths):
    for path in paths:
        with path.open(newline="") as lines:
            for row in csv.DictReader(lines):
                key = datetime.fromisoformat(row["time"]).date(), row["country"], row["url"]
                yield key, int(row["bytes"]), float(row["latency_ms"])


def parquet_requests(paths):
    import pyarrow.parquet as pq

    names = ["time", "country", "url", "bytes", "latency_ms"]
    for path in paths:
        for batch in pq.ParquetFile(path).iter_batches(4096, columns=names, use_threads=False):
            for row in batch.to_pylist():
                key = row["time"].date(), row["country"], row["url"]
                yield key, row["bytes"], row["latency_ms"]


def plan_requests(users, paths):
    import pyarrow.parquet as pq

    plans = {row["user"]: row["plan"] for row in pq.ParquetFile(users).read().to_pylist()}
    for row in json_rows(paths):
        yield (plans[row["user"]],), row["bytes"], row["latency_ms"]


def add_up(requests, paths):
    totals = {}
    for key, size, ms in requests(paths):
        if (total := totals.get(key)) is None:
            totals[key] = [1, size, ms, ms]
        else:
            total[0] += 1
            total[1] += size
            total[2] += ms
            if ms > total[3]:
                total[3] = ms
    return totals


def report(requests, paths, names=("day", "country", "url")):
    totals, others = in_two(partial(add_up, requests), paths)
    for key, (n, size, ms, most) in others.items():
        total = totals.get(key, (0, 0, 0, most))
        totals[key] = total[0] + n, total[1] + size, total[2] + ms, max(total[3], most)
    return [
        dict(zip(names, key, strict=True), n=n, bytes=size, mean_ms=ms / n, max_ms=most)
        for key, (n, size, ms, most) in totals.items()
    ]


def collect(paths):
    pages = {}
    for row in json_rows(paths):
        key = row["time"][:10], row["country"], row["url"]
        if (page := pages.get(key)) is None:
            page = pages[key] = [0, set(), []]
        page[0] += row["bytes"]
        page[1].add(row["user"])
        page[2].append(row["latency_ms"])
    return pages


def sketches(paths):
    pages, others = in_two(collect, paths)
    for key, (size, users, times) in others.items():
        page = pages.get(key, (0, set(), []))
        pages[key] = page[0] + size, page[1] | users, page[2] + times
    for (day, country, url), (size, users, times) in pages.items():
        times.sort()
        n = len(times)
        row = {"day": day, "country": country, "url": url, "n": n, "bytes": size}
        row |= {"mean_ms": sum(times) / n, "max_ms": times[-1], "users": len(users)}
        yield row | {"p": [times[n // 2], times[n * 99 // 100]]}


def visits(paths):
    pages = {}
    for path in paths:
        day = path.parts[-3].removeprefix("day=")
        for row in json_rows([path]):
            if (page := pages.get(key := (day, row["url"]))) is None:
                page = pages[key] = [0, set(), 0]
            page[0] += 1
            page[1].add(row["user"])
            page[2] += row["latency_ms"]
    return pages


def traffic(out, paths):
    pages, others = in_two(visits, paths)
    for key, (n, users, ms) in others.items():
        page = pages.get(key, (0, set(), 0))
        pages[key] = page[0] + n, page[1] | users, page[2] + ms
    days = {}
    for (day, url), (n, users, ms) in pages.items():
        row = {"url": url, "n": n, "users": len(users), "mean_ms": ms / n}
        days.setdefault(day, []).append(row)
    for day, rows in days.items():
        (out / f"day={day}").mkdir()
        write(rows, out / f"day={day}" / "part-00000.parquet")


def convert(out, paths):
    for path in paths:
        rows = [
            {
                "id": row["id"],
                "time": row["time"],
                "user": row["user"],
                "url": row["url"],
                "kib": row["bytes"] / 1024,
                "latency_ms": row["latency_ms"],
                "referrer": row["referrer"],
                "device": row["client"]["device"],
            }
            for row in json_rows([path])
            if row["status"] == 200
        ]
        write(rows, out / f"{path.parts[-3]}-{path.parts[-2]}.parquet")


def keep_newest(newest, rows):
    for row in rows:
        if (old := newest.get(row["id"])) is None or old["time"] < row["time"]:
            newest[row["id"]] = row
    return newest


def newest_in(paths):
    return keep_newest({}, json_rows(paths))


def dedupe(paths):
    newest, others = in_two(newest_in, paths)
    return keep_newest(newest, others.values()).values()


def loop(path):
    pairs = Counter(row["bytes"] for row in json_rows([path]))
    for _ in range(ROUNDS - 1):
        before, pairs = pairs, Counter()
        for key, value in before.items():
            pairs[(key * 3 + 1) % 10_007] += value
    return [{"key": key, "value": value} for key, value in pairs.items()]


def in_two(function, paths):
    with Pool(2) as pool:
        return pool.map(function, [paths[: len(paths) // 2], paths[len(paths) // 2 :]])


def write(rows, path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.Table.from_pylist(list(rows)), path)


def run_python(job, folder, out):
    out.mkdir()
    hours, users = sorted(folder.glob("jsonl/*/*/*.gz")), folder / "users/users.parquet"
    if job == "convert":
        in_two(partial(convert, out), hours)
        return
    if job == "traffic":
        traffic(out, hours)
        return
    rows = {
        "report": lambda: report(json_requests, hours),
        "sketches": lambda: sketches(hours),
        "csv": lambda: report(csv_requests, sorted(folder.glob("csv/*"))),
        "parquet": lambda: report(parquet_requests, sorted(folder.glob("parquet/*"))),
        "join": lambda: report(partial(plan_requests, users), hours, ["key"]),
        "dedupe": lambda: dedupe(hours),
        "loop": lambda: loop(folder / FIRST_HOUR),
    }[job]()
    write(rows, out / "part-00000.parquet")


def check_same(job, out, other):
    """Means may differ in their last digits. Estimates are left out, as each peer has its own."""
    database = connect()
    first, second = (
        database.read_parquet(f"{folder}/**/*.parquet", hive_partitioning=job == "traffic")
        for folder in (out, other)
    )
    exact = [name for name in first.columns if name not in ("mean_ms", "users", "p")]
    columns = [f'"{name}"::VARCHAR' for name in exact]
    if "mean_ms" in first.columns:
        columns.append("round(mean_ms * n * 10)")  # a whole number, as latencies have one decimal
    digest = f"count(*), sum(hash({', '.join(columns)}))"
    digests = [rows.aggregate(digest).fetchall() for rows in (first, second)]
    if first.columns != second.columns or digests[0] != digests[1]:
        sys.exit(f"{job}: {out} and {other} differ: {digests}")


if __name__ == "__main__":
    peer, job, *paths = sys.argv[1:]
    run = {"duckdb": run_duckdb, "spark": run_spark, "python": run_python, "same": check_same}[peer]
    run(job, *map(Path, paths))
