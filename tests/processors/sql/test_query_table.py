import pickletools
from contextlib import closing

import apsw
import pytest

from flowkit import Flow, Queue, processor
from flowkit.processors import QueryDatabaseTable
from flowkit.testing import StepFailed, run


def poll(db, after_row, *, seconds=1000, **properties):
    """The ids that come out. When one in `after_row` does, its statement runs."""
    ids = []

    @processor(sink=True)
    def collect(flowfile):
        for record in flowfile.records():
            ids.append(record["id"])
            if statement := after_row.pop(record["id"], None):
                statement() if callable(statement) else db(statement)
        return flowfile

    with Flow("poll") as flow:
        QueryDatabaseTable("t", connection=db.url, max_rows=3, **properties) >> Queue(max_count=1) >> collect()
    assert not run(flow, advance=seconds, connections="real").errors
    return ids


def test_ties_across_pages_and_null_cursors_skip_no_row(db):
    rows = ", ".join(f"({id}, '2024-01-0{1 + id % 2}')" for id in range(10))
    db("CREATE TABLE t (id INT PRIMARY KEY, day DATE)", f"INSERT INTO t VALUES {rows}, (10, NULL)")
    assert poll(db, {}, cursor="day") == [0, 2, 4, 6, 8, 1, 3, 5, 7, 9, 10]


def test_a_late_commit_is_given_once(pg):
    pg("CREATE TABLE t (id SERIAL PRIMARY KEY)")
    with pg.engine.connect() as slow:
        slow.exec_driver_sql("INSERT INTO t DEFAULT VALUES")
        pg("INSERT INTO t SELECT FROM generate_series(1, 7)")
        assert poll(pg, {8: slow.commit}) == [2, 3, 4, 5, 6, 7, 8, 1]


def test_a_changed_row_comes_again_and_the_newest_value_stays_open_past_the_look_back(db):
    db("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1, 1), (5, 2), (6, 2), (7, 2), (8, 2)")
    changes = {8: "INSERT INTO t VALUES (2, 2)", 2: "UPDATE t SET v = 3 WHERE id = 1"}
    assert poll(db, changes, cursor="v", look_back=0, columns=["id"]) == [1, 5, 6, 7, 8, 2, 1]


def test_pages_are_let_go_after_the_look_back(db):
    db("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2), (3), (4), (5)")
    changes = {5: "INSERT INTO t VALUES (6)", 6: "INSERT INTO t VALUES (0), (7)"}
    assert poll(db, changes, look_back=30) == [1, 2, 3, 4, 5, 6, 7]


def test_the_position_survives_a_restart(db, tmp_path):
    db("CREATE TABLE t (id INT PRIMARY KEY)")
    ids = []

    @processor(sink=True)
    def collect(flowfile):
        ids.extend(record["id"] for record in flowfile.records())
        return flowfile

    for id in (2, 3, 1):
        db(f"INSERT INTO t VALUES ({id}), ({-id})")
        with Flow("poll") as flow:
            QueryDatabaseTable("t", where="id > 0", connection=db.url) >> collect()
        flow.run(drain=True)
    assert ids == [2, 3, 1]


def test_a_key_that_need_not_grow_asks_for_a_cursor(db):
    db("CREATE TABLE t (id VARCHAR(9) PRIMARY KEY)")
    with pytest.raises(StepFailed, match="cursor="):
        run(QueryDatabaseTable("t", connection=db.url), connections="real")


@pytest.mark.parametrize("value", [0.1, 0.7])
def test_ties_on_a_four_byte_float_are_given_once_and_in_order(db, value):
    rows = ", ".join(f"({id}, {value})" for id in range(5))
    db("CREATE TABLE t (id INT PRIMARY KEY, v REAL)", f"INSERT INTO t VALUES {rows}, (5, 0.9)")
    assert poll(db, {}, cursor="v", seconds=100) == list(range(6))


@pytest.mark.parametrize("cursor", ["1", "NULL"])
@pytest.mark.parametrize(("key", "fault"), [("3", "Several rows have .*id = 3"), ("NULL", "A row has .*id = NULL")])
def test_a_key_that_does_not_identify_a_row_is_an_error_and_no_silent_skip(db, cursor, key, fault):
    rows = ", ".join(f"({id}, {cursor})" for id in (1, 2, 3, key))
    db("CREATE TABLE t (id INT, v INT)", f"INSERT INTO t VALUES {rows}")
    with pytest.raises(StepFailed, match=fault):
        run(QueryDatabaseTable("t", cursor="v", key="id", max_rows=3, connection=db.url), connections="real")


def test_a_view_is_followed_by_the_key_that_it_is_given(db):
    db("CREATE TABLE s (id INT, v INT)", "CREATE VIEW t AS SELECT * FROM s")
    db("INSERT INTO s VALUES (1, 1), (2, 1), (3, 1), (4, 1), (5, NULL)")
    assert poll(db, {5: "INSERT INTO s VALUES (0, 1)"}, cursor="v", key="id", seconds=100) == [1, 2, 3, 4, 5, 0]


def test_the_position_names_no_class_of_a_library(db):
    db("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1, 1), (2, NULL)")
    with Flow("poll") as flow:
        QueryDatabaseTable("t", cursor="v", connection=db.url)["success"].drop()
    flow.run(drain=True)
    with closing(apsw.Connection(".flowkit/flows/poll/store.db")) as store:
        values = [value for (value,) in store.execute("SELECT value FROM state")]
    assert values
    assert not any("GLOBAL" in operation.name for value in values for operation, _, _ in pickletools.genops(value))
