"""podfold beside DuckDB, Daft, Ray Data, a Python script and Spark, on web logs and a sort.

Each figure is the median CPU time of a process tree, with start-up. The contenders take turns, and
all must write the same rows. The aims are for 1 GiB: on less, start-up decides the ratios.
"""

import argparse
import compileall
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import median

import log_data
from bench import Bench, table, verdict
from contenders import HERE, WORKERS, environment_in
from jobs.log_jobs import JOBS, manifest
from measuring import ONLY_LOOPBACK, Cost, measure

import podfold

PEERS = {
    "duckdb": "DuckDB",
    "daft": "Daft",
    "ray": "Ray Data",
    "python": "Script",
    "spark": "Spark",
}
PEER_COMMAND = [sys.executable, str(HERE / "peers" / "log_peers.py")]
FRAMEWORKS = {"daft": "daft_df.py", "ray": "ray_data.py"}
TASKS = {job.partition("_")[0] for job in JOBS}
TASKS_OF = {
    "duckdb": TASKS,
    **{name: {"empty", "report", "convert", "join", "dedupe", "sort"} for name in FRAMEWORKS},
    "python": TASKS - {"empty", "sort"},
    "spark": {"report", "convert", "join"},
}
# The most CPU time that a job should take, as a multiple of the peer's.
AIMS = {
    "duckdb": {
        "empty": 3,
        "report": 1.8,
        "report_batches": 1.2,
        "parquet_batches": 2.5,
        "convert": 1.5,
        "join": 2.7,
        "join_broadcast": 2.2,
    },
    "daft": {"report": 0.2, "convert": 0.2, "sort": 1.1, "dedupe": 0.9},
    "ray": {"report": 0.2, "convert": 0.2},
}
MOST_MIB = {"sort": 512, "dedupe": 512}

Costs = Mapping[str, Mapping[str, Sequence[Cost]]]  # by task, and then by job or peer


def task_of(job: str) -> str:
    """Jobs that differ only in how they are written have one task, and share the peers' runs."""
    return job.partition("_")[0]


def data_of(task: str, bench: Bench) -> Path:
    if task == "empty":
        return bench.folder("zero", lambda new: (new / "zero.txt").write_text("0\n"))
    if task == "sort":
        return bench.data("sort")
    return bench.folder(f"logs-{bench.megabytes}", partial(log_data.generate, bench.megabytes))


def run(contender: str, task: str, bench: Bench, folder: Path) -> Cost:
    """Run one of podfold's jobs or a peer, which writes folder/out."""
    folder.mkdir()
    data, out = data_of(task, bench), folder / "out"
    if contender in FRAMEWORKS:
        script = HERE / "peers" / FRAMEWORKS[contender]
        python = bench.python_with("frameworks")
        command = [*ONLY_LOOPBACK, *map(str, (python, script, task, data, out))]
    elif contender in PEERS:
        command = [*PEER_COMMAND, contender, task, str(data), str(out)]
    else:
        (folder / "job.yaml").write_text(json.dumps(manifest(contender, data, out)))
        command = [sys.executable, "-m", "podfold", "run", "job.yaml", f"--workers={WORKERS}"]
    # Ray's sockets lie in its temporary folder, and a socket's path must be short.
    with tempfile.TemporaryDirectory() as short:
        return measure(command, folder, environment_in(folder) | {"RAY_TMPDIR": short})


def one_round(task: str, contenders: Sequence[str], bench: Bench) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory(dir=bench.work) as folder:
        costs = {name: run(name, task, bench, Path(folder, name)) for name in contenders}
        first, *others = (f"{folder}/{name}/out" for name in contenders)
        for other in others:
            subprocess.run([*PEER_COMMAND, "same", task, first, other], check=True)
    return costs


def report(costs: Costs, peers: Sequence[str]) -> str:
    times, peaks = [], []
    for runs in costs.values():
        seconds = {name: median(cost.cpu_seconds for cost in each) for name, each in runs.items()}
        mib = {name: max(cost.peak_mib for cost in each) for name, each in runs.items()}
        for job in (name for name in runs if name not in PEERS):
            beside = (cell for peer in peers for cell in _beside(job, peer, seconds))
            times.append([f"`{job}`", f"{seconds[job]:.2f} s", *beside])
            ours = f"{mib[job]}{verdict(mib[job], MOST_MIB.get(job))}"
            peaks.append([f"`{job}`", ours, *(mib.get(peer, "") for peer in peers)])
    header = [cell for peer in peers for cell in (PEERS[peer], "Ratio (aim)")]
    return "\n".join(
        [
            table(["CPU time", "podfold", *header], times),
            table(["Peak MiB", "podfold (aim)", *(PEERS[peer] for peer in peers)], peaks),
        ]
    )


def _beside(job: str, peer: str, seconds: Mapping[str, float]) -> list[str]:
    if peer not in seconds:
        return ["", ""]
    ratio = seconds[job] / seconds[peer]
    return [f"{seconds[peer]:.2f} s", f"{ratio:.2f}×{verdict(ratio, AIMS.get(peer, {}).get(job))}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1024, help="of JSON Lines, before gzip")
    parser.add_argument("--rounds", type=int, default=3, help="of which the median counts")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument(
        "--work", type=Path, default=Path("out/benchmarks"), help="for the data and the results"
    )
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(args.work.resolve(), args.megabytes, args.rounds)
    # An installed package has its bytecode, as the peers do. An editable checkout may not.
    compileall.compile_dir(Path(podfold.__file__).parent, quiet=1)
    costs: dict[str, dict[str, list[Cost]]] = defaultdict(lambda: defaultdict(list))
    for task in dict.fromkeys(map(task_of, args.jobs)):
        jobs = [job for job in args.jobs if task_of(job) == task]
        peers = [peer for peer in args.peers if task in TASKS_OF[peer]]
        for _ in range(bench.rounds):
            for name, cost in one_round(task, jobs + peers, bench).items():
                costs[task][name].append(cost)
                print(task, name, cost, file=sys.stderr)
            (bench.work / "logs.json").write_text(json.dumps(costs, default=asdict, indent=1))
            (bench.work / "logs.md").write_text(report(costs, args.peers))
    print(report(costs, args.peers))


if __name__ == "__main__":
    main()
