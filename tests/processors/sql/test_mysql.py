import json
import sys
from datetime import UTC, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest
import trustme

from flowkit import Connection, FlowFile
from flowkit.connections.sql import BadData, DatabaseDown, StatementError, engine_for, transaction, url_of
from flowkit.dags import MySqlHook
from flowkit.processors import ExecuteSQL, LookupRecord, PutDatabaseRecord, PutSQL, QueryDatabaseTable
from flowkit.processors.sql import LookupTable
from flowkit.testing import run

CIPHER = "SHOW SESSION STATUS LIKE 'Ssl_cipher'"


def load(db, *records, **properties):
    """The reasons why any were not loaded."""
    flowfile = FlowFile("\n".join(map(json.dumps, records)), {"filename": "a.jsonl"})
    out = run(PutDatabaseRecord("t", connection=db.url, **properties), [flowfile], connections="real")
    if properties.get("bad_rows"):
        return [record["reason"] for each in out["failure"] for record in each.records()]
    return [each.attributes["error.message"] for each in out["failure"]]


def test_an_upsert_goes_by_its_key_and_by_no_other_unique_index(my):
    my(
        "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, sku VARCHAR(9) UNIQUE, mail VARCHAR(9) UNIQUE, n INT)",
        "INSERT INTO t VALUES (1, 'a', 'a@x', 1), (2, NULL, 'b@x', 2)",
    )
    records = [
        {"sku": sku, "mail": mail, "n": 9} for sku, mail in [("b", "a@x"), ("b", "b@x"), ("a", "a@x"), ("c", "")]
    ]
    clash = "A row with another key has the same value in a unique column."
    assert load(my, *records, mode="upsert", key="sku", bad_rows="reject") == [clash, clash]
    assert my("SELECT sku, mail, n FROM t ORDER BY id") == [("a", "a@x", 9), (None, "b@x", 2), ("c", "", 9)]
    assert "no unique index" in load(my, {"n": 1}, mode="upsert", key="n")[0]


def test_an_upsert_takes_names_with_a_percent_sign(my):
    assert not load(my, {"id": 1, "5%": 1}, {"id": 1, "5%": 2}, mode="upsert", key="id", create_table=True)
    assert my("SELECT * FROM t") == [(1, 2)]


def test_a_table_without_transactions_is_refused(my):
    my("CREATE TABLE t (id INT) ENGINE=MyISAM")
    assert "ENGINE=InnoDB" in load(my, {"id": 1})[0]
    assert my("SELECT * FROM t") == []


def test_a_new_table_holds_its_values_and_tells_its_keys_apart(my):
    values = {"ok": True, "at": "2024-01-01T12:00:00.987654+02:00", "long": "😀" * 70_000, "big": 10**40}
    keys = ["a", "A", "á", "a ", "x" * 300]
    assert not load(my, *[{"k": k, "j": "j", **values} for k in keys], mode="upsert", key=["k", "j"], create_table=True)
    assert sorted(my("SELECT k FROM t")) == sorted(zip(keys))
    assert my("SELECT * FROM t")[0][2:] == (1, datetime(2024, 1, 1, 10, 0, 0, 987654), values["long"], Decimal(10**40))


def test_an_id_of_zero_is_kept(my):
    my("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)")
    assert not load(my, {"id": 0})
    assert my("SELECT id FROM t") == [(0,)]


def test_a_row_that_is_too_large_to_send_is_bad_and_no_outage(my, mariadb):
    my("CREATE TABLE t (s LONGTEXT)")
    mariadb.run("SET GLOBAL max_allowed_packet = 2097152")
    try:
        (reason,) = load(my, {"s": "'" * 1_100_000}, {"s": "x" * 2_000_000}, bad_rows="reject")
    finally:
        mariadb.run("SET GLOBAL max_allowed_packet = DEFAULT")
    assert "max_allowed_packet" in reason
    assert my("SELECT length(s) FROM t") == [(2_000_000,)]


def test_times_are_in_utc_whatever_the_servers_zone(my):
    my("CREATE TABLE t (at TIMESTAMP NULL)")
    noon = datetime(2024, 1, 1, 12, tzinfo=UTC)
    load(my, {"at": "2024-01-01T12:00:00Z"})
    assert my("SELECT UNIX_TIMESTAMP(at) FROM t") == [(noon.timestamp(),)]
    parameters = {"at": noon.astimezone(timezone(timedelta(hours=5)))}
    step = ExecuteSQL("SELECT at, TIME '10:30' t FROM t WHERE at = :at", parameters=parameters, connection=my.url)
    assert run(step, connections="real")["success"][0].records() == [{"at": noon, "t": time(10, 30)}]


