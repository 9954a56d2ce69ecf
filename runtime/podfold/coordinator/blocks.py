"""Asking HDFS where an input's blocks lie. Files in any other store have none."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby

from podfold.coordinator.state import RunContext
from podfold.protocol.pieces import Entry, Piece
from podfold.protocol.topology import FileBlock, Topology
from podfold.spec.urls import HDFS, scheme_of
from podfold.store import Blob
from podfold.tables.source import TableSource
from podfold.tables.splits.blocks import fitting_size, placed


class BlockLayout:
    def __init__(self, context: RunContext, files: Sequence[Entry]) -> None:
        self._files = files
        self._topology = Topology(context.run.node_addresses, context.run.racks)
        self._blocks: dict[str, Sequence[FileBlock]] = {}

        def locate(file: Entry) -> None:
            self._blocks[file.url] = Blob(context.store.plain, file, file.url).blocks()

        calls = [partial(locate, file) for file in files if scheme_of(file.url) is HDFS]
        context.store.retry_all(calls, context.shared.check_stop)

    def cut(self, source: TableSource, split_bytes: int) -> list[Piece]:
        sized = groupby(self._files, lambda file: fitting_size(self._of(file), split_bytes))
        return [piece for size, files in sized for piece in source.cut([*files], size)]

    def placed(self, pieces: Iterable[Piece]) -> list[Piece]:
        return [placed(piece, self._of(piece.file), self._topology) for piece in pieces]

    def _of(self, file: Entry) -> Sequence[FileBlock]:
        return self._blocks.get(file.url, ())
