"""From Hadoop's paths to URLs, and from blocks to splits. These need no server."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from podfold.errors import ManifestError
from podfold.protocol.pieces import Entry, Piece
from podfold.protocol.topology import DataNode, FileBlock, Topology
from podfold.spec import Input, JobSpec, Output, Storage
from podfold.spec.hadoop.flags import HadoopFlags, describe
from podfold.spec.locations import with_usable_urls
from podfold.tables.splits.blocks import fitting_size, placed
from podfold.tables.splits.cutting import cut_files, pack_pieces

TOPOLOGY = Topology({"n1": ["10.0.0.1"], "n2": ["two.example"], "n3": []}, {})
ONE, TWO = DataNode("unknown", "10.0.0.1"), DataNode("Two.example", "")
THREE, STRANGER = DataNode("n3.example", ""), DataNode("10.9.9.9", "10.9.9.9")


def test_data_nodes_are_matched_by_address_or_by_name():
    assert [*map(TOPOLOGY.node_of, (ONE, TWO, THREE, STRANGER))] == ["n1", "n2", "n3", None]


@given(st.integers(1, 9), st.integers(200, 9000), st.integers(1, 511))
def test_no_split_crosses_a_block_but_for_a_short_end(sectors, split_bytes, tail):
    length = 512 * sectors
    file = Entry("hdfs://any/a", 3 * length + tail, "")
    holders = [[ONE, TWO], [TWO, STRANGER], [THREE], [THREE]]
    blocks = [FileBlock(n * length, min((n + 1) * length, file.size), holders[n]) for n in range(4)]
    pieces = cut_files([file], Input(file.url), fitting_size(blocks, split_bytes))
    splits = pack_pieces([placed(piece, blocks, TOPOLOGY) for piece in pieces], split_bytes)
    for (piece,) in splits:
        assert piece.start // length == (piece.end - 1) // length or piece.end == file.size
        assert piece.replicas == [("n1", "n2"), ("n2",), ("n3",), ("n3",)][piece.start // length]


def test_a_file_that_cannot_be_cut_prefers_the_nodes_with_most_of_it():
    blocks = [
        FileBlock(0, 10, [ONE, TWO]),
        FileBlock(10, 20, [TWO, THREE]),
        FileBlock(20, 25, [ONE]),
    ]
    assert placed(Piece(Entry("a.gz", 25, ""), 0, 25), blocks, TOPOLOGY).replicas == ("n1", "n2")


def test_small_files_are_still_packed():
    pieces = [Piece(Entry(name, 5, ""), 0, 5) for name in "ab"]
    pieces = [placed(piece, [FileBlock(0, 5, [ONE])], TOPOLOGY) for piece in pieces]
    assert pack_pieces(pieces, 1 << 20) == [pieces]


@pytest.mark.parametrize(
    ("path", "url"),
    [
        ("/logs", "hdfs://nn:9000/logs"),
        ("logs/*", "hdfs://nn:9000/user/ada/logs/*"),
        ("../bob/logs", "hdfs://nn:9000/user/bob/logs"),
        ("hdfs:///logs//a/", "hdfs://nn:9000/logs/a"),
        ("hdfs:/logs", "hdfs://nn:9000/logs"),
        ("hdfs://nn/logs", "hdfs://nn:9000/logs"),
        ("hdfs://other/logs", "hdfs://other/logs"),
        ("file:/logs", "/logs"),
    ],
)
def test_a_path_means_what_it_does_to_hadoop(path, url, monkeypatch):
    monkeypatch.setenv("HADOOP_USER_NAME", "ada")
    flags = HadoopFlags(input=[path], output="/out", definitions={"fs.defaultFS": "hdfs://nn:9000"})
    spec = describe(flags)[1]
    assert spec.inputs["input"].url == url
    assert spec.pod_template["spec"]["containers"][0]["env"][0]["value"] == "ada"


def test_hadoops_own_settings_explain_hdfs_urls_but_leave_plain_paths_local(tmp_path, monkeypatch):
    settings = {
        "fs.defaultFS": "hdfs://lake",
        "dfs.ha.namenodes.lake": "a, b",
        "dfs.namenode.http-address.lake.a": "one:50070",
        "dfs.namenode.http-address.lake.b": "two:50070",
    }
    text = "".join(
        f"<property><name>{n}</name><value>{v}</value></property>" for n, v in settings.items()
    )
    (tmp_path / "hdfs-site.xml").write_text(f"<configuration>{text}</configuration>")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    spec = describe(HadoopFlags(input=["/local", "hdfs://old/in"], output="hdfs:///out"))[1]
    assert (spec.inputs["input-1"].url, spec.output.url) == ("/local", "hdfs://lake/out")
    assert spec.storage.name_nodes == ("http://one:50070", "http://two:50070")
    assert spec.inputs["input-2"].storage.name_nodes == ("http://old:9870",)


@pytest.mark.parametrize(
    ("url", "name_nodes", "message"),
    [
        ("hdfs:///in", (), "names no NameNode"),
        ("hdfs://nn/in", (), "spell them alike"),
        ("hdfs://other/in", ("http://nn:9870",), "both hdfs://nn:8020 and hdfs://other"),
    ],
)
def test_a_url_that_could_lead_to_the_wrong_files_is_refused(url, name_nodes, message):
    storage = Storage(name_nodes=name_nodes)
    spec = JobSpec({"in": Input(url)}, Output("hdfs://nn:8020/out"), code="", storage=storage)
    with pytest.raises(ManifestError, match=message):
        with_usable_urls(spec)
