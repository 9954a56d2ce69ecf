"""The embeddings example's own function, without podfold: ``model_alone.py MODEL REVISION IN OUT``.

Each of two forked processes reads half of the files, and writes one Parquet file.
"""

import multiprocessing
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
from embed import embed

WORKERS = 2
BATCH_ROWS = 4  # as in the example


def embed_files(model: str, revision: str, files: list[Path], part: Path) -> None:
    texts = pa.concat_tables(map(pyarrow.json.read_json, files)).combine_chunks()
    vectors = [embed(model, revision, batch) for batch in texts.to_batches(BATCH_ROWS)]
    pq.write_table(pa.Table.from_batches(vectors), part)


def main(model: str, revision: str, source: str, out: str) -> None:
    files = sorted(Path(source).iterdir())
    Path(out).mkdir()
    shares = [
        (model, revision, files[n::WORKERS], Path(out, f"part-{n}.parquet")) for n in range(WORKERS)
    ]
    with multiprocessing.get_context("fork").Pool(WORKERS) as pool:
        pool.starmap(embed_files, shares)


if __name__ == "__main__":
    main(*sys.argv[1:])
