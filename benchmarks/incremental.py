"""What an incremental run costs beside a full one, and whether that grows as a pipeline ages.

by_url      a report by URL over a window of hourly JSON files
by_day      the same by day and URL, with a folder for each day, as in the README
ageing      a run after each of many tiny hourly files
"""

import argparse
import datetime
import json
import shutil
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import duckdb
import numpy as np
from bench import Bench, table
from contenders import WORKERS
from datasets import URLS, USERS, _zipf
from measuring import Cost, measure

from podfold.coordinator.incremental.catalogue import decode_catalogue
from podfold.local.key import lasting_secret
from podfold.sealing import use_secret

START = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
ROW_BYTES = 200
AIM = 0.05  # for one more hour: its share of a plain run's CPU time, net of an empty job's
AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
CODE = """
from podfold import agg

def by_page(row):
    yield {key}, row

def job(logs):
    summary = agg.row(
        requests=agg.count(), users=agg.approx_distinct(of="user"), mean_ms=agg.mean(of="ms")
    )
    return logs.map(by_page).aggregate(summary).rows(*{columns})
"""
QUERY = """
SELECT {columns}, count(*) AS requests, approx_count_distinct(user) AS users, avg(ms) AS mean_ms
FROM read_json('logs/*/*/*.jsonl', hive_partitioning = true, hive_types_autocast = false)
WHERE day >= '{first_day}' GROUP BY ALL
"""


def day_of(hour: int) -> str:
    return f"{START + datetime.timedelta(hours=hour):%Y-%m-%d}"


def write_hour(logs: Path, hour: int, rows: int, name: str = "events") -> None:
    rng = np.random.default_rng([hour, *name.encode()])
    second = int(START.timestamp()) + 3600 * hour
    columns = (
        np.sort(rng.integers(second, second + 3600, rows)),
        rng.integers(USERS, size=rows),
        _zipf(rng, URLS, 1.0, rows),
        rng.lognormal(4, 1, rows).astype(int),
        rng.integers(200, 90_000, rows),
    )
    lines = (
        f'{{"time": {time}, "user": "user-{user:06}", "url": "/shop/item/{url}", "status": 200, '
        f'"ms": {ms}, "bytes": {size}, "agent": "{AGENT}"}}\n'
        for time, user, url, ms, size in zip(*(each.tolist() for each in columns), strict=True)
    )
    folder = logs / f"day={day_of(hour)}" / f"hour={hour % 24:02}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.jsonl").write_text("".join(lines))


def run(
    folder: Path, columns: Sequence[str], *, incremental: bool, first_hour: int | None = 0
) -> Cost:
    key = ", ".join(f"row[{column!r}]" for column in columns)
    logs = {"url": "logs", "format": "jsonl", "partitionBy": ["day", "hour"]}
    window = {} if first_hour is None else {"where": {"day": {"from": day_of(first_hour)}}}
    output = {"url": "out" if incremental else "plain", "format": "parquet", "ifExists": "Replace"}
    folders = {"partitionBy": ["day"]} if "day" in columns else {}
    spec = {
        "inputs": {"logs": logs | window},
        "output": output | folders,
        "incremental": {"enabled": incremental},
        "code": CODE.format(key=f"({key})", columns=columns),
    }
    manifest = {"apiVersion": "mapreduce.podfold/v1alpha1", "kind": "MapReduceJob"}
    manifest_path = folder / "job.json"
    manifest_path.write_text(json.dumps(manifest | {"metadata": {"name": "traffic"}, "spec": spec}))
    command = [sys.executable, "-m", "podfold", "run", "job.json", "--workers", str(WORKERS)]
    cost = measure(command, folder, {})
    print(cost, summary_in(folder), file=sys.stderr)
    return cost


def summary_in(folder: Path) -> str:
    return next(line for line in (folder / "log").read_text().splitlines() if "wrote " in line)


def run_duckdb(folder: Path, columns: Sequence[str], first_hour: int) -> Cost:
    query = QUERY.format(columns=", ".join(columns), first_day=day_of(first_hour))
    script = f"SET threads = {WORKERS}; COPY ({query}) TO 'duckdb.parquet'"
    return measure([sys.executable, "-c", f"import duckdb; duckdb.sql({script!r})"], folder, {})


def compare_with_duckdb(folder: Path, columns: Sequence[str]) -> None:
    """The two estimate distinct users in different ways, so those are left out."""
    ours, theirs = (
        duckdb.sql(
            f"SELECT {', '.join(columns)}, requests, mean_ms "
            f"FROM read_parquet('{path}', hive_types_autocast = false) ORDER BY ALL"
        )
        for path in (folder / "out/**/*.parquet", folder / "duckdb.parquet")
    )
    pairs = zip(ours.fetchall(), theirs.fetchall(), strict=True)
    if any(a[:-1] != b[:-1] or abs(a[-1] - b[-1]) > 1e-9 * b[-1] for a, b in pairs):
        sys.exit("the incremental run's output differs from DuckDB's")


def mean_of(costs: Sequence[Cost]) -> Cost:
    seconds = ([each.wall_seconds for each in costs], [each.cpu_seconds for each in costs])
    return Cost(statistics.fmean(seconds[0]), statistics.fmean(seconds[1]), 0, 0)


