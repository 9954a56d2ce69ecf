"""The embeddings example beside its model alone, and the corpus example beside datatrove.

Each figure is the median CPU time of a process tree, with start-up. The contenders take turns, with
only loopback up, and their outputs are checked. The peers' scripts say how they are set up.
The embeddings' aim is for `--texts 4000` or more: on fewer, start-up and a recut decide the ratio.
"""

import argparse
import compileall
import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import corpus_data
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from bench import Bench, table, verdict
from contenders import HERE, WORKERS, environment_in
from huggingface_hub import hf_hub_download
from measuring import ONLY_LOOPBACK, Cost, measure

import podfold

EXAMPLES = HERE.parent / "examples"


@dataclass(frozen=True)
class Race:
    example: str
    data: Path
    peer: str
    command: Sequence[object]  # the peer's, which also gets the data and the output
    agree: Callable[[pa.Table, pa.Table], bool]  # podfold's rows and the peer's, by ID
    aim: float  # the most CPU time that the example should take, as a multiple of the peer's


def embeddings(bench: Bench, texts: int) -> Race:
    model, revision = manifest_of("embeddings")["spec"]["params"].values()
    for file in ("tokenizer.json", "onnx/model.onnx"):
        hf_hub_download(model, file, revision=revision)

    def agree(ours: pa.Table, theirs: pa.Table) -> bool:
        """A vector's last digits depend on the padding of its batch."""
        if not ours["id"].to_pylist() == theirs["id"].to_pylist() == list(range(texts)):
            return False
        first, second = (np.stack(rows["vector"].to_numpy()) for rows in (ours, theirs))
        return np.allclose(first, second, rtol=0, atol=1e-5)

    data = bench.folder(f"texts-{texts}", partial(corpus_data.write_texts, texts))
    command = [sys.executable, HERE / "peers" / "model_alone.py", model, revision]
    return Race("embeddings", data, "the model alone", command, agree, aim=1.1)


def corpus(bench: Bench, pages: int) -> Race:
    data = bench.folder(f"crawl-{pages}", partial(corpus_data.write_crawl, pages))
    groups = json.loads((data / "groups.json").read_text())
    least_of = {id: min(group) for group in groups for id in group}

    def agree(ours: pa.Table, theirs: pa.Table) -> bool:
        """The example keeps each planted group's least ID, and datatrove any one of them."""
        kept = sorted(least_of[id] for id in theirs["id"].to_pylist())
        by_id = {row["id"]: row for row in theirs.to_pylist()}
        alike = all(row == by_id.get(row["id"], row) for row in ours.to_pylist())
        return alike and ours["id"].to_pylist() == kept == sorted(map(min, groups))

    command = [bench.python_with("datatrove"), HERE / "peers" / "datatrove_minhash.py"]
    return Race("corpus", data / "crawl", "datatrove", command, agree, aim=0.5)


def manifest_of(example: str) -> Any:
    return yaml.safe_load((EXAMPLES / example / "job.yaml").read_text())


def one_round(race: Race, bench: Bench) -> tuple[Cost, Cost]:
    with tempfile.TemporaryDirectory(dir=bench.work) as name:
        folder, manifest = Path(name), manifest_of(race.example)
        spec = manifest["spec"]
        spec.pop("requirements", None)  # They are installed here.
        (source,) = spec["inputs"].values()
        source["url"], spec["output"]["url"] = str(race.data), "ours"
        (folder / "job.yaml").write_text(json.dumps(manifest))
        environment = environment_in(folder) | {"PYTHONPATH": str(EXAMPLES / race.example)}
        ours, theirs = (
            measure([*ONLY_LOOPBACK, *map(str, command)], folder, environment)
            for command in (
                [sys.executable, "-m", "podfold", "run", "job.yaml", f"--workers={WORKERS}"],
                [*race.command, race.data, "theirs"],
            )
        )
        if not race.agree(rows_in(folder / "ours"), rows_in(folder / "theirs")):
            sys.exit(f"the {race.example} example and {race.peer} wrote different rows")
    print(race.example, ours, race.peer, theirs, file=sys.stderr)
    return ours, theirs


def rows_in(output: Path) -> pa.Table:
    return pq.read_table(sorted(output.rglob("*part-*.parquet")), partitioning=None).sort_by("id")


def result(race: Race, bench: Bench) -> list[str]:
    rounds = [one_round(race, bench) for _ in range(bench.rounds)]
    ours, theirs = (median(cost.cpu_seconds for cost in each) for each in zip(*rounds, strict=True))
    ratio = f"{ours / theirs:.2f}×{verdict(ours / theirs, race.aim)}"
    return [f"`{race.example}` beside {race.peer}", f"{ours:.1f} s", f"{theirs:.1f} s", ratio]


def main() -> None:
    races = {"embeddings": embeddings, "corpus": corpus}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=races, default=list(races))
    parser.add_argument("--texts", type=int, default=500, help="to embed")
    parser.add_argument("--pages", type=int, default=16_000, help="in the crawl")
    parser.add_argument("--rounds", type=int, default=3, help="of which the median counts")
    parser.add_argument(
        "--work", type=Path, default=Path("out/benchmarks"), help="for the data and the results"
    )
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(args.work.resolve(), 0, args.rounds)
    # An installed package has its bytecode, as the peers do. An editable checkout may not.
    compileall.compile_dir(Path(podfold.__file__).parent, quiet=1)
    sizes = {"embeddings": args.texts, "corpus": args.pages}
    rows = [result(races[name](bench, sizes[name]), bench) for name in args.only]
    report = table(["CPU time", "podfold", "Peer", "Ratio (aim)"], rows)
    (bench.work / "examples.md").write_text(report)
    print(report)


if __name__ == "__main__":
    main()
