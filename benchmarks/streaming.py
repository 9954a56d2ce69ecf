"""Word count in awk: `podfold streaming` against the shell's pipeline of the same programs."""

import shlex
import sys
from pathlib import Path

from bench import Bench, run_parts, table
from contenders import HERE, WORKERS

MAPPER, REDUCER = (f"awk -f {HERE / 'jobs' / name}" for name in ("words.awk", "total.awk"))


def streaming(_: str, source: Path, folder: Path) -> list[str]:
    return [
        *(sys.executable, "-m", "podfold", "streaming", f"--workers={WORKERS}"),
        *("-input", str(source), "-output", str(folder / "out"), "-numReduceTasks", str(WORKERS)),
        *("-mapper", MAPPER, "-combiner", REDUCER, "-reducer", REDUCER),
    ]


def pipeline(_: str, source: Path, folder: Path) -> list[str]:
    (folder / "out").mkdir()
    files = shlex.join(map(str, sorted(source.iterdir())))
    steps = f"{MAPPER} {files} | LC_ALL=C sort --parallel={WORKERS} -S 2G | {REDUCER}"
    return ["bash", "-o", "pipefail", "-c", f"{steps} > out/part-00000"]


def awk(bench: Bench) -> str:
    field = {"`podfold streaming`": streaming, "`mapper \\| sort \\| reducer`": pipeline}
    trials = bench.race("wordcount", bench.data("wordcount"), field)
    return table(
        ["Word count in awk", "Time"], [[n, f"{t.seconds:.1f} s"] for n, t in trials.items()]
    )


if __name__ == "__main__":
    run_parts(__doc__, awk)
