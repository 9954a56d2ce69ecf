"""Which partitions a `where` selects, from the text of their columns.

A column with a declared type is compared as that type. In any other, digits are compared as
numbers. That is right only between texts of one shape, so `03.03.2026` cannot bound `2026-03-01`.
"""

import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from podfold.errors import JobError, ManifestError, excerpt
from podfold.spec.bounds import Bounds, columns_of, parts_of
from podfold.tables.folder_names import NULL_TEXTS, typed_value

Texts = Mapping[str, str | None]  # by column, unescaped; None is null

_YEAR = r"(?<![0-9])[0-9]{4}(?![0-9])"
_NUMBER = re.compile(r"-?[0-9]+(?:\.([0-9]+))?")
_COMPACT_DATE = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])([0-3][0-9]([0-9]{2}){0,3})?")
_SEPARATED_DATE = re.compile(rf"(?=.*{_YEAR})[0-9]+([-./_ T:]W?[0-9]+)+Z?")


class Where:
    """`setting` is its place in the manifest, such as `inputs.logs.where`."""

    def __init__(self, where: Mapping[str, Bounds], types: Mapping[str, str], setting: str) -> None:
        self.columns = {column for key in where for column in columns_of(key)}
        self._conditions = [
            _Condition(key, bounds, types, f"{setting}.{key}") for key, bounds in where.items()
        ]

    def contains(self, texts: Texts) -> bool:
        """Whether a partition is inside. A column that it lacks is null, which is in no range."""
        return self.columns <= texts.keys() and self.may_contain(texts)

    def may_contain(self, texts: Texts) -> bool:
        """Whether anything below a folder can be inside, given the columns of its path."""
        return all(condition.may_hold(texts) for condition in self._conditions)


class _Condition:
    """The bounds on one column, or on several that are compared in order, as words are."""

    def __init__(self, key: str, bounds: Bounds, types: Mapping[str, str], setting: str) -> None:
        self._columns, self._types, self._setting = columns_of(key), types, setting
        self._ends = [parts_of(key, end) for end in (bounds.from_, bounds.to) if end is not None]
        listed = [parts_of(key, each) for each in bounds.in_ or ()]
        self._listed_dates = {
            (index, _shape(part)): part
            for parts in listed
            for index, part in enumerate(parts)
            if _is_date(part)
        }
        self._least = [] if bounds.from_ is None else self._read(self._ends[0])
        self._greatest = [] if bounds.to is None else self._read(self._ends[-1])
        if len(self._ends) == 2 and self._is_reversed():
            raise ManifestError(
                f"{setting} selects nothing, because `from` {excerpt(bounds.from_)} comes after "
                f"`to` {excerpt(bounds.to)}; swap them, or list the values with `in`"
            )
        only = [self._read(parts) for parts in listed]
        starts = {tuple(each[:n]) for each in only for n in range(len(each) + 1)}
        self._starts = None if bounds.in_ is None else starts
        self._value = lru_cache(maxsize=4096)(self._read_value)  # Many files share each text.

    def may_hold(self, texts: Texts) -> bool:
        known: list[Any] = []
        for index, column in enumerate(self._columns):
            if column not in texts:
                break
            known.append(self._value(index, texts[column]))
            if known[-1] is None:
                return False
        return (
            self._least[: len(known)] <= known
            and (not self._greatest or known <= self._greatest[: len(known)])
            and (self._starts is None or tuple(known) in self._starts)
        )

    def _is_reversed(self) -> bool:
        try:
            return self._least > self._greatest
        except TypeError:  # One is a number and one is not, which `_check_shape` refuses.
            return False

    def _read(self, parts: list[str]) -> list[Any]:
        bound = excerpt("/".join(parts))
        if any("$(time" in part for part in parts):
            raise ManifestError(
                f"`{self._setting}` has $(time…), which only a CronMapReduceJob fills in; write "
                "the value itself, or use $(params.NAME)"
            )
        if len(parts) != len(self._columns):
            raise ManifestError(
                f"{self._setting} has {bound}; give a value for each of its {len(self._columns)} "
                "columns, with / between them"
            )
        try:
            values = list(map(self._comparable, self._columns, parts))
            if None in values:
                raise ValueError("a bound cannot be null")
        except ValueError as error:
            raise ManifestError(
                f"{self._setting} has {bound}: {error}; correct it, or change the column's type"
            ) from None
        return values

    def _read_value(self, index: int, text: str | None) -> Any:
        column = self._columns[index]
        if text is None:
            return None
        if column not in self._types:
            if text in NULL_TEXTS and any(_shape(end[index]) != "word" for end in self._ends):
                return None
            self._check_shape(index, text)
        try:
            return self._comparable(column, text)
        except ValueError as error:
            raise JobError(
                f"{self._setting} cannot be compared with the partition {column}={excerpt(text)}: "
                f"{error}; rename its folder, or change the column's type"
            ) from None

    def _comparable(self, column: str, text: str) -> Any:
        kind = self._types.get(column)
        return typed_value(text, kind, column) if kind else _untyped(text)

    def _check_shape(self, index: int, text: str) -> None:
        """A list may name any value, but a date in another form would quietly match nothing."""
        column, bounds = self._columns[index], [end[index] for end in self._ends]
        if bounds and _SEPARATED_DATE.fullmatch(text) and not re.match(_YEAR, text):
            raise JobError(
                f"{self._setting} has a range, but dates such as {excerpt(text)} have no certain "
                "order, since they do not start with the year; list the values with `in`"
            )
        if _is_date(text):
            bounds += [date for (at, _), date in self._listed_dates.items() if at == index]
        for bound in bounds:
            if _shape(bound) != _shape(text):
                raise JobError(
                    f"{self._setting} has {excerpt(bound)}, which is not shaped like the value "
                    f"{excerpt(text)} of the column {column}; write it as the folders do, or "
                    "declare the column's type, such as int64, date or string"
                )


def _is_date(text: str) -> bool:
    return bool(_SEPARATED_DATE.fullmatch(text) or _COMPACT_DATE.fullmatch(text))


def _shape(text: str) -> str:
    if _COMPACT_DATE.fullmatch(text):
        return f"date of {len(text)} digits"
    if number := _NUMBER.fullmatch(text):  # 1.10 is below 1.9 as a number, and above as a version.
        return f"number with {len(number[1] or '')} decimals"
    if not re.match("[0-9]", text):
        return "word"
    return re.sub("[0-9]+", "0", re.sub(_YEAR, "Y", text) if _is_date(text) else text)


def _untyped(text: str) -> tuple[Any, ...]:
    """Texts of one shape are in order by this. In a word, `v01` is another value than `v1`."""
    if number := _NUMBER.fullmatch(text):
        return Decimal(text), len(number[1] or "")
    runs = re.split("([0-9]+)", text)
    order = tuple(Decimal(run) if index % 2 else run for index, run in enumerate(runs))
    return order, "" if _is_date(text) else text
