"""What holds for ORC, Avro and SequenceFiles alike."""

import io
import json
import random
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.orc
import pytest

from in_process import run_in_process
from podfold.errors import DamagedFile, JobError
from podfold.protocol.pieces import Entry, Piece
from podfold.spec import Input
from podfold.tables.source import source_of

FILES = Path(__file__).parent / "hadoop"
ROWS = [{"id": n, "name": "é" * n} for n in range(12)]


def avro(rows, **options):
    kinds = {int: "long", str: "string"}
    fields = [{"name": name, "type": kinds[type(value)]} for name, value in rows[0].items()]
    schema, sink = {"type": "record", "name": "Row", "fields": fields}, io.BytesIO()
    fastavro.writer(sink, schema, rows, sync_interval=40, sync_marker=bytes(range(16)), **options)
    return sink.getvalue()


def orc(rows, **options):
    sink = io.BytesIO()
    pyarrow.orc.write_table(
        pa.Table.from_pylist(rows), sink, stripe_size=1, batch_size=4, **options
    )
    return sink.getvalue()


TABLES = {"avro": avro, "orc": orc}
SAMPLES = {
    "avro": lambda: avro(ROWS),
    "avro deflate": lambda: avro(ROWS, codec="deflate"),
    "orc": lambda: orc(ROWS),
    "orc zlib": lambda: orc(ROWS, compression="zlib"),
    **{
        f"sequencefile {name}": (FILES / f"{name}.seq").read_bytes
        for name in ("plain", "record-default", "block-gzip", "block-snappy")
    },
}


@pytest.fixture
def pieces(read):
    """The records of each piece of a file that is cut at these bytes, and what was damaged."""

    def pieces(data, sample, cuts=()):
        (path := read.folder / "data").write_bytes(data)
        file, damage = Entry(str(path), len(data), ""), []
        source = source_of(Input(str(path), sample.split()[0]), "in")
        found = []
        for piece in map(Piece, [file] * (len(cuts) + 1), [0, *cuts], [*cuts, len(data)]):
            chunks = source.read(
                [(read.blob(piece), piece)],
                batches=False,
                on_bad=lambda bad: damage.append(bad.message),
                on_damage=lambda name, problem: damage.append(problem),
            )
            found.append([record for chunk in chunks for record in chunk.records])
        return found, set(damage)

    return pieces


@pytest.mark.slow
@pytest.mark.parametrize("sample", ["avro", "orc", *list(SAMPLES)[4:7]])
def test_every_cut_gives_each_record_once(pieces, sample):
    data = SAMPLES[sample]()
    ((whole,), _), shares = pieces(data, sample), set()
    assert len(whole) == 12
    for cut in range(1, len(data)):
        (first, second), damage = pieces(data, sample, [cut])
        assert (first + second, damage) == (whole, set())
        shares.add(len(first))
    assert len(shares) >= 3
    each_byte, _ = pieces(data, sample, range(1, len(data)))
    assert [record for piece in each_byte for record in piece] == whole


@pytest.mark.slow
@pytest.mark.parametrize("sample", SAMPLES)
def test_a_file_that_is_cut_short_gives_only_its_own_records(pieces, sample):
    data, unnoticed = SAMPLES[sample](), set()
    (whole,), _ = pieces(data, sample)
    for size in range(4, len(data), 3):
        (records,), damage = pieces(data[:size], sample)
        assert records == whole[: len(records)]
        assert all("data is damaged or cut short in " in problem for problem in damage)
        unnoticed |= set() if damage else {size}
    assert len(unnoticed) <= (0 if "orc" in sample else 12)  # These end just after a record.


@pytest.mark.slow
@pytest.mark.parametrize("sample", SAMPLES)
def test_a_changed_byte_gives_the_same_result_however_the_file_is_cut(pieces, sample):
    data, chance, noticed = SAMPLES[sample](), random.Random(1), 0
    for _ in range(100):
        wrong = bytearray(data)
        wrong[chance.randrange(len(data))] ^= chance.choice([1, 0x40, 0x80, 0xFF])
        try:
            (whole,), damage = pieces(wrong, sample)
        except JobError:  # The header now names something that podfold refuses.
            continue
        (first, second), _ = pieces(wrong, sample, [chance.randrange(1, len(data))])
        assert first + second == whole
        noticed += bool(damage)
    assert noticed > 15


