"""The bytes that the commands get, and that the part files hold."""

import collections
import gzip
import random
import zlib

import pytest

pytestmark = pytest.mark.slow

LIB = "org.apache.hadoop.mapred.lib."
DOTTED = "-D", "stream.map.output.field.separator=.", "-D", "stream.num.map.output.key.fields=2"
CAT = "-mapper", "cat", "-reducer", "cat"
SUM = """awk -F'\t' '{ n[$1] += $2 } END { for (k in n) print k "\\t" n[k] }'"""


def content(job):
    return [(job.output / name).read_bytes() for name in job.success["files"]]


@pytest.mark.parametrize(
    ("printed", "flags", "written"),
    [
        (b"b\nc\td\te\n\na", (), b"\t\na\t\nb\t\nc\td\te\n"),
        (b"\xef\xbb\xbfa\tb\r\nc\r\xff\x00\n", (), b"a\tb\nc\t\n\xff\x00\t\n"),
        (b"a.b.c\nb.c\n", DOTTED, b"a.b\tc\nb.c\t\n"),
        (b"b\tx\na\n", ("-io", "keyonlytext"), b"a\nb\tx\n"),
        (b"a\tb\n", ("-D", "mapred.textoutputformat.separator=,"), b"a,b\n"),
        (b"b\na\n", ("-numReduceTasks", "0"), b"b\t\na\t\n"),
    ],
)
def test_lines_are_cut_and_joined_as_in_hadoop(stream, printed, flags, written):
    assert content(stream(printed, *flags, *CAT)) == [written]


def test_without_commands_lines_are_only_sorted(stream):
    assert content(stream("b\t1\na\n")) == [b"a\t\nb\t1\n"]


def test_a_map_only_job_has_a_part_for_each_file_and_never_combines(stream):
    files = {"a": "z\t1\nz\t1\n", "b": "", "c.gz": gzip.compress(b"y\t2\n")}
    job = stream(files, "-mapper", "cat", "-combiner", "false", "-reducer", "NONE")
    assert content(job) == [b"z\t1\nz\t1\n", b"", b"y\t2\n"]


def test_a_secondary_sort_by_key_fields(stream):
    job = stream(
        "11.12.1.2\n11.14.2.3\n11.11.4.1\n11.12.10.1\n11.14.9.2\n",
        *("-D", "stream.map.output.field.separator=.", "-D", "stream.num.map.output.key.fields=4"),
        *("-D", "map.output.key.field.separator=.", "-D", "num.key.fields.for.partition=2"),
        *("-D", f"mapred.output.key.comparator.class={LIB}KeyFieldBasedComparator"),
        *("-D", "mapred.text.key.comparator.options=-k2,2 -k3,3nr", "-numReduceTasks", "3"),
        *("-partitioner", f"{LIB}KeyFieldBasedPartitioner", "-combiner", "cat", *CAT),
    )
    assert content(job) == [
        b"11.12.10.1\t\n11.12.1.2\t\n",
        b"",
        b"11.11.4.1\t\n11.14.9.2\t\n11.14.2.3\t\n",
    ]


def test_a_reducer_without_input_writes_nothing_and_lazy_output_leaves_its_part_out(stream):
    flags = "-mapper", "cat", "-reducer", "wc -l", "-numReduceTasks", "3"
    assert content(stream("a\n", *flags)) == [b"", b"", b"1\t\n"]
    assert stream("a\n", *flags, "-lazyOutput").success["files"] == ["part-00002"]


@pytest.mark.parametrize(
    ("codec", "name", "expand"),
    [
        ("DefaultCodec", "part-00000.deflate", zlib.decompress),
        ("GzipCodec", "part-00000.gz", gzip.decompress),
    ],
)
def test_output_is_compressed(stream, codec, name, expand):
    codec = f"mapred.output.compression.codec=org.apache.hadoop.io.compress.{codec}"
    job = stream("a\tb\n", "-D", "mapred.output.compress=true", "-D", codec, *CAT)
    assert expand((job.output / name).read_bytes()) == b"a\tb\n"


def test_key_value_input_is_given_with_a_tab(stream):
    flags = "-inputformat", "org.apache.hadoop.mapred.KeyValueTextInputFormat", "-mapper", "cat"
    job = stream("a,b,c\nd\n", "-D", "key.value.separator.in.input.line=,", *flags)
    assert content(job) == [b"a\tb,c\nd\t\n"]


def test_n_line_input_gives_each_mapper_so_many_lines_with_their_offsets(stream):
    flags = "-inputformat", f"{LIB}NLineInputFormat", "-mapper", "cat", "-reducer", "NONE"
    job = stream("a\r\nbb\nc\n", "-D", "mapred.line.input.format.linespermap=2", *flags)
    assert content(job) == [b"0\ta\n3\tbb\n", b"6\tc\n"]


def test_aggregate_has_all_of_hadoops_functions(stream):
    values = {
        "LongValueSum:a:b": [2, 3],
        "LongValueMax:max": [-2, 10, 9],
        "longvaluemin:min": [-2, 10],
        "DoubleValueSum:double": [1e7, 0.5],
        "StringValueMax:last": ["x", "y"],
        "StringValueMin:first": ["x", "y"],
        "UniqValueCount:unique": ["x", "x", "y"],
        "ValueHistogram:h": ["x", "x", "y"],
    }
    text = "".join(f"{key}\t{value}\n" for key, each in values.items() for value in each)
    job = stream(text, "-mapper", "cat", "-reducer", "Aggregate")
    assert job.lines == [
        *("double\t1.00000005E7", "max\t10", "a:b\t5", "last\ty", "first\tx", "unique\t2"),
        *("h\t2\t1\t2\t2\t1.5\t0.5", "min\t-2"),
    ]
    assert job.counters["combineOutputRecords"] == 10
    assert "FUNCTION:id" in stream("Nothing:a\t1\n", "-reducer", "aggregate").error


def test_a_combiner_that_prints_in_any_order_runs_at_every_point(stream):
    words = [f"w{int(random.Random(n).paretovariate(0.4))}" for n in range(400_000)]
    text = "".join(f"{word}\t1\n" for word in words)
    flags = "-mapper", "cat", "-combiner", SUM, "-reducer", SUM, "-numReduceTasks", "2"
    job = stream({"a": text, "b": text}, "-D", "io.sort.mb=1", "-D", "io.sort.factor=2", *flags)
    assert sorted(job.lines) == sorted(
        f"{w}\t{2 * n}" for w, n in collections.Counter(words).items()
    )
    for point in ("spill", "merge", "node"):
        assert job.counters[f"{point}CombineInputRecords"] > 0
    assert job.counters["mapInputRecords"] == 800_000
    assert job.counters["reduceInputGroups"] == len(set(words))


def test_a_combiners_output_keeps_the_mappers_key_fields(stream):
    flags = "-D", "stream.num.map.output.key.fields=2", "-combiner", "cat", "-mapper", "cat"
    job = stream("a\tz\t1\na\tb\t2\n", *flags)
    assert job.lines == ["a\tb\t2", "a\tz\t1"]
    assert job.counters["reduceInputGroups"] == 2


def test_a_combiner_that_changes_its_key_fails_the_job(stream):
    error = stream("a\t1\n", "-mapper", "cat", "-combiner", "tr a b").error
    assert "the combiner `tr a b` printed 'b\\t1'" in error
