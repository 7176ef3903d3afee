from pathlib import Path

import pytest

from flowkit import Connection
from flowkit.connections.sql import BadData, DatabaseDown, StatementError, engine_for, probe, transaction
from flowkit.connections.sql_statements import Statement
from tests.servers import free_port


def test_a_database_that_is_down_is_named_without_its_password():
    with pytest.raises(DatabaseDown, match=r"Cannot connect to postgresql://127\.0\.0\.1") as caught:
        probe(Connection(uri=f"postgres://ann:tr0ub4dor@127.0.0.1:{free_port()}/shop"))
    assert "tr0ub4dor" not in str(caught.value)


def test_sqlite_needs_no_set_up_and_takes_airflows_form():
    connection = Connection(conn_type="sqlite", host="new/folder/a.db")
    engine = engine_for(connection)
    engine.connect().close()
    engine.dispose()
    probe(connection)
    assert Path("new/folder/a.db").exists()


@pytest.mark.parametrize(("sql", "kind"), [("INSERT INTO t VALUES (NULL)", BadData), ("SELEC 1", StatementError)])
def test_an_error_says_whose_fault_it_is_and_undoes_even_ddl(database_url, sql, kind):
    engine = engine_for(Connection(uri=database_url))
    for _ in range(1 if engine.name == "mysql" else 2):  # MySQL commits DDL by itself.
        with pytest.raises(kind, match=r"(?i)null|syntax"), transaction(engine) as database:
            database.exec_driver_sql("CREATE TABLE t (a INT NOT NULL)")
            database.exec_driver_sql(sql)
    engine.dispose()


def test_a_lock_timeout_means_waiting(postgresql):
    engine = engine_for(Connection(uri=postgresql.new_database()))
    with transaction(engine) as holder:
        holder.exec_driver_sql("SELECT pg_advisory_xact_lock(1)")
        with pytest.raises(DatabaseDown, match="lock timeout"), transaction(engine) as waiter:
            waiter.exec_driver_sql("SET LOCAL lock_timeout = 1; SELECT pg_advisory_xact_lock(1)")
    engine.dispose()


def test_only_a_colon_in_the_code_starts_a_parameter():
    assert Statement("SELECT :a::date, ' :b', $$ :c $$, x::int /* :d */, :e -- :f").names == ["a", "e"]


def test_a_probe_creates_no_sqlite_file(tmp_path):
    with pytest.raises(DatabaseDown, match="there is no file"):
        probe(Connection(uri=f"sqlite:///{tmp_path}/misspelt/a.db"))
    assert not (tmp_path / "misspelt").exists()


def test_a_sqlite_commit_is_synced_to_its_end():
    engine = engine_for(Connection(uri="sqlite:///a.db"))
    with transaction(engine) as database:
        assert database.exec_driver_sql("PRAGMA synchronous").scalar() == 3, "EXTRA also syncs the journal's removal"
    engine.dispose()


@pytest.mark.parametrize(
    ("url", "fix"),
    [
        ("sqlite:///C#/a.db", "%23"),
        ("sqlite:///a.db#", "%23"),
        ("postgres://db/shop#2", "%23"),
        ("sqlite:///why?/a.db", "%3F"),
        ("sqlite:///100%added.db", "%25"),
    ],
)
def test_a_url_that_would_open_another_database_is_refused_with_the_fix(url, fix):
    with pytest.raises(ValueError, match=fix):
        Connection(uri=url)


@pytest.mark.parametrize(
    ("url", "file"),
    [("sqlite:///C%23/why%3F%25.db", "C#/why?%.db"), ("sqlite://Shop.db", "Shop.db"), ("sqlite:///a.db?x=1", "a.db")],
)
def test_a_sqlite_url_opens_the_file_that_it_names(url, file):
    engine = engine_for(Connection(uri=url))
    engine.connect().close()
    engine.dispose()
    assert Path(file) in list(Path().rglob("*.db"))
