"""How time and memory change with the size and the shape of the data, and with the store."""

import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))

from bench import Bench, run_parts, same_output, table
from contenders import Trial, podfold, trial
from measuring import measure, process_table

PLAIN = podfold("plain")
WIDE_LINES_IN_A_MIB = 256


def tenfold(bench: Bench) -> str:
    rows = []
    for job in ("wordcount", "sort"):
        sizes = (bench.megabytes, 10 * bench.megabytes)
        trials = bench.best(job, {str(size): (PLAIN, bench.data(job, size)) for size in sizes})
        small, large = (each.cost for each in trials.values())
        peaks = small.process_peak_mib, large.process_peak_mib
        rows.append(
            [
                job,
                *_change(small.wall_seconds, large.wall_seconds, "s"),
                *_change(*peaks, "MiB"),
            ]
        )
    return table(["Ten times the data", "Time", "(aim: 12)", "Largest process", "(1.25)"], rows)


def verbs(bench: Bench) -> str:
    """The smaller input already fills the buffers: the sort buffer, or Parquet's larger ones."""
    rows = []
    for peaks_of, size in (
        (_verbs_peaks, bench.megabytes // 8),
        (_tables_peaks, bench.megabytes // 4),
    ):
        small, large = peaks_of(bench, size), peaks_of(bench, 10 * size)
        sizes = f"{size} → {10 * size} MiB"
        rows += [[name, sizes, *_change(small[name], large[name], "MiB")] for name in small]
    return table(["Ten times the data", "Input", "Largest process", "(aim: 1.25)"], rows)


def _verbs_peaks(bench: Bench, megabytes: int) -> dict[str, int]:
    lines = _wide_lines(bench, megabytes)
    jobs = ("iterate", "repartition", "side")
    return {f"`{job}`": _peak(bench, megabytes, job, lines) for job in jobs}


def _tables_peaks(bench: Bench, megabytes: int) -> dict[str, int]:
    lines, peaks = _wide_lines(bench, megabytes), {}
    with tempfile.TemporaryDirectory(dir=bench.work) as tables:
        storage = {"catalog": f"sqlite:///{tables}/catalog.db", "warehouse": f"{tables}/lake"}
        peak = partial(_peak, bench, megabytes, storage=storage)
        for kind, url in (("Delta", f"{tables}/delta"), ("Iceberg", "iceberg://db/lines")):
            place = {"url": url, "format": kind.lower()}
            peaks[f"{kind} output"] = peak("write", lines, output=place | {"partitionBy": ["part"]})
            peaks[f"{kind} input"] = peak("read", place)
    return peaks


def _wide_lines(bench: Bench, megabytes: int) -> dict[str, str]:
    def write(folder: Path) -> None:
        with (folder / "wide.txt").open("w") as file:
            for _ in range(megabytes):
                print(os.urandom(1 << 19).hex("\n", (1 << 19) // WIDE_LINES_IN_A_MIB), file=file)

    return {"url": str(bench.folder(f"wide-{megabytes}", write))}


def _peak(bench: Bench, megabytes: int, job: str, input: dict[str, str], **settings: Any) -> int:
    """One map task reads the whole input, so that a task that held on to its records would show."""
    inputs = {"data": input | {"splitSize": f"{2 * megabytes}Mi"}}
    contender = podfold("verbs", inputs=inputs, shuffle={"sortBuffer": "8Mi"}, **settings)
    done = trial(contender, job, Path(), bench.work)
    print(job, megabytes, done.cost, file=sys.stderr)
    # A table that is written is checked when it is read.
    if job != "write" and done.digest["lines"] != megabytes * WIDE_LINES_IN_A_MIB:
        sys.exit(f"{job} wrote {done.digest['lines']} lines, and not one for each that it read")
    return done.cost.process_peak_mib


def shapes(bench: Bench) -> str:
    def with_hot_key(number: int, line: bytes) -> bytes:
        return b"same-key-0" + line[10:] if number % 2 else line

    def with_prefix(_: int, line: bytes) -> bytes:
        return b"/var/log/containers/checkout/2024/" * 2 + line[:31] + b"\n"

    plain = bench.data("sort")
    trials = bench.best(
        "sort",
        {
            "Random keys": (PLAIN, plain),
            "One key has half of the records": (PLAIN, _changed(bench, plain, with_hot_key)),
            "Keys share their first 68 bytes": (PLAIN, _changed(bench, plain, with_prefix)),
            "1,000 partitions": (podfold("plain", shuffle={"partitions": 1000}), plain),
        },
    )
    same_output({name: trials[name] for name in ("Random keys", "1,000 partitions")})
    return _against_first("Total sort", trials, aim=2)


def small_files(bench: Bench) -> str:
    whole = bench.data("wordcount", 8)

    def deal(folder: Path) -> None:
        lines = b"".join(map(Path.read_bytes, whole.iterdir())).splitlines(keepends=True)
        for number in range(1000):
            (folder / f"{number:04}.txt").write_bytes(b"".join(lines[number::1000]))

    dealt = bench.folder("text-8-dealt", deal)
    trials = bench.best("wordcount", {"One file": (PLAIN, whole), "1,000 files": (PLAIN, dealt)})
    same_output(trials)
    return _against_first("Word count of 8 MiB", trials, aim=1.5)


def memory(bench: Bench) -> str:
    def one_word(folder: Path) -> None:
        (folder / "same.txt").write_bytes((b"a " * 99 + b"a\n") * 500_000)

    def unique_words(folder: Path) -> None:
        with (folder / "unique.txt").open("wb") as file:
            while file.tell() < 1 << 30:
                file.write(os.urandom(48 << 14).hex("\n", 48).encode() + b"\n")

    cases = {
        "1 GiB of unique keys": (PLAIN, bench.folder("unique", unique_words)),
        "One key with 50 million values, uncombined": (
            podfold("plain", combine={"mode": "Never"}),
            bench.folder("same", one_word),
        ),
    }
    rows = []
    for name, (contender, source) in cases.items():
        done = trial(contender, "wordcount", source, bench.work)
        counts = (done.counters[each] for each in ("reduceInputRecords", "reduceInputGroups"))
        rows.append([name, *map("{:,}".format, counts), f"{done.cost.process_peak_mib} MiB"])
    return table(["Word count", "Values", "Keys", "Largest process (aim: 512)"], rows)


def through_s3(bench: Bench) -> str:
    """The input, the shuffle and the output are all in a SeaweedFS on this machine."""
    import boto3

    from seaweed import CREDENTIALS, Seaweed

    keys = {name.lower(): value for name, value in CREDENTIALS.items()}
    source = bench.data("sort")
    on_files = bench.best("sort", {"files": (PLAIN, source)})["files"].cost
    with tempfile.TemporaryDirectory(dir=bench.work) as folder:
        store, costs = Seaweed(Path(folder)), []
        try:
            # Unlike the tests' client, this one tries again while the store is making volumes.
            client = boto3.client("s3", "us-east-1", endpoint_url=store.endpoint, **keys)
            for path in source.iterdir():
                client.upload_file(str(path), "probe", f"in/{path.name}")
            environment = CREDENTIALS | {"AWS_ENDPOINT_URL": store.endpoint}
            for number in range(bench.rounds):
                urls = ["--input=lines=s3://probe/in/", f"--output=s3://probe/out-{number}/"]
                before = process_table()[store.process.pid].cpu_seconds
                cost = measure(
                    PLAIN("sort", source, Path(folder)) + urls, Path(folder), environment
                )
                costs.append((cost, process_table()[store.process.pid].cpu_seconds - before))
        finally:
            store.stop()
    cost, stores_cpu = min(costs, key=lambda each: each[0].wall_seconds)
    rows = [
        ["Wall time", *_change(on_files.wall_seconds, cost.wall_seconds, "s")],
        ["podfold's CPU time", *_change(on_files.cpu_seconds, cost.cpu_seconds, "s")],
        ["The store's CPU time", f"{stores_cpu:.1f} s", ""],
    ]
    return table(["Total sort", "Files → S3", "(aim: 1.5, without the store)"], rows)


def _changed(bench: Bench, source: Path, change: Callable[[int, bytes], bytes]) -> Path:
    def copy(folder: Path, paths: list[Path]) -> None:
        for path in paths:
            with path.open("rb") as lines:
                (folder / path.name).write_bytes(b"".join(change(*n) for n in enumerate(lines)))

    name = f"{source.name}-{change.__name__}"
    return bench.folder(name, partial(copy, paths=list(source.iterdir())))


def _change(before: float, after: float, unit: str) -> list[str]:
    return [f"{before:.3g} → {after:.3g} {unit}", f"{after / before:.2f}×"]


def _against_first(title: str, trials: dict[str, Trial], aim: float) -> str:
    first = next(iter(trials.values())).seconds
    rows = [[name, f"{t.seconds:.1f} s", f"{t.seconds / first:.2f}×"] for name, t in trials.items()]
    return table([title, "Time", f"(aim: {aim})"], rows)


if __name__ == "__main__":
    run_parts(__doc__, small_files, shapes, through_s3, memory, tenfold, verbs)
