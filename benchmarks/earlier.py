"""This checkout beside an earlier commit, on the plain-text jobs. They take turns in one run."""

import os
import subprocess
from pathlib import Path

from bench import Bench, run_parts, table
from contenders import HERE, podfold
from speed import BATCHES, PLAIN

COMMIT = os.environ.get("EARLIER_COMMIT", "4ce3fe8")  # By default, release 0.2.0.


def install(bench: Bench) -> Path:
    """The commit's Python. Its own script installs it, at its own versions of the libraries."""

    def unpack(folder: Path) -> None:
        archive = subprocess.check_output(["git", "archive", COMMIT], cwd=HERE.parent)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)

    checkout = bench.folder(f"commit-{COMMIT}", unpack)
    python = checkout / ".venv/bin/python"
    subprocess.run([checkout / "tools/install", "operator"], check=True)
    subprocess.run([python, "-m", "compileall", "-q", checkout / "runtime"], check=True)
    return python


def earlier(bench: Bench) -> str:
    python, rows = str(install(bench)), []
    cases = [(label, job, "plain", which) for label, job, which, _ in PLAIN]
    cases += [(f"{label}, in batches", job, "batches", None) for job, (label, _) in BATCHES.items()]
    for label, job, style, which in cases:
        field = {"then": podfold(style, which, python=python), "now": podfold(style, which)}
        then, now = (each.cost for each in bench.race(job, bench.data(job), field).values())
        pairs = (then.wall_seconds, now.wall_seconds), (then.cpu_seconds, now.cpu_seconds)
        rows.append([label, *(f"{a:.1f} → {b:.1f} s ({b / a:.2f}×)" for a, b in pairs)])
    return table([f"From {COMMIT} to now", "Wall time", "CPU time"], rows)


if __name__ == "__main__":
    run_parts(__doc__, earlier)
