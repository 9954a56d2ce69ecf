"""Seeded documents of made-up words, whose frequencies are Zipf and lengths log-normal."""

import gzip
import json
from collections.abc import Iterator
from itertools import accumulate, count, islice
from pathlib import Path
from random import Random

FILES = 8
SYLLABLES = [first + second for first in "bcdfghlmnprstvwT" for second in "aeiouy"]
VOCABULARY = 50_000
FEWEST_WORDS = 51  # The corpus example drops shorter pages.
COPIES = {0: 80, 1: 12, 2: 5, 5: 2.5, 25: 0.5}  # of a page, and how often in a hundred
# One changed word then leaves a similarity of 0.95, which 14 bands of 8 miss once in 4 million.
FEWEST_WORDS_TO_COPY = 200


class Author:
    def __init__(self) -> None:
        self.random = Random(1)
        sizes = (len(str(rank)) for rank in range(VOCABULARY))  # Common words are short.
        self._words = ["".join(self.random.choices(SYLLABLES, k=size)) for size in sizes]
        self._weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))

    def words(self, number: int) -> list[str]:
        return self.random.choices(self._words, cum_weights=self._weights, k=number)

    def text(self, median_words: int) -> list[str]:
        return self.words(1 + int(median_words * self.random.lognormvariate(0, 0.9)))


def write_texts(number: int, folder: Path) -> None:
    """JSON Lines of passages to embed."""
    author = Author()
    lines = [json.dumps({"id": n, "text": " ".join(author.text(20))}) + "\n" for n in range(number)]
    for file in range(FILES):
        (folder / f"{file:05d}.jsonl").write_text("".join(lines[file::FILES]))


def write_crawl(number: int, folder: Path) -> None:
    """WET files in crawl/, and in groups.json the IDs of each group of near-duplicates."""
    author = Author()
    files: list[list[bytes]] = [[] for _ in range(FILES)]
    groups: dict[int, list[str]] = {}
    for group, words in islice(_pages(author), number):
        id, text = f"<urn:page:{author.random.getrandbits(128):032x}>", " ".join(words)
        head = f"WARC-Type: conversion\r\nWARC-Target-URI: https://example.com/{group}\r\n"
        head += f"WARC-Record-ID: {id}\r\nContent-Length: {len(text)}\r\n"
        record = f"WARC/1.0\r\n{head}\r\n{text}\r\n\r\n".encode()
        author.random.choice(files).append(gzip.compress(record, 6, mtime=0))
        if len(words) >= FEWEST_WORDS:
            groups.setdefault(group, []).append(id)
    (folder / "crawl").mkdir()
    for file, records in enumerate(files):
        (folder / "crawl" / f"{file:05d}.warc.wet.gz").write_bytes(b"".join(records))
    (folder / "groups.json").write_text(json.dumps(list(groups.values())))


def _pages(author: Author) -> Iterator[tuple[int, list[str]]]:
    """Each with its group's number. A copy differs from the one before it in a word."""
    for group in count():
        yield group, (words := author.text(400))
        (copies,) = author.random.choices(list(COPIES), list(COPIES.values()))
        for _ in range(copies if len(words) >= FEWEST_WORDS_TO_COPY else 0):
            at = author.random.randrange(len(words))
            yield group, (words := words[:at] + author.words(1) + words[at + 1 :])