@pytest.mark.parametrize(
    ("sql", "kind"),
    [
        ("INSERT INTO t VALUES (1, -1)", BadData),
        ("INSERT INTO t VALUES (1, 'x')", BadData),
        ("INSERT INTO t (n) VALUES (1)", BadData),
        ("SIGNAL SQLSTATE '45000'", BadData),
        ("SELECT id FROM t a, t b", StatementError),
        ("SELECT 1; SELEC", StatementError),
        ("KILL CONNECTION_ID()", DatabaseDown),
    ],
)
def test_errors_are_judged_alike_under_both_drivers(my, sql, kind):
    my("CREATE TABLE t (id INT NOT NULL, n INT CHECK (n > 0))")
    with pytest.raises(kind):
        my(sql, "SELECT 1")


def test_a_lock_timeout_and_a_read_only_server_mean_waiting(my, mariadb):
    my("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)", "CREATE USER IF NOT EXISTS app@localhost")
    my("GRANT ALL ON * TO app@localhost")
    with transaction(my.engine) as holder, pytest.raises(DatabaseDown):
        holder.exec_driver_sql("DELETE FROM t")
        my("SELECT * FROM t FOR UPDATE NOWAIT")
    mariadb.run("SET GLOBAL read_only = 1")
    try:
        out = run(PutSQL("DELETE FROM t", connection=my.url.replace("root@", "app@")), [b""], connections="real")
    finally:
        mariadb.run("SET GLOBAL read_only = 0")
    assert len(out.queued) == 1 and not out["failure"]


def test_a_colon_in_one_of_mysqls_strings_or_comments_is_no_parameter(my):
    step = ExecuteSQL("SELECT 'it\\'s :a; ' s, :a a # it's :b", connection=my.url)
    (result,) = run(step, [FlowFile(b"", {"a": "'\\"})], connections="real")["success"]
    assert result.records() == [{"s": "it's :a; ", "a": "'\\"}]


def test_a_statement_that_commits_is_not_repeated_for_another_flowfiles_fault(my):
    my("CREATE TABLE t (id INT)", "CREATE TABLE scratch (id INT)")
    step = PutSQL(["INSERT INTO t VALUES (:id)", "TRUNCATE scratch"], connection=my.url)
    run(step, [FlowFile(b"", {"id": id}) for id in "12x"], connections="real")
    assert my("SELECT id FROM t") == [(1,), (2,)]


def test_a_lookup_matches_exactly(my):
    my("CREATE TABLE t (k VARCHAR(5), n INT)", "INSERT INTO t VALUES ('a', 1), ('A', 2)")
    keys = FlowFile("k\nA\nb\n😀\n", {"filename": "a.csv"})
    out = run(LookupRecord(LookupTable("t", connection=my.url), "k"), [keys], connections="real")
    assert out["matched"][0].records() == [{"k": "A", "n": 2}]
    assert len(out["unmatched"][0].records()) == 2


@pytest.mark.parametrize(
    ("sql", "values"),
    [
        ("DATETIME NOT NULL", ["'0000-00-00'", "'0000-00-00'", "'2024-01-01'"]),
        ("TIMESTAMP(3) NULL", ["'2024-01-01 10:00:00.5'"] * 3),
        ("ENUM('c', 'b', 'a')", ["'c'", "'b'", "'a'"]),
        ("FLOAT", ["1234567", "1234567", "1234568"]),
        ("TIME", ["'-01:00'", "'10:00'", "'100:00'"]),
    ],
)
def test_a_page_may_end_on_any_value(my, sql, values):
    my(f"CREATE TABLE t (id INT PRIMARY KEY, v {sql})", *map("INSERT INTO t VALUES ({}, {})".format, "123", values))
    out = run(QueryDatabaseTable("t", cursor="v", max_rows=1, connection=my.url), advance=100, connections="real")
    assert [record["id"] for each in out["success"] for record in each.records()] == [1, 2, 3]


def test_pages_are_found_through_the_index(my, mariadb):
    def reads():
        return sum(int(n) for _, n in mariadb.run("SHOW GLOBAL STATUS LIKE 'Handler_read%next'"))

    rows = ", ".join(f"({id}, {id // 1000}, 'x')" for id in range(5000))
    my("CREATE TABLE t (id INT PRIMARY KEY, v INT NOT NULL, s TEXT, KEY (v, id))", f"INSERT INTO t VALUES {rows}")
    my("ANALYZE TABLE t")
    before = reads()
    out = run(QueryDatabaseTable("t", cursor="v", max_rows=250, connection=my.url), connections="real")
    assert len(out["success"]) == 20
    assert reads() - before < 6 * 5000, "a scan for each page takes over 10 reads a row"


