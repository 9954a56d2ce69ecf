"""podfold beside Hadoop, PySpark and DuckDB, on two cores. Writes tables and a chart."""

from collections.abc import Mapping
from pathlib import Path

from bench import Bench, run_parts, table, verdict
from contenders import Contender, Trial, duckdb, floor, hadoop, podfold, spark

# What each row is called, its job, the name of podfold's version, and how many times Hadoop's
# speed that should have.
PLAIN = (
    ("Word count, Python combiner", "wordcount", "wordcount", 4),
    ("Word count, `agg.sum()`", "wordcount", "wordcount-sum", 6),
    ("Total sort", "sort", "sort", 3),
    ("Mean by URL", "mean", "mean", 3),
    ("Visits, secondary sort", "sessions", "sessions", 2),
)
# What each is called, and the most wall time that it should take, as a multiple of DuckDB's.
BATCHES = {
    "wordcount": ("Word count", 1.4),
    "mean": ("Mean by URL", 1.5),
    "sort": ("Total sort", 1.5),
}
SPARK_TARGET = 4
PEERS = {"Hadoop": hadoop, "PySpark": spark, "DuckDB": duckdb}

Results = Mapping[str, Mapping[str, Trial]]  # by job, and then by contender


def peers(bench: Bench) -> str:
    results = {}
    for job in dict.fromkeys(job for _, job, _, _ in PLAIN):
        field: dict[str, Contender] = {
            which: podfold("plain", which) for _, each, which, _ in PLAIN if each == job
        }
        field |= {"floor": floor, "Hadoop": hadoop, "PySpark": spark}
        results[job] = bench.race(job, bench.data(job), field)
    _chart(results, bench.megabytes, bench.work / "speed.svg")
    return _plain_table(results)


def batches(bench: Bench) -> str:
    """It needs neither Hadoop nor Spark."""
    rows = []
    for job, (label, aim) in BATCHES.items():
        trials = bench.race(job, bench.data(job), {"podfold": podfold("batches"), "DuckDB": duckdb})
        ours, theirs = trials["podfold"].seconds, trials["DuckDB"].seconds
        ratio = f"{ours / theirs:.2f}×{verdict(ours / theirs, aim)}"
        rows.append([label, f"{ours:.2f} s", f"{theirs:.2f} s", ratio])
    return table(["`.map_batches`", "podfold", "DuckDB", "Of DuckDB's time (aim)"], rows)


def start_up(bench: Bench) -> str:
    line = bench.folder("line", lambda folder: (folder / "line.txt").write_text("one line\n"))
    trials = bench.race("wordcount", line, {"podfold": podfold("plain")} | PEERS)
    return table(
        ["", *trials], [["One-line job", *(f"{t.seconds:.2f} s" for t in trials.values())]]
    )


def _plain_table(results: Results) -> str:
    rows = []
    for label, job, which, target in PLAIN:
        ours, *others = (results[job][n].seconds for n in (which, "floor", "Hadoop", "PySpark"))
        ratios = (
            f"{others[1] / ours:.1f}× ({target})",
            f"{others[2] / ours:.1f}× ({SPARK_TARGET})",
        )
        rows.append([label, *(f"{seconds:.1f} s" for seconds in (ours, *others)), *ratios])
    header = ["podfold", "Floor", "Hadoop", "PySpark", "Over Hadoop (aim)", "Over PySpark (aim)"]
    return table(["Plain Python", *header], rows)


def _chart(results: Results, megabytes: int, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.6), layout="constrained")
    axes = figure.subplots()
    colours = {"podfold": "#1769aa", "floor": "#a9cbe8", "Hadoop": "#e0a030", "PySpark": "#8d8d8d"}
    for place, (name, colour) in enumerate(colours.items()):
        seconds = [
            results[job][which if name == "podfold" else name].seconds for _, job, which, _ in PLAIN
        ]
        rows = [row + (place - 1.5) / 5 for row in range(len(PLAIN))]
        label = "the mapper alone" if name == "floor" else name
        bars = axes.barh(rows, seconds, 0.19, color=colour, label=label)
        axes.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
    axes.set_yticks(range(len(PLAIN)), [label.replace("`", "") for label, *_ in PLAIN])
    axes.invert_yaxis()
    axes.set_xlabel(f"seconds for {megabytes} MiB on two cores; Hadoop and PySpark in local mode")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(colours), frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    run_parts(__doc__, start_up, peers, batches)
