"""Which old partitions of a table `ReplacePartitions` replaces. These are pure functions.

Readers give a partition column a type, so `hour=05` and `hour=5` are one partition to them. A
partition goes if the run writes it again or `output.where` names it, and never on a guess.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Self

from podfold.coordinator.state.errors import Failed
from podfold.errors import some_of
from podfold.protocol.pieces import Entry
from podfold.spec import Input, Output
from podfold.tables.folder_names import folder_name, parse_folder_name
from podfold.tables.layout import Partition, folder_of, join
from podfold.tables.where import Where

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ].+)?")

Value = Decimal | datetime | str | None


@dataclass(frozen=True)
class Coverage:
    """The partitions that a run has looked at, which may have other columns than its table's."""

    folders: frozenset[Partition] = frozenset()  # of the input's files, and of other tables
    windows: tuple[Where, ...] = ()  # of the inputs

    @classmethod
    def of_inputs(cls, inputs: Mapping[str, Input], files: Mapping[str, Sequence[Entry]]) -> Self:
        read = [file for each in files.values() for file in each]
        # A table with a log need not name its folders after its partitions.
        paths = {file.partition if file.columns else folder_of(file.url) for file in read}
        folders = (tuple(filter(None, map(parse_folder_name, path.split("/")))) for path in paths)
        windows = (Where(inputs[n].where, inputs[n].types, f"inputs.{n}.where") for n in files)
        return cls(frozenset(folders), tuple(windows))

    def and_also(self, folders: Iterable[Partition]) -> Self:
        return replace(self, folders=self.folders.union(folders))

    def test(self, columns: Collection[str]) -> Callable[[Partition], bool]:
        """Whether a partition with these columns agrees with a covered one on all they share."""
        seen: dict[tuple[str, ...], set[tuple[Value, ...]]] = {}
        for texts in map(dict, self.folders):
            if shared := tuple(column for column in columns if column in texts):
                seen.setdefault(shared, set()).add(_values(texts, shared))
        windows = [each for each in self.windows if each.columns and each.columns <= {*columns}]

        def covers(partition: Partition) -> bool:
            texts = dict(partition)
            in_a_window = any(window.contains(texts) for window in windows)
            return in_a_window or any(_values(texts, shared) in seen[shared] for shared in seen)

        return covers


def where_of(output: Output, table: str) -> Where | None:
    settings = output.of_table(table)
    if not settings.where:
        return None
    return Where(settings.where, settings.columns, f"{output.setting_of(table)}.where")


def replaced_partitions(
    old: Collection[Partition],
    written: Collection[Partition],
    output: Output,
    table: str,
    covered: Coverage,
) -> list[Partition]:
    settings, setting = output.of_table(table), output.setting_of(table)
    identity = _identity([*old, *written], settings.columns)
    new: dict[object, Partition] = {}
    for partition in sorted(written, key=_path):
        if (twin := new.setdefault(identity(partition), partition)) != partition:
            raise _one_or_two(twin, partition, setting)
    where, covers = where_of(output, table), covered.test(settings.partition_by)
    replaced, emptied = [], []
    for partition in old:
        if successor := new.get(identity(partition)):
            if _may_be_versions(partition, successor, settings.columns):
                raise _one_or_two(partition, successor, setting)
            replaced.append(partition)
        elif where and where.contains(dict(partition)):
            replaced.append(partition)
        elif not where and covers(partition):
            emptied.append(join(table, _path(partition)))
    if emptied:
        raise Failed(
            "OutputExists",
            f"this run covers {some_of(emptied)} and has no rows to put there, but an earlier run "
            f"left some; name the partitions that the run owns in `{setting}.where`, so that those "
            "without rows are removed and all others stay",
        )
    return replaced


def _identity(
    partitions: Collection[Partition], types: Mapping[str, str]
) -> Callable[[Partition], object]:
    """A column is text if it is declared so, or if any of its values is no number or time."""
    pairs = {pair for partition in partitions for pair in partition}
    of_text = {column for column, text in pairs if isinstance(_value(text), str)}
    of_text |= {column for column, kind in types.items() if kind == "string"}
    return lambda partition: tuple(
        text if column in of_text else _value(text) for column, text in partition
    )


def _may_be_versions(one: Partition, other: Partition, types: Mapping[str, str]) -> bool:
    """Spark takes 1.1 and 1.10 for one number, and DuckDB for two texts."""
    return any(
        isinstance(number := _value(text), Decimal) and number != number.to_integral_value()
        for (column, text), (_, other_text) in zip(one, other, strict=True)
        if text != other_text and column not in types
    )


def _one_or_two(one: Partition, other: Partition, setting: str) -> Failed:
    return Failed(
        "Data",
        f"{_path(one)!r} and {_path(other)!r} are one partition if their values are numbers or "
        f"times, and two if they are text; declare the column's type in `{setting}.schema`",
    )


def _value(text: str | None) -> Value:
    if text and _NUMBER.fullmatch(text):
        return Decimal(text)
    if text and _TIME.fullmatch(text):
        with suppress(ValueError, OverflowError):
            time = datetime.fromisoformat(text)
            return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    return text


def _values(texts: Mapping[str, str | None], columns: Iterable[str]) -> tuple[Value, ...]:
    return tuple(_value(texts[column]) for column in columns)


def _path(partition: Partition) -> str:
    return "/".join(folder_name(column, text) for column, text in partition)
