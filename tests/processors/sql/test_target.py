import pytest

from flowkit.connections.sql import BadData, transaction
from flowkit.processors.sql.target import Target


def apply(db, mode, *records, key=()):
    """Why each bad record is bad, by its index."""
    with transaction(db.engine) as database:
        target = Target(database, "t", mode=mode, key=key, ignore_extra=False)
        rows, faults = target.rows(records, {})
        return faults | dict(target.sift(rows))


def test_an_update_changes_the_given_columns_and_a_missing_row_is_bad(db):
    db("CREATE TABLE t (id INT PRIMARY KEY, a TEXT, b TEXT)", "INSERT INTO t VALUES (1, 'x', 'x'), (2, 'x', 'x')")
    records = [{"id": 1, "a": "y"}, {"id": 3, "a": "y"}, {"id": 2, "a": "x"}, {"id": 2}, {"id": 4}, {"a": "z"}]
    assert apply(db, "update", *records) == {
        1: "No row has id = 3.",
        4: "No row has id = 4.",
        5: "It has no value for the key 'id'.",
    }
    assert db("SELECT * FROM t ORDER BY id") == [(1, "y", "x"), (2, "x", "x")]


def test_a_key_that_matches_two_rows_hides_no_missing_one(db):
    db("CREATE TABLE t (id INT, a TEXT)", "INSERT INTO t VALUES (1, 'x'), (1, 'x')")
    with pytest.raises(BadData, match="id = 2"), transaction(db.engine) as database:
        target = Target(database, "t", mode="update", key=["ID"], ignore_extra=False)
        assert target.key == ["id"]
        target.write(target.rows([{"id": 1, "a": "y"}, {"id": 2, "a": "y"}], {})[0])


def test_a_delete_reads_only_the_key_and_passes_over_a_missing_row(db):
    db("CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 1), (2, 2)")
    assert list(apply(db, "delete", {"id": 1, "n": "one", "other": 1}, {"id": 3}, {"n": 2})) == [2]
    assert db("SELECT id FROM t") == [(2,)]
