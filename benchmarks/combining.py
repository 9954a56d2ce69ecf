"""What the combiner buys on a word count: the figures of docs/combiners.md."""

from pathlib import Path

from bench import Bench, run_parts, table
from contenders import podfold, trial


def one_split(bench: Bench) -> str:
    def join(folder: Path) -> None:
        paths = sorted(bench.data("wordcount", 128).iterdir())
        (folder / "text.txt").write_bytes(b"".join(path.read_bytes() for path in paths))

    contender = podfold("plain", split_size="128Mi", shuffle={"sortBuffer": "96Mi"})
    counters = trial(
        contender, "wordcount", bench.folder("text-128-joined", join), bench.work
    ).counters
    stages = {
        "Out of the mapper": "mapOutputRecords",
        f"After {counters['spills']} spills": "spillCombineOutputRecords",
        "After their merge": "mergeCombineOutputRecords",
    }
    return table(
        ["", "Records"], [[label, f"{counters[name]:,}"] for label, name in stages.items()]
    )


def settings(bench: Bench) -> str:
    cases: dict[str, tuple[dict[str, object], str]] = {
        "No combining, no compression": ({"mode": "Never"}, "none"),
        "No combining, lz4": ({"mode": "Never"}, "lz4"),
        "In each map task, no compression": ({"perNode": False}, "none"),
        "In each map task, lz4": ({"perNode": False}, "lz4"),
        "Per node too, no compression": ({}, "none"),
        "Per node too, lz4 (the default)": ({}, "lz4"),
        "Per node too, zstd": ({}, "zstd"),
    }
    split_size = f"{bench.megabytes * 64}Ki"  # a sixteenth
    field = {
        name: podfold("plain", None, split_size, combine=combine, shuffle={"compression": codec})
        for name, (combine, codec) in cases.items()
    }
    rows = [
        [name, f"{each.counters['reduceShuffleBytes'] / 1e6:.1f} MB", f"{each.seconds:.1f} s"]
        for name, each in bench.race("wordcount", bench.data("wordcount"), field).items()
    ]
    return table(["", "Shuffled", "Time"], rows)


if __name__ == "__main__":
    run_parts(__doc__, one_split, settings)
