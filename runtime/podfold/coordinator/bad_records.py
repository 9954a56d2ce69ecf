"""Skipped records and damaged files: their limits, and the file that lists them."""

from collections.abc import Collection, Iterable, Iterator

import msgspec

from podfold.attempt import skipping
from podfold.attempt.skipping import SkipTally
from podfold.coordinator.state import RunContext
from podfold.coordinator.state.errors import Failed
from podfold.coordinator.state.retrying_store import RetryingStore
from podfold.errors import plural, some_of
from podfold.formats import BadRecord
from podfold.privacy import PrivateText, packed
from podfold.protocol.products import Upload
from podfold.scheduler import AcceptedWork
from podfold.sealing import Seal


def check_limit(context: RunContext) -> None:
    """Fail the run if it has met too many of either."""
    accepted, allowed = context.shared.scheduler.accepted, context.run.spec.max_bad_files
    if accepted.counters["badFiles"] > allowed and len(files := accepted.damaged_files()) > allowed:
        raise Failed(
            "Data",
            PrivateText(f" One problem: {next(iter(files.values()))}").after(
                f"the input has at least {plural(len(files), 'damaged file')}, and `maxBadFiles` "
                f"allows {allowed:,}; replace {some_of(files, 5)}, or raise the limit."
            ),
        )
    count = accepted.counters["badRecords"]
    if count > (limit := skipping.count_limit(context.run.spec.max_bad_records)):
        raise Failed("Data", skipping.too_many(count, limit, tallies(context)))


def tallies(context: RunContext) -> Iterator[SkipTally]:
    """Of all the work that is accepted."""
    with context.shared.lock:
        urls = _scratch_urls(context.shared.scheduler.accepted)
    return _tallies(context.store, urls)


def upload(context: RunContext) -> tuple[Upload | None, str]:
    """The skipped records as one unpublished file, and what the run's message says of them.

    Fails the run if they are more than the share that `maxBadRecords` allows.
    """
    run, store, accepted = context.run, context.store, context.shared.scheduler.accepted
    count, damaged = accepted.counters["badRecords"], accepted.damaged_files()
    if not (count or damaged):
        return None, ""
    url, urls = context.layout.bad_records_url, _scratch_urls(accepted)

    # Only now is the share known: the bad records might all have come first.
    total, allowed = accepted.counters["readRecords"], run.spec.max_bad_records
    if message := skipping.too_large_a_share(count, total, allowed, _tallies(store, urls)):
        raise Failed("Data", message)

    def join() -> tuple[Upload, str]:
        with store.plain.create(url, "commit") as writer:

            def copied() -> Iterator[SkipTally]:
                for each in urls:
                    with store.plain.open(each) as file:
                        blocks = Seal(each).open_stream(file)
                        yield _take_tally(blocks)
                        writer.writelines(blocks)

            commonest = packed(skipping.commonest_problem(copied())) if count else ""
            for file, problem in damaged.items():
                writer.write(skipping.saved_line(BadRecord(file, "file", "", problem)))
            return writer.finish(), commonest

    upload, commonest = store.retry(join)
    lines = [f"{about_damage(damaged)}; see {url}"] if damaged else []
    if count:
        lines.append(f"skipped {skipping.records(count)}, saved in {url}. {commonest}")
    return upload, "\n".join(lines)


def about_damage(files: Collection[str]) -> str:
    return f"read only the sound part of {plural(len(files), 'damaged file')}: {some_of(files, 3)}"


def _tallies(store: RetryingStore, urls: Iterable[str]) -> Iterator[SkipTally]:
    def read(url: str) -> SkipTally:
        with store.plain.open(url) as file:
            return _take_tally(Seal(url).open_stream(file))

    return (store.retry(read, url) for url in urls)


def _take_tally(blocks: Iterator[bytes]) -> SkipTally:
    """Its line ends where a block does."""
    line = next(blocks)
    while not line.endswith(b"\n"):
        line += next(blocks)
    return msgspec.json.decode(line, type=SkipTally)


def _scratch_urls(accepted: AcceptedWork) -> list[str]:
    winners = (work for stage in accepted.by_stage.values() for work in stage.values())
    return [url for work in winners for url in work.bad_records_urls]
