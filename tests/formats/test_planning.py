import pytest

from podfold.protocol.pieces import Entry, Piece
from podfold.spec import Input, Output
from podfold.store.files import FileStore
from podfold.tables.source import list_input
from podfold.tables.splits.cutting import cut_files, pack_pieces
from podfold.tables.splits.listing import covers

MIB = 1 << 20
FILES = ["a.txt", "b.csv", "é f%20.txt", "sub/c.txt", "sub/deep/d.txt", "old [1]/e.txt"]
HIDDEN = ["_SUCCESS", ".a.txt", "_podfold/x.txt", "sub/.git/y.txt"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", FILES),
        ("a.txt", ["a.txt"]),
        ("sub", ["sub/c.txt", "sub/deep/d.txt"]),
        ("su", []),
        ("*.txt", ["a.txt", "é f%20.txt"]),
        ("[ab].???", ["a.txt", "b.csv"]),
        ("s*", ["sub/c.txt", "sub/deep/d.txt"]),
        ("sub/**/*.txt", ["sub/c.txt", "sub/deep/d.txt"]),
        ("*/*.txt", ["sub/c.txt", "old [1]/e.txt"]),
        ("old [1]", ["old [1]/e.txt"]),
        ("old [1]/*.txt", ["old [1]/e.txt"]),
        ("_podfold/", ["_podfold/x.txt"]),
        ("none/*", []),
        ("{sub/deep,old*}/*", ["sub/deep/d.txt", "old [1]/e.txt"]),
        ("{a.txt,sub/{c.*,deep/d.txt},sub/c.txt}", ["a.txt", "sub/c.txt", "sub/deep/d.txt"]),
    ],
)
def test_a_url_names_a_file_a_folder_or_a_glob(tmp_path, pattern, expected):
    for name in FILES + HIDDEN:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = [file.url for file in list_input(FileStore(), Input(f"{tmp_path}/{pattern}"), "in")]
    assert found == sorted(f"{tmp_path}/{name}" for name in expected)


def test_folder_markers_are_not_input(folder_url, store):
    root = folder_url.rstrip("/")
    for name in ["sub/é a.txt", "sub_$folder$", "sub/_SUCCESS"]:
        store.put(f"{root}/{name}", b"")
    for url in (root, f"{root}/sub", f"{root}/**/*.txt"):
        assert [file.url for file in list_input(store, Input(url), "in")] == [f"{root}/sub/é a.txt"]


@pytest.mark.parametrize(
    ("input_url", "output_url", "overlap"),
    [
        ("s3://b/in/", "s3://b/in", True),
        ("s3://b/in", "s3://b/in/out/", True),
        ("s3://b/out/part-00000", "s3://b/out", True),
        ("s3://b/*/x.txt", "s3://b/out", True),
        ("s3://b/in/**/*.txt", "s3://b/in/a/b", True),
        ("s3://b/{in/a,out/b}", "s3://b/out", True),
        ("s3://b/in", "s3://b/input", False),
        ("s3://b/in/*.txt", "s3://b/in/out", False),
        ("s3://b/in", "s3://b/in/_out", False),
        ("/b/in", "s3://b/in", False),
    ],
)
def test_an_output_overlaps_an_input_that_could_read_it(input_url, output_url, overlap):
    assert covers(input_url, output_url) is overlap


@pytest.mark.parametrize(
    ("name", "size", "settings", "ends"),
    [
        ("a", 211, {}, [100, 200, 211]),
        ("a", 210, {}, [100, 210]),
        ("a", 0, {}, [0]),
        ("a.GZ", 300, {}, [300]),
        ("a", 300, {"encoding": "utf-16"}, [300]),
        ("a", 200, {"encoding": "latin-1"}, [100, 200]),
        ("a.parquet.gz", 200, {"format": "parquet"}, [100, 200]),
    ],
)
def test_files_are_cut_where_they_can_be(name, size, settings, ends):
    pieces = cut_files([Entry(name, size, "")], Input("x", **settings), 100)
    assert [piece.end for piece in pieces] == ends


def test_tiny_files_share_a_few_splits_in_order():
    pieces = [Piece(Entry(str(n), 100, ""), 0, 100) for n in range(5000)]
    splits = pack_pieces(pieces, 32 * MIB)
    assert len(splits) == 3
    assert [piece for split in splits for piece in split] == pieces


def test_a_split_lies_on_one_node():
    pieces = [Piece(Entry("f", 1, "", node), 0, 1) for node in "aab"]
    assert pack_pieces(pieces, MIB) == [pieces[:2], pieces[2:]]


@pytest.mark.parametrize(
    ("section", "settings", "message"),
    [
        (Input, {"delimiter": ";"}, "set `format` to csv"),
        (Input, {"format": "csv", "delimiter": '"'}, "no quote"),
        (Input, {"format": "csv", "types": {"a": "list<int64>"}}, "types.a: a CSV field"),
        (Input, {"format": "jsonl", "types": {"a": "integer"}}, "not a column type"),
        (Input, {"format": "parquet", "columns": []}, "at least one"),
        (Output, {"compression": "snappy"}, "cannot be written with snappy"),
        (Output, {"format": "parquet", "compression": "bzip2"}, "cannot be written with bzip2"),
        (Output, {"schema": {"a": "int64"}}, "text has no `schema`"),
        (Output, {"format": "csv", "schema": {"a": "map<string>"}}, "schema.a"),
    ],
)
def test_settings_that_cannot_apply_are_refused(section, settings, message):
    with pytest.raises(ValueError, match=message):
        section("x", **settings)