@pytest.mark.parametrize("sample", ["avro", "sequencefile plain", "sequencefile block-gzip"])
def test_damage_costs_only_the_records_between_two_markers(read, pieces, sample):
    data = SAMPLES[sample]()
    (whole,), _ = pieces(data, sample)
    marker = data[-16:] if sample == "avro" else data[data.rindex(b"\xff" * 4) :][:20]
    parts = data.split(marker)
    start = len(marker.join(parts[:-2])) + len(marker)
    wrong = marker.join([*parts[:-2], parts[-2][1:], parts[-1]])
    (records,), (problem,) = pieces(wrong, sample)
    assert f"in the records at byte {start:,} " in problem
    assert records[:4] == whole[:4]
    assert len(records) < len(whole)
    assert sample == "avro" or records[-2:] == whole[-2:]
    with pytest.raises(DamagedFile):
        read(wrong, format=sample.split()[0])


@pytest.mark.parametrize("batches", [False, True])
@pytest.mark.parametrize("format", TABLES)
def test_files_may_differ_in_their_columns_and_lie_in_partitions(read, tmp_path, format, batches):
    for day, row in enumerate([{"id": 1}, {"name": "b", "id": "2"}]):
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}" / "000000_0").write_bytes(TABLES[format]([row]))

    def rows(**settings):
        chunks = read.chunks(str(tmp_path), format=format, batches=batches, **settings)
        return [r for c in chunks for r in (c.records.to_pylist() if batches else c.records)]

    assert rows() == [{"id": 1, "day": "0"}, {"name": "b", "id": "2", "day": "1"}]
    settings = {"columns": ["day", "id", "name"], "types": {"id": "int8", "day": "int8"}}
    with pytest.raises(JobError, match="has no column 'name'"):
        rows(**settings)
    assert [list(row.items()) for row in rows(**settings, allow_missing_columns=True)] == [
        [("day", 0), ("id", 1), ("name", None)],
        [("day", 1), ("id", 2), ("name", "b")],
    ]


@pytest.mark.parametrize("batches", [False, True])
@pytest.mark.parametrize("format", TABLES)
def test_a_value_that_does_not_fit_its_declared_type_is_a_bad_record(read, format, batches):
    data, bad = TABLES[format]([{"n": text} for text in "1x3"]), []
    rows = read(data, format=format, types={"n": "int"}, batches=batches, on_bad=bad.append)
    assert rows == [{"n": 1}, {"n": 3}]
    assert [(each.place[-2:], each.text) for each in bad] == [(" 2", "{'n': 'x'}")]


@pytest.mark.slow
def test_a_job_joins_all_three_and_skips_a_damaged_file(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "good").write_bytes(avro(ROWS))
    (tmp_path / "a" / "cut").write_bytes(avro(ROWS)[:30])
    (tmp_path / "o").write_bytes(orc(ROWS))
    code = """
import pyarrow as pa
from podfold import agg

def job(a, o, s):
    rows = a.map(lambda row: [(row["id"], len(row["name"]))])
    batches = o.map_batches(lambda batch: pa.table({"key": batch["id"], "value": batch["id"]}))
    return rows.union(batches).aggregate(agg.sum()).join(s)
"""
    inputs = {
        "a": {"url": "a", "format": "avro", "splitSize": "100"},
        "o": {"url": "o", "format": "orc", "splitSize": "100"},
        "s": {"url": str(FILES / "block-lz4.seq"), "format": "sequencefile", "splitSize": "100"},
    }
    output = {"url": "out", "format": "jsonl"}
    run_in_process(tmp_path, inputs=inputs, output=output, code=code, maxBadFiles=1)
    lines = b"".join(part.read_bytes() for part in (tmp_path / "out").glob("part-*")).splitlines()
    joined = {row["key"]: row["value"] for row in map(json.loads, lines)}
    assert joined == {n: [2 * n, "é" * (70 if n == 7 else n)] for n in range(12)}