def ways_in(url, extra, monkeypatch):
    """For a step, a hook and a hook's engine, a function that gives the session's cipher."""
    kind, port = url.partition(":")[0], Connection(uri=url).port
    fields = {"conn_type": kind, "host": "127.0.0.1", "port": port, "login": "root", "extra": extra}
    monkeypatch.setenv("FLOWKIT_CONN_M", json.dumps(fields))

    def through(engine):
        try:
            with engine.connect() as database:
                return database.exec_driver_sql(CIPHER).one()[1]
        finally:
            engine.dispose()

    return [
        lambda: through(engine_for(Connection.get("m"))),
        lambda: MySqlHook("m").get_first(CIPHER)[1],
        lambda: through(MySqlHook("m").get_sqlalchemy_engine({"echo": False})),
    ]


@pytest.mark.parametrize(
    "extra",
    [
        lambda ca: {"ssl": {"ca": ca}},
        lambda ca: {"ssl": json.dumps({"ca": ca}), "ssl_mode": "VERIFY_IDENTITY"},
        lambda ca: {"ssl_ca": ca, "ssl_verify_cert": "true"},
        lambda ca: {"ssl-ca": ca, "ssl-mode": "verify_ca"},
    ],
)
def test_tls_is_used_with_the_right_authority_and_refused_with_another(my, mariadb, monkeypatch, extra):
    trustme.CA().cert_pem.write_to_path("other.pem")
    assert all(cipher() for cipher in ways_in(my.url, extra(mariadb.ca), monkeypatch))
    for cipher in ways_in(my.url, extra("other.pem"), monkeypatch):
        with pytest.raises(Exception, match=r"(?i)certificate"):
            cipher()


@pytest.mark.parametrize(
    ("extra", "is_encrypted"),
    [({"ssl": True}, True), ({"ssl_mode": "REQUIRED"}, True), ({"ssl_mode": "DISABLED"}, False)],
)
def test_tls_can_be_required_or_turned_off(my, monkeypatch, extra, is_encrypted):
    assert [bool(cipher()) for cipher in ways_in(my.url, extra, monkeypatch)] == [is_encrypted] * 3


@pytest.mark.servers
def test_a_server_without_tls_is_refused_where_tls_is_asked_for(mariadb, monkeypatch):
    mariadb.stop()
    mariadb.start(tls=False)
    try:
        for driver in ("pymysql", "mysqldb"):
            for extra in ({"ssl_mode": "REQUIRED"}, {"ssl": {"ca": mariadb.ca}}):
                for cipher in ways_in(mariadb.url(driver=driver), extra, monkeypatch):
                    with pytest.raises(Exception, match=r"TLS|SSL"):
                        cipher()
    finally:
        mariadb.stop()
        mariadb.start()


@pytest.mark.parametrize("options", ["sslmode=require", "ssl_verify=1", "ssl=maybe", "ssl={ca"])
def test_a_tls_setting_that_is_not_understood_is_an_error(options):
    with pytest.raises(ValueError, match="ssl"):
        url_of(Connection(uri=f"mysql://127.0.0.1/shop?{options}"))


@pytest.mark.parametrize("kind", ["mysql", "mariadb"])
def test_a_plain_url_needs_only_pymysql(kind, monkeypatch):
    monkeypatch.setitem(sys.modules, "MySQLdb", None)
    assert engine_for(Connection(uri=f"{kind}://127.0.0.1/shop")).driver == "pymysql"


def test_a_hook_runs_several_statements_in_one_text_and_reports_a_later_ones_error(my, monkeypatch):
    monkeypatch.setenv("FLOWKIT_CONN_MYSQL_DEFAULT", my.url)
    hook = MySqlHook()
    hook.run(["CREATE TABLE t (id INT); INSERT INTO t VALUES (1);", "SELECT 1; INSERT INTO t VALUES (2)"])
    for sql in ("DELETE FROM t; SELECT * FROM absent", ["DELETE FROM t; SELECT * FROM absent", "SELECT 1"]):
        with pytest.raises(Exception, match="absent"):
            hook.run(sql)
    assert hook.get_records("SELECT id FROM t") == [(1,), (2,)]
