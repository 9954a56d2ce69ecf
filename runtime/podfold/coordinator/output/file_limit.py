"""The limit on a run's partition files, which is enforced before they are written.

Each task has a share of the limit. One that needs more counts its files, but writes none. If the
job's count is within the limit when the stage ends, those tasks run again without a share.
"""

from collections.abc import Iterable, Mapping

from podfold.coordinator.state.errors import Failed
from podfold.protocol.products import Fused, Part, Product
from podfold.scheduler import Accepted
from podfold.spec import Output

# The coordinator holds each one in memory, and publishes it with a request of its own.
MOST_PARTITION_FILES = 100_000


def share_of_files(tables: int, tasks: int) -> int:
    """How many files each of a stage's tasks may write for one table."""
    return MOST_PARTITION_FILES // max(1, tables * tasks)


def withheld(winners: Iterable[Accepted]) -> list[str]:
    """The attempts that needed more than their share."""
    return [work.attempt for work in winners if _is_withheld(work.product)]


def _is_withheld(product: Product) -> bool:
    if isinstance(product, Fused):
        return any(map(_is_withheld, product.products))
    return isinstance(product, Part) and product.withheld


def check_file_count(output: Output, counters: Mapping[str, int]) -> None:
    if counters.get("partitionFiles", 0) > MOST_PARTITION_FILES:
        columns = {n for table in ("", *output.tables) for n in output.of_table(table).partition_by}
        raise Failed(
            "Data",
            f"the output would have more than {MOST_PARTITION_FILES:,} files, since each task "
            f"writes one for each value of {', '.join(map(repr, sorted(columns)))} that it meets; "
            "put fewer or coarser columns in `partitionBy`, or bring each partition's rows to one "
            "task with reduce(..., partition_by=...)",
        )
    if counters.get("furtherFiles", 0) > MOST_PARTITION_FILES:
        raise Failed(
            "Data",
            f"the output would have more than {MOST_PARTITION_FILES:,} files; raise `maxFileSize`",
        )