def median_of(costs: Sequence[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.cpu_seconds)[len(costs) // 2]


def report(args: argparse.Namespace, folder: Path, columns: Sequence[str]) -> str:
    hours, rows = 24 * args.days, (args.file_kib << 10) // ROW_BYTES

    def fill(logs: Path) -> None:
        for hour in range(hours):
            write_hour(logs, hour, rows)

    write_hour(folder / "empty" / "logs", 0, 1)
    data = Bench(args.work, 0, 0).folder(f"hourly-{hours}-{args.file_kib}", fill)
    shutil.copytree(
        data, logs := folder / "logs", copy_function=lambda a, b: Path(b).hardlink_to(a)
    )

    fulls, firsts, queries = [], [], []
    for _ in range(args.rounds):
        fulls.append(run(folder, columns, incremental=False))
        if not args.brief:
            firsts.append(run(folder, columns, incremental=True))
            queries.append(run_duckdb(folder, columns, 0))
            shutil.rmtree(folder / "out")
    # Without a window a first run keeps a bundle for each hour, as a pipeline does that has run
    # hourly from the start. Later runs have more to read then, so they are measured on that.
    by_hour = run(folder, columns, incremental=True, first_hour=None)
    full, hourly, empties = median_of(fulls), [], []
    for hour in range(hours, hours + args.more_hours):
        write_hour(logs, hour, rows)
        hourly.append(run(folder, columns, incremental=True))
        if "mapped 1 of" not in (summary := summary_in(folder)):
            sys.exit(f"the code or the data changed meanwhile, perhaps by a new link: {summary}")
        # In turn, since the machine's speed drifts by more than an hour costs.
        empties.append(run(folder / "empty", columns, incremental=False))
    empty = median_of(empties)
    costs = {"a plain run": full}
    if firsts:
        costs["the first incremental run"] = median_of(firsts)
    costs |= {
        "a first run without `where`, so with a bundle for each hour": by_hour,
        f"one more hour, the mean of {len(hourly)} (aim: {AIM})": mean_of(hourly),
        "one more hour, their median": median_of(hourly),
        "one more hour, the dearest of them": max(hourly, key=lambda cost: cost.cpu_seconds),
    }
    write_hour(logs, hours // 2, rows, "late")
    costs["a late file"] = run(folder, columns, incremental=True)
    costs["a day leaves the window"] = run(folder, columns, incremental=True, first_hour=24)
    write_hour(logs, hours - 1, rows, "new")  # The old one is a link to the data that is kept.
    last = logs / f"day={day_of(hours - 1)}" / "hour=23"
    (last / "new.jsonl").replace(last / "events.jsonl")
    costs["a file is rewritten"] = run(folder, columns, incremental=True, first_hour=24)
    run_duckdb(folder, columns, 24)
    compare_with_duckdb(folder, columns)

    def share(cost: Cost) -> float:
        return (cost.cpu_seconds - empty.cpu_seconds) / (full.cpu_seconds - empty.cpu_seconds)

    def row(name: str, cost: Cost, *more: str) -> list[str]:
        return [name, f"{cost.wall_seconds:.1f}", f"{cost.cpu_seconds:.2f}", *more]

    lines = [row(name, cost, f"{share(cost):.3f}") for name, cost in costs.items()]
    lines.append(row("an empty job", empty, ""))
    if queries:
        lines.append(row("DuckDB, in full", median_of(queries), ""))
    kept = sum(path.stat().st_size for path in (folder / "out/_podfold/kept").iterdir())
    size = sum(path.stat().st_size for path in data.rglob("*.jsonl"))
    title = (
        f"By {' and '.join(columns)}: {hours} files, {size >> 20:,} MiB; {kept >> 20:,} MiB kept"
    )
    return table([title, "wall s", "CPU s", "of a plain run's CPU, net of the empty job's"], lines)


def by_url(args: argparse.Namespace, folder: Path) -> str:
    return report(args, folder, ["url"])


def by_day(args: argparse.Namespace, folder: Path) -> str:
    return report(args, folder, ["day", "url"])


def ageing(args: argparse.Namespace, folder: Path) -> str:
    """No file leaves the window, so the listing and the catalogue grow all the time."""
    costs, bundles = [], []
    for hour in range(args.runs):
        write_hour(folder / "logs", hour, 3)
        costs.append(run(folder, ["url"], incremental=True))
        path = folder / "out/_podfold/kept/catalogue"
        use_secret(lasting_secret())
        catalogue = decode_catalogue(path.read_bytes(), str(path))
        bundles.append(len(catalogue.steps[0]))
    lines = []
    for end in (max(10, args.runs // 10), args.runs):
        cost = mean_of(costs[end - 10 : end])
        seconds = f"{cost.wall_seconds:.2f}", f"{cost.cpu_seconds:.2f}"
        lines.append([f"{end - 9:,} to {end:,}", *seconds, max(bundles[:end])])
    return table(["Runs", "wall s", "CPU s", "most bundles that a reducer has read"], lines)


def main() -> None:
    parts = {part.__name__: part for part in (by_url, by_day, ageing)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--days", type=int, default=30, help="in the window")
    parser.add_argument("--file-kib", type=int, default=2048, help="of each hourly file")
    parser.add_argument("--more-hours", type=int, default=16, help="that arrive, one for each run")
    parser.add_argument("--runs", type=int, default=1000, help="of the ageing pipeline")
    parser.add_argument("--rounds", type=int, default=3, help="of full runs; the median counts")
    parser.add_argument(
        "--brief", action="store_true", help="leave out the full runs that the aims do not need"
    )
    parser.add_argument(
        "--work", type=Path, default=Path("out/benchmarks"), help="for the data and the results"
    )
    args = parser.parse_args()
    args.work = args.work.resolve()
    args.work.mkdir(parents=True, exist_ok=True)
    for name in args.only:
        with tempfile.TemporaryDirectory(dir=args.work) as folder:
            text = parts[name](args, Path(folder))
        (args.work / f"incremental-{name}.md").write_text(text)
        print(text, flush=True)


if __name__ == "__main__":
    main()
