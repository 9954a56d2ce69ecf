"""From kept trees to the scheduler's records of accepted work, and back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from podfold.coordinator.incremental.catalogue import (
    KeptFile,
    Leaf,
    Shortcut,
    Tree,
    leaves,
    subtrees,
)
from podfold.coordinator.incremental.reuse import place_of
from podfold.protocol.observations import observed_by_all
from podfold.protocol.pieces import Entry, Split
from podfold.protocol.products import Bundle, Stored
from podfold.protocol.run import Run
from podfold.scheduler import Accepted
from podfold.scheduler.results import total

# These say where a map task ran, and a reused one has not run.
_LOCALITY_COUNTERS = ("dataLocalMaps", "rackLocalMaps", "offRackMaps")


def as_accepted(
    stage: str, trees: Iterable[Tree], splits: Sequence[Split], kept_url: str, bad_url: str
) -> Iterator[Accepted]:
    """Each tree as work that wins for the maps in it, with all that those tasks counted."""
    indices = {place_of(split): index for index, split in enumerate(splits)}
    for tree in trees:
        parts, maps = list(subtrees([tree])), list(leaves([tree]))
        counters = total(each.counters.items() for each in parts)
        for name in _LOCALITY_COUNTERS:
            del counters[name]
        counters["reusedMaps"] = len(maps)
        counters["reusedInputBytes"] = sum(leaf.split.size for leaf in maps)
        counters["reusedInputRecords"] = counters["mapInputRecords"]
        counters["reusedOutputRecords"] = counters["mapOutputRecords"]
        counters["reusedOutputBytes"] = counters["mapOutputBytes"]
        stored = maps[0].stored
        yield Accepted(
            stage=stage,
            kind="map" if stored else "bundle",
            indices=sorted(indices[place_of(leaf.split)] for leaf in maps),
            attempt=tree.bundle.name,
            pod="",
            product=stored or Bundle(f"{kept_url}/{tree.bundle.name}", tree.bundle.size),
            counters=dict(counters),
            user_counters=dict(total(each.user_counters.items() for each in parts)),
            observations=observed_by_all([leaf.observations for leaf in maps]),
            bad_records_urls=[
                f"{bad_url}/{leaf.bad_records.name}" for leaf in maps if leaf.bad_records
            ],
        )


def as_trees(
    run: Run,
    fresh: Iterable[Accepted],
    reused: Iterable[Tree],
    splits: Sequence[Split],
    bad_records: Mapping[str, KeptFile],
) -> list[Tree]:
    """A finished stage's map output. `fresh` must list each merge after the bundles it merged."""
    roots = {tree.bundle.name: tree for tree in reused}
    for work in (work for work in fresh if work.kind in ("map", "merge")):
        stored = work.product if isinstance(work.product, Stored) else None
        made = stored.file if stored else work.product
        assert isinstance(made, Bundle | Entry | None)
        name = f"{run.id}.{work.attempt}"
        file = KeptFile(name, made.size if made and made.url == f"{run.kept_url}/{name}" else 0)
        if work.kind == "merge":
            children = [roots.pop(_name(url)) for url in work.merged]
            roots[file.name] = Shortcut(file, children, work.counters, work.user_counters)
        else:
            bad = bad_records[work.attempt] if work.bad_records_urls else None
            split = splits[work.indices[0]]
            roots[file.name] = Leaf(
                file, split, work.counters, work.user_counters, bad, work.observations, stored
            )
    return list(roots.values())


def _name(url: str) -> str:
    return url.rpartition("/")[2]
