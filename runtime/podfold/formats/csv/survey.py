"""Moving the cuts in a large CSV file so that none falls inside a record.

A quoted field may hold line breaks, and whether a piece starts inside quotes depends on every byte
before it. So tasks survey all the pieces in parallel, each under both assumptions. Then the
coordinator calls `align_pieces`. It knows that a file starts outside quotes, so the first piece's
survey tells it how the second starts, and so on. It moves each cut that is inside quotes to the end
of that record.
"""

from collections.abc import Sequence

import msgspec

from podfold.formats.streams.lines import BLOCK_BYTES, line_blocks, line_range, stream
from podfold.protocol.pieces import Piece
from podfold.spec import Input
from podfold.store import Blob


class _Survey(msgspec.Struct, array_like=True):
    ends_quoted: tuple[bool, bool]  # if the piece starts outside quotes, and if inside
    first_record: int | None  # the offset of the first record's end, if it starts inside


def needs_survey(piece: Piece, input: Input) -> bool:
    has_quotes = input.format == "csv" and input.quote != ""
    return has_quotes and piece.end - piece.start < piece.file.size


def survey(blob: Blob, piece: Piece, input: Input) -> bytes:
    """Follow the quotes through a piece's lines, from both states that it might start in."""
    from podfold.formats.csv.dialect import CsvDialect  # Not at the top: these load numpy.
    from podfold.formats.csv.quoting import Quoting

    dialect = CsvDialect.of(input)
    offset, end = line_range(blob, piece)
    outside, inside, first_record = False, True, None
    stored = stream(blob, offset, end, BLOCK_BYTES)
    for block in line_blocks(stored, blob, offset, skip=input.skip_rows):
        from_inside = Quoting(block, dialect, starts_quoted=inside)
        if first_record is None and len(ends := from_inside.record_ends()):
            first_record = offset + int(ends[0])
        if outside == inside:  # the usual case after the first closing quote
            outside = from_inside.ends_quoted
        else:
            outside = Quoting(block, dialect, starts_quoted=outside).ends_quoted
        inside = from_inside.ends_quoted
        offset += len(block)
    return msgspec.msgpack.encode(_Survey((outside, inside), first_record))


def align_pieces(
    pieces: Sequence[Piece], findings: Sequence[bytes | None], input: Input
) -> list[Piece]:
    """The pieces again, with every cut between two records. Some may have been joined."""
    aligned: list[Piece] = []
    quoted = False
    for piece, finding in zip(pieces, findings, strict=True):
        if finding is None or not needs_survey(piece, input):
            aligned.append(piece)
            continue
        found = msgspec.msgpack.decode(finding, type=_Survey)
        quoted = quoted and piece.start > 0
        if quoted:
            # A cut on a line's last byte gives that line to the earlier piece.
            cut = piece.end if found.first_record is None else found.first_record - 1
            cut = min(cut, piece.end)
            aligned[-1] = Piece(piece.file, aligned[-1].start, cut)
            if cut < piece.end:
                aligned.append(Piece(piece.file, cut, piece.end))
        else:
            aligned.append(piece)
        quoted = found.ends_quoted[quoted]
    return aligned
