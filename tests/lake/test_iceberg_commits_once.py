"""Whichever write a fault strikes, a run's rows are in the table once, or it has failed."""

import inspect
import itertools
import json
from importlib.metadata import version
from unittest import mock

import pytest
from pyiceberg.catalog import Catalog as Client
from pyiceberg.catalog.rest import RestCatalog

from iceberg_tables import STORAGE, catalog_in, create, iceberg, rows_of
from in_process import Killed, coordinate, new_run
from podfold.coordinator.state import lease
from podfold.errors import StoreUnavailable
from podfold.tables.iceberg.catalog import Catalog
from write_faults import frozen, killed, unanswered

pytestmark = pytest.mark.slow


def job(folder, n, mode="Append"):
    (folder / f"{n}.jsonl").write_text(json.dumps({"n": n, "p": "a"}))
    return new_run(
        folder,
        code="def job(rows):\n    return rows",
        inputs={"rows": {"url": f"{n}.jsonl", "format": "jsonl"}},
        output=iceberg("t", ifExists=mode, partitionBy=["p"]),
        storage=STORAGE,
    )


def prepared(folder, exists):
    folder.mkdir(exist_ok=True)
    with catalog_in(folder) as catalog:
        if exists:
            create(catalog, "t", {"n": [0], "p": ["a"]}, ("p", "identity"))
    return folder


def state(folder):
    """The table's numbers, and how many data files podfold has left."""
    with catalog_in(folder) as catalog:
        numbers = [row["n"] for row in rows_of(catalog, "t")]
    return numbers, len(list(folder.rglob("part-*-run-*")))


def at_the_catalog(fault):
    """`fault` gets the first commit as a function, as with the store's writes."""
    commit, faults = Catalog.commit, [fault]

    def faulty(*args):
        return faults.pop()(lambda: commit(*args)) if faults else commit(*args)

    return mock.patch.object(Catalog, "commit", faulty)


@pytest.mark.soak
@pytest.mark.parametrize("fault", [killed, unanswered, frozen])
@pytest.mark.parametrize(
    ("mode", "expected"), [("Append", [0, 1]), ("Replace", [1]), ("Fail", [1])]
)
def test_a_run_commits_once(tmp_path, fault, mode, expected):
    for number in itertools.count():
        folder = prepared(tmp_path / str(number), exists := mode != "Fail")
        if (outcomes := fault(job(folder, 1, mode), number)) is None:
            break
        assert all(outcome.succeeded for outcome in outcomes), (number, outcomes)
        assert state(folder) == (expected, 1), number
        with catalog_in(folder) as catalog:
            assert len(catalog.load_table("db.t").snapshots()) == 1 + exists, number
    assert number > 10


@pytest.mark.soak
@pytest.mark.parametrize("exists", [True, False])
def test_a_run_that_has_lost_its_lease_commits_nothing_more(tmp_path, exists):
    ends = set()
    for number in itertools.count():
        folder = prepared(tmp_path / str(number), exists)
        if (outcomes := frozen(job(folder, 1), number, job(folder, 2))) is None:
            break
        later, earlier = outcomes
        assert later.succeeded, (number, later)
        expected = [0] * exists + [1] * earlier.succeeded + [2]
        numbers, files = state(folder)
        assert numbers == expected, number
        # A new table's file may stay, since that table might have been made and then renamed.
        assert files in ({1 + earlier.succeeded} if exists else {1 + earlier.succeeded, 2}), number
        ends.add(earlier.succeeded)
    assert ends == {True, False}


@pytest.mark.parametrize("exists", [True, False])
def test_a_commit_whose_answer_is_lost_is_not_repeated(tmp_path, exists):
    def lose(commit):
        commit()
        raise StoreUnavailable("the answer was lost")

    with at_the_catalog(lose):
        assert coordinate(job(prepared(tmp_path, exists), 1)).succeeded
    assert state(tmp_path) == ([0] * exists + [1], 1)
    assert len(list(tmp_path.rglob("snap-*"))) == exists + 1


def test_a_commit_is_remembered_after_its_snapshot_has_expired(tmp_path):
    def die(commit):
        commit()
        raise Killed

    run = job(prepared(tmp_path, exists=False), 1)
    with at_the_catalog(die), pytest.raises(Killed):
        coordinate(run)
    with catalog_in(tmp_path) as catalog:
        ours = (table := catalog.load_table("db.t")).current_snapshot()
        table.append(table.scan().to_arrow().slice(0, 0))
        table.maintenance.expire_snapshots().by_id(ours.snapshot_id).commit()
    assert coordinate(run).succeeded
    assert state(tmp_path) == ([1], 1)


@pytest.mark.parametrize("exists", [True, False])
def test_a_commit_that_is_on_its_way_is_fenced(tmp_path, exists):
    def overtake(commit):
        with mock.patch.object(lease, "LEASE_SECONDS", -1):
            # It fails after its fence, so nothing else can have stopped the earlier run.
            (tmp_path / "2.jsonl").write_text("{")
            assert not coordinate(later).succeeded
        commit()

    later = job(prepared(tmp_path, exists), 2)
    with at_the_catalog(overtake):
        assert not coordinate(job(tmp_path, 1)).succeeded
    # A new table's file stays, since that table might have been made and then renamed.
    assert len(list(tmp_path.rglob("part-*-run-*"))) == (0 if exists else 1)
    assert coordinate(job(tmp_path, 3)).succeeded
    assert state(tmp_path) == ([0] * exists + [3], 1 if exists else 2)


def test_the_private_names_of_pyiceberg_are_as_we_use_them(tmp_path):
    assert version("pyiceberg") == "0.12.0", "read tables/iceberg/catalog.py against the new source"
    assert list(inspect.signature(Client._load_file_io).parameters)[1:] == [
        "properties",
        "location",
    ]
    assert "self._create_session()" in inspect.getsource(RestCatalog.__init__)
    with catalog_in(tmp_path) as catalog:
        schema = create(catalog, "t", {"n": [1]}).schema()
        staged = catalog.create_table_transaction("db.u", schema)
    assert staged._table.metadata.schema() == schema
    assert {"assign-uuid", "add-schema", "set-location"} <= {u.action for u in staged._updates}
