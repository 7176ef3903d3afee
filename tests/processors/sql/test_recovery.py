"""Copy a table while the flow is killed and the database restarted, then find every row exactly once.

Run as a script, this file is the killer. It imports flowkit once and forks for each run.
"""

import json
import os
import random
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from flowkit import Connection, Flow, Queue, processor
from flowkit.connections.sql import engine_for
from flowkit.processors import PutDatabaseRecord, PutFile, QueryDatabaseTable

ROWS = 800
KILLS = 8


def prepare(db):
    db(
        "CREATE TABLE a (id INT PRIMARY KEY)",
        f"INSERT INTO a VALUES {', '.join(f'({id})' for id in range(1, ROWS + 1))}",
        f"CREATE TABLE t (id INT CHECK (id NOT IN {tuple(range(30, ROWS + 1, 30))}))",
    )


def copying(url, *between, **properties):
    with Flow("copy") as flow:
        step = QueryDatabaseTable("a", max_rows=20, connection=url)
        for make in between:
            step = step >> make()
        put = PutDatabaseRecord("t", bad_rows="reject", connection=url, **properties)
        step >> Queue(max_count=2) >> put
        put["failure"] >> PutFile("rejected")
        put >> PutFile("loaded/{{ attributes['sql.rows.loaded'] }}", name="loaded")
    return flow


def verify(db):
    assert db("SELECT id FROM t ORDER BY id") == [(id,) for id in range(1, ROWS + 1) if id % 30]
    lines = [line for path in Path("rejected").glob("[!.]*") for line in path.read_text().splitlines()]
    assert sorted(json.loads(line)["record"]["id"] for line in lines) == list(range(30, ROWS + 1, 30))
    assert sum(int(path.parent.name) for path in Path("loaded").glob("*/[!.]*")) == ROWS - len(lines)


def kill_repeatedly(url, properties):
    import sqlalchemy as sa

    import flowkit.engine.running  # noqa: F401

    engine_for(Connection(uri=url))
    chance = random.Random(1)
    for kill in range(KILLS + 1):
        commits, delay = chance.randrange(4, 14), chance.choice([0, chance.random() / 100])
        if not (child := os.fork()):
            # Half of the kills come just after a commit, when the database knows more than the store.
            def count(*_, left=iter(range(commits, -1000, -1)), delay=delay):  # noqa: B008
                if next(left) == 0:
                    die = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL))
                    die.start() if delay else die.run()

            if kill < KILLS:
                sa.event.listen(sa.Pool, "checkin", count)
            copying(url, **properties).run(drain=True)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == (-signal.SIGKILL if kill < KILLS else 0)


@pytest.mark.parametrize("properties", [{}, {"mode": "replace", "load": "all"}], ids=["insert", "replace"])
def test_kills_lose_no_row_and_load_none_twice(db, properties):
    prepare(db)
    subprocess.run([sys.executable, __file__, db.url, json.dumps(properties)], check=True)
    verify(db)
    assert db("SELECT count(*) FROM flowkit_loads WHERE length(item) = 36") == [(0,)]


def test_a_restart_of_the_database_loses_no_row_and_loads_none_twice(pg, postgresql):
    prepare(pg)
    midway = threading.Event()

    @processor(pure=True)
    def watch(flowfile):
        if int(flowfile.attributes["maxvalue.id"]) > ROWS / 2:
            midway.set()
        return flowfile

    def restart():
        midway.wait(60)
        postgresql.stop()
        postgresql.start()

    (restarter := threading.Thread(target=restart)).start()
    try:
        copying(pg.url, watch).run(drain=True)
    finally:
        restarter.join()
    verify(pg)


if __name__ == "__main__":
    kill_repeatedly(sys.argv[1], json.loads(sys.argv[2]))
