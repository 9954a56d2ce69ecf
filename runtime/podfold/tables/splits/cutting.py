"""From files to splits: large files are cut into pieces, and small pieces are packed together.

A piece is a range of bytes, chosen without reading the file. Its reader works out which records
belong to it. Only CSV needs more, because a line break there may lie inside a quoted field:
`csv/survey.py` moves its cuts before the pieces are packed.
"""

from collections.abc import Iterable
from itertools import accumulate, chain, islice

from podfold.errors import JobError
from podfold.formats.registry import FORMATS
from podfold.formats.streams.compression import codec_of
from podfold.formats.streams.content import is_bytewise
from podfold.formats.streams.lines import stored_blocks
from podfold.protocol.pieces import Entry, Piece
from podfold.spec import Input
from podfold.store import Blob

_LAST_PIECE_SLACK = 1.1
_FILE_COST_BYTES = 16 * 1024  # opening a file takes about as long as mapping this much


def cut_files(files: Iterable[Entry], input: Input, split_bytes: int) -> list[Piece]:
    pieces = []
    for file in files:
        start = 0
        if _can_be_cut(file, input):
            while file.size - start > split_bytes * _LAST_PIECE_SLACK:
                pieces.append(Piece(file, start, start + split_bytes))
                start += split_bytes
        pieces.append(Piece(file, start, file.size))
    return pieces


def _can_be_cut(file: Entry, input: Input) -> bool:
    if (unit := FORMATS[input.format].unit) != "line":
        return unit == "block"
    if input.escape_char and not input.quote:  # Then a line's end may be escaped.
        return False
    return is_bytewise(input.encoding) and not codec_of(file.url, input.compression)


def cut_by_lines(blob: Blob, input: Input, lines: int) -> list[Piece]:
    """Pieces of so many lines each. The file is read for that, so it should be a short list."""
    file = blob.entry
    if file.node is not None or codec_of(file.url, input.compression):
        raise JobError(
            f"NLineInputFormat cannot cut {blob.name}; give it a file that is not compressed and "
            "not on a node's disk"
        )
    each_line = chain.from_iterable(block.splitlines(True) for block in stored_blocks(blob))
    ends = islice(accumulate(map(len, each_line)), lines - 1, None, lines)
    # A cut on a line's last byte gives that line to the earlier piece. A cut at byte 0 is left out,
    # because two pieces would then start there, and both would read the first line.
    cuts = [end - 1 for end in ends if 1 < end < file.size]
    ranges = zip([0, *cuts], [*cuts, file.size], strict=True)
    return [Piece(file, start, end) for start, end in ranges if file.size]


def pack_pieces(pieces: Iterable[Piece], split_bytes: int) -> list[list[Piece]]:
    """Group neighbours on the same node into splits of at most `split_bytes`, or of one piece."""
    splits: list[list[Piece]] = []
    room = 0
    for piece in pieces:
        cost = piece.end - piece.start + _FILE_COST_BYTES
        if cost > room or piece.alone or piece.file.node != splits[-1][0].file.node:
            splits.append([])
            room = split_bytes
        splits[-1].append(piece)
        room = 0 if piece.alone else room - cost
    return splits
