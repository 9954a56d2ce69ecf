"""Pieces that follow HDFS's blocks, and know the nodes that hold them."""

import bisect
import math
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from podfold.protocol.pieces import Piece
from podfold.protocol.topology import FileBlock, Topology

# Smaller files are packed as on any store: a task for each would cost more than locality saves.
ALONE_BYTES = 8 << 20


def fitting_size(blocks: Sequence[FileBlock], split_bytes: int) -> int:
    """The largest size up to `split_bytes` whose multiples meet the blocks' ends."""
    if len(blocks) < 2:
        return split_bytes
    block_bytes = blocks[0].end
    counts = range(math.ceil(block_bytes / split_bytes), block_bytes + 1)
    return block_bytes // next(count for count in counts if block_bytes % count == 0)


def placed(piece: Piece, blocks: Sequence[FileBlock], topology: Topology) -> Piece:
    """Whether it stands alone does not depend on the nodes, so a laptop makes the same splits."""
    if not blocks:
        return piece
    held: Counter[str] = Counter()
    first = bisect.bisect(blocks, piece.start, key=lambda block: block.end)
    for block in blocks[first : bisect.bisect_left(blocks, piece.end, key=lambda b: b.start)]:
        for node in set(filter(None, map(topology.node_of, block.replicas))):
            held[node] += min(block.end, piece.end) - max(block.start, piece.start)
    size = piece.end - piece.start
    replicas = tuple(sorted(node for node in held if 2 * held[node] > size))
    return replace(piece, replicas=replicas, alone=len(blocks) > 1 or size >= ALONE_BYTES)
