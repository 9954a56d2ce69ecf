"""The corpus example in datatrove's four MinHash stages: ``datatrove_minhash.py CRAWL OUT``.

It has the example's reader, filter, shingles of 5 words, and 14 bands of 8 hashes of 32 bits.
Words are lower-cased and split at white space, as there. Its defaults would cost it far more:
spaCy's tokenizer, four more normalizations, and workers that are not forked.

What differs is not a setting. It hashes each shingle's text and permutes modulo a prime, where the
example combines its words' hashes and permutes modulo 2**32. It finds the groups in one process's
memory, and keeps any one page of each. It writes plain Parquet, and not a Delta table.
"""

import gzip
import sys
from collections.abc import Iterator

from datatrove.data import Document
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers.base import BaseDiskReader
from datatrove.pipeline.writers import ParquetWriter
from datatrove.utils.hashing import HashConfig
from datatrove.utils.text import TextNormConfig
from datatrove.utils.word_tokenizers import WordTokenizer

WORKERS = 2
BUFFERED_LINES = 1000
CONFIG = minhash.MinhashConfig(
    n_grams=5,
    num_buckets=14,
    hashes_per_bucket=8,
    hash_config=HashConfig(precision=32),
    norm_config=TextNormConfig(
        norm_whitespace=False,
        remove_punctuation=False,
        norm_unicode_diacritics=False,
        norm_numbers=False,
    ),
)


class WetReader(BaseDiskReader):
    def read_file(self, filepath: str) -> Iterator[Document]:
        with gzip.open(self.data_folder.resolve_paths(filepath)) as file:
            while file.readline():
                lines = iter(file.readline, b"\r\n")
                head = dict(line.decode()[:-2].split(": ", 1) for line in lines)
                text = file.read(int(head["Content-Length"]) + 4)[:-4].decode()
                if head["WARC-Type"] == "conversion" and len(text.split(maxsplit=50)) > 50:
                    url = head["WARC-Target-URI"]
                    yield Document(text, head["WARC-Record-ID"], metadata={"url": url})


class AtWhiteSpace(WordTokenizer):
    def word_tokenize(self, text: str) -> list[str]:
        return text.split()

    sent_tokenize = span_tokenize = None  # MinHash needs neither.


def row_of(writer: ParquetWriter, document: Document) -> dict[str, str]:
    return {"id": document.id, "url": document.metadata["url"], "text": document.text}


def main(crawl: str, out: str) -> None:
    sign = minhash.MinhashDedupSignature("signatures", CONFIG, language=AtWhiteSpace())
    pair = minhash.MinhashDedupBuckets(
        "signatures", "pairs", config=CONFIG, lines_to_buffer=BUFFERED_LINES
    )
    group = minhash.MinhashDedupCluster("pairs", "removed", CONFIG, lines_to_buffer=BUFFERED_LINES)
    keep = minhash.MinhashDedupFilter("removed", lines_to_buffer=BUFFERED_LINES)
    write = ParquetWriter(
        out, "part-${rank}.parquet", adapter=row_of, use_content_defined_chunking=False
    )
    for steps, tasks in (
        ([WetReader(crawl), sign], WORKERS),
        ([pair], CONFIG.num_buckets),
        ([group], 1),
        ([WetReader(crawl), keep, write], WORKERS),
    ):
        LocalPipelineExecutor(steps, tasks, min(tasks, WORKERS), start_method="fork").run()


if __name__ == "__main__":
    main(*sys.argv[1:])
