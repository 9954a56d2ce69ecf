"""One attempt's notes on types: what it was told, and what it has found. Arrow is loaded late."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from podfold.protocol.pieces import Entry
from podfold.protocol.types import FoundTypes, KeyNumber, KnownTypes, Seen, Site
from podfold.spec import Input

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass
class TaskTypes:
    known: KnownTypes = field(default_factory=KnownTypes)
    inputs: Iterable[Input] = ()
    may_run_again: bool = False  # Otherwise each function gets its batches, whatever their types.
    # By site and, where batches keep their own columns, by those.
    seen: dict[tuple[Site, bytes], Seen] = field(default_factory=dict)
    returned: dict[int, "pa.Schema"] = field(default_factory=dict)  # last, by call of map_batches
    last_file: tuple[Entry, Mapping[str, "pa.DataType"]] | None = None  # with its own columns
    _read: "pa.Schema | None" = None  # the columns of all files so far
    _hints: "pa.Schema | None" = None

    def agreed(self, site: Site) -> bytes | None:
        return dict(self.known.agreed).get(site)

    def note_file(self, file: Entry, columns: Mapping[str, "pa.DataType"]) -> None:
        import pyarrow as pa

        from podfold.formats.arrow.column_types import merged

        if self.last_file is None or columns != self.last_file[1]:
            schemas = [self._read or pa.schema([]), pa.schema(columns)]
            self._read, self._hints = merged(schemas, strict=False), None
        self.last_file = file, columns

    def of_inputs(self) -> "pa.Schema":
        """The types of the inputs' columns, which a column of the same name keeps if it can.

        Strings are left out, since a mapper may well have parsed them.
        """
        import pyarrow as pa

        from podfold.formats.arrow.column_types import arrow_types, load_schema, merged, types_of
        from podfold.formats.arrow.to_text import is_text

        if self._hints is None:
            read = [self._read or pa.schema([]), *map(load_schema, sorted(self.known.read))]
            declared = [pa.schema(arrow_types(each.types)) for each in self.inputs]
            types = types_of(merged(read, strict=False))
            types |= types_of(merged([pa.schema([]), *declared], strict=False))
            self._hints = pa.schema(
                (name, kind)
                for name, kind in types.items()
                if not (is_text(kind) or pa.types.is_dictionary(kind))
            )
        return self._hints

    def found(self, keys: Iterable[KeyNumber]) -> FoundTypes:
        return FoundTypes(frozenset(self.seen.values()), self._lost_in_python(), frozenset(keys))

    def _lost_in_python(self) -> frozenset[bytes]:
        if self._read is None:
            return frozenset()
        import pyarrow as pa

        from podfold.formats.arrow.column_types import dump_schema
        from podfold.formats.arrow.fitting import is_lost_in_python

        fields = [each for each in self._read if is_lost_in_python(each.type)]
        return frozenset([dump_schema(pa.schema(fields))] if fields else [])
