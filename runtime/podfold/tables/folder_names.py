"""The names of a partitioned table's folders, such as `day=2026-03-01`, and the values in them.

They are written as Spark and Hive write them. DuckDB and pyarrow escape more characters, in the
same way, so their names are read correctly too. Only a typed value loads Arrow.
"""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from podfold.spec.column_types import parse_type

if TYPE_CHECKING:
    import pyarrow as pa


NULL_MARKER = "__HIVE_DEFAULT_PARTITION__"
# Unless the column holds text, these can only be null. DuckDB up to 1.4 writes the second.
NULL_TEXTS = ("", "NULL")

_UNSAFE = re.compile(
    r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]"""
    r"|^[Nn](?=[Uu][Ll][Ll]\Z)"  # DuckDB reads the bare word as null.
    r"|(?<=\._COPYING)_\Z|(?<=_\$folder)\$\Z"  # Spark and Hadoop skip names that end like this.
    r"|\.\Z"  # Azure drops a dot at the end of a folder's name.
)


def folder_name(column: str, value: str | None) -> str:
    """An empty string is written as null, because Spark cannot read a folder named `column=`."""
    return f"{_escape(column)}={_escape(value) if value else NULL_MARKER}"


@lru_cache(maxsize=4096)
def parse_folder_name(name: str) -> tuple[str, str | None] | None:
    """The column and its value, or None for an ordinary folder.

    A `+` is itself, and so is a `%` that starts no escape. Escapes that are not UTF-8 become lone
    surrogates.
    """
    column, equals, value = name.partition("=")
    if not (column and equals):
        return None
    return _unescape(column), None if value == NULL_MARKER else _unescape(value)


def folder_values(path: str) -> dict[str, str | None]:
    """The text of each `name=value` folder in a path, such as an `Entry.partition`."""
    return dict(filter(None, map(parse_folder_name, path.split("/")[:-1])))


@lru_cache(maxsize=4096)
def typed_value(text: str | None, kind: str, column: str) -> Any:
    """Raises `ValueError` if the text is not of that type."""
    if text is None or parse_type(kind).name == "string":
        return text
    from podfold.formats.arrow.to_python import values_of

    return values_of(typed_array(text, kind, column))[0]


def typed_array(text: str | None, kind: str, column: str) -> "pa.Array":
    from podfold.formats.arrow.column_types import arrow_types
    from podfold.formats.arrow.from_python import to_array

    is_null = text in NULL_TEXTS and parse_type(kind).name != "string"
    return to_array([None if is_null else text], arrow_types({column: kind})[column], column)


def _escape(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", text)


def _unescape(text: str) -> str:
    return unquote(text, errors="surrogateescape")
