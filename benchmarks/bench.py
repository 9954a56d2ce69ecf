"""What the local benchmarks share: flags, data, trials in turn, and a Markdown table."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from contenders import HERE, Contender, Trial, floor, trial
from datasets import generate

DATA_OF = {"wordcount": "text", "sort": "sort", "mean": "events", "sessions": "events"}


@dataclass(frozen=True)
class Bench:
    work: Path
    megabytes: int
    rounds: int

    def data(self, job: str, megabytes: int | None = None) -> Path:
        kind, size = DATA_OF[job], megabytes or self.megabytes
        return self.folder(f"{kind}-{size}", lambda folder: generate(kind, size, folder, 1))

    def folder(self, name: str, fill: Callable[[Path], object]) -> Path:
        """Filled once, and then kept."""
        if not (self.work / name).exists():
            fill(unfinished := Path(tempfile.mkdtemp(dir=self.work)))
            unfinished.rename(self.work / name)
        return self.work / name

    def python_with(self, name: str) -> Path:
        """A Python of its own for peers whose packages conflict with podfold's."""

        def install(folder: Path) -> None:
            uv, requirements = Path(sys.executable).with_name("uv"), HERE / "peers" / f"{name}.txt"
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
            options = ["--quiet", "--compile-bytecode", "--python", folder, "-r", requirements]
            subprocess.run([uv, "pip", "install", *options], check=True)

        return self.folder(name, install) / "bin/python"

    def best(self, job: str, entries: Mapping[str, tuple[Contender, Path]]) -> dict[str, Trial]:
        """Each entry's fastest trial. They take turns, so that a busy minute slows them all."""
        trials: dict[str, list[Trial]] = {name: [] for name in entries}
        for _ in range(self.rounds):
            for name, (contender, source) in entries.items():
                trials[name].append(trial(contender, job, source, self.work))
                print(job, name, trials[name][-1].cost, file=sys.stderr)
        return {name: min(each, key=lambda one: one.seconds) for name, each in trials.items()}

    def race(self, job: str, source: Path, field: Mapping[str, Contender]) -> dict[str, Trial]:
        """As `best`, on one input, for which all must give one output."""
        trials = self.best(job, {name: (each, source) for name, each in field.items()})
        same_output({name: trials[name] for name in field if field[name] is not floor})
        return trials


def same_output(trials: Mapping[str, Trial]) -> None:
    digests = {name: each.digest for name, each in trials.items()}
    if len(set(map(str, digests.values()))) != 1:
        sys.exit(f"the outputs differ: {digests}")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)


def verdict(figure: float, aim: float | None) -> str:
    return "" if aim is None else f" ({aim}{', missed' if figure > aim else ''})"


def run_parts(description: str | None, *parts: Callable[[Bench], str]) -> None:
    """Run the parts that the command line names. Each one's report is printed, and saved."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=by_name, default=by_name)
    parser.add_argument("--megabytes", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=2, help="of which the fastest counts")
    parser.add_argument(
        "--work", type=Path, default=Path("out/benchmarks"), help="for the data and the results"
    )
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    for name in args.only:
        report = by_name[name](Bench(args.work.resolve(), args.megabytes, args.rounds))
        (args.work / f"{name}.md").write_text(report)
        print(report, flush=True)
