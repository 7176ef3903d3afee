"""Random flows lose power at random commits. Every line must end in exactly the places that a model says."""

import itertools
import json
import os
import sqlite3
import tempfile
from collections import Counter
from contextlib import chdir, closing, suppress
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkit import Flow, FlowFile, Queue, Reject, processor, source
from flowkit.engine.ledger import Ledger
from flowkit.model.errors import StoreError
from flowkit.processors import (
    AppendFile,
    MergeContent,
    PutDatabaseRecord,
    ReplaceText,
    RouteOnAttribute,
    SplitText,
    WhenDone,
)
from flowkit.store.change import Change
from flowkit.store.codec import members_of
from flowkit.store.content import ContentFiles
from flowkit.store.place import Place, store_folder
from flowkit.store.reader import Reader
from tests.fuzzing import EXAMPLES

LINES = [f"{number:03}-{'x' * (number % 7)}" for number in range(40)]
DB = "sqlite:///model.db"


@source
def lines(state, on_commit, *, acknowledged: object):
    for index in range(state.get("next", 0), len(LINES), 4):
        state["next"] = index + 4
        yield FlowFile("\n".join(LINES[index : index + 4]), {"input": str(index // 4)})
        on_commit(lambda index=index: acknowledged.append(index))


@processor
def fail_some(flowfile, *, divisor: int, error: object):
    if int(flowfile.text[:3]) % divisor == 0:
        raise error("on purpose")
    return flowfile.replace(content=flowfile.text)


@processor
def drop_some(flowfile, *, divisor: int):
    if int(flowfile.text[:3]) % divisor:
        yield flowfile


@processor
def count_lap(flowfile, *, attribute: str):
    return flowfile.replace(attributes={attribute: str(int(flowfile.attributes.get(attribute, 0)) + 1)})


@processor
def twice(flowfile):
    yield flowfile
    yield flowfile


def input_of(line):
    return int(line[:3]) // 4


def lines_in(name):
    return sorted(Path(name).read_text().split() if os.path.exists(name) else [])


def rows_in_table():
    with closing(sqlite3.connect("model.db")) as db:
        db.execute("CREATE TABLE IF NOT EXISTS lines (input INT, line TEXT)")
        return sorted(line for (line,) in db.execute("SELECT line FROM lines"))


@processor
def report(flowfile, *, files: object):
    """Says, at the moment that it is told, which lines of the input have yet to arrive."""
    number = int(flowfile.attributes["input"])
    missing = [line for name, wanted in files.items() for line in Counter(wanted) - Counter(lines_in(name))]
    early = [line for line in missing if input_of(line) == number]
    told = [number, int(flowfile.attributes["done.held"]), json.loads(flowfile.content), early]
    return flowfile.replace(content=json.dumps(told, separators=(",", ":")))


class Model:
    """A flow, the lines that each output file should get, those that should be held, and what each step sends."""

    def __init__(self, stages, limit, acknowledged, watcher):
        self.files, self.held, self.sent = {}, [], []
        self.is_merged = False
        alive = list(LINES)
        with Flow("model") as self.flow:
            first = last = lines(acknowledged=acknowledged) >> SplitText()
            self.sends(last, "splits", alive)
            self.sends(last, "original", alive[::4])
            for index, (kind, divisor) in enumerate(stages):
                queue = Queue(max_count=limit, priority="oldest" if divisor == 5 else None)
                last, alive = self.add(last, queue, kind, f"{kind}{index}", divisor, alive)
            self.sends(last >> AppendFile("end.txt"), "success", alive)
            self.files["end.txt"] = alive
            if watcher == "when done":
                WhenDone(first) >> report(files=self.files) >> AppendFile("done.txt", name="done")
            elif watcher == "replace":
                # A merge leaves no attribute to name a partition by, and then each load replaces the whole table.
                partition = {} if self.is_merged else {"input": "{{ input }}"}
                load = PutDatabaseRecord("lines", mode="replace", partition=partition, reader="csv", connection=DB)
                last >> ReplaceText(prepend="line\n") >> load

    def sends(self, step, relationship, lines):
        """After a merge, a piece counts for each input that has a share in it, and the bins decide which."""
        if not self.is_merged:
            self.sent += [(input_of(line), step.name, relationship) for line in lines]

    def add(self, last, queue, kind, name, divisor, alive):
        hit = [line for line in alive if int(line[:3]) % divisor == 0]
        rest = [line for line in alive if line not in hit]
        if kind in ("raise", "reject"):
            error = Reject if kind == "reject" else ValueError
            last = last >> queue >> fail_some(divisor=divisor, error=error, name=name, backoff=0)
            self.held += hit
            self.sends(last, "failure", hit)
            self.sends(last, "success", alive := rest)
        elif kind == "drop":
            self.sends(last := last >> queue >> drop_some(divisor=divisor, name=name), "success", alive := rest)
        elif kind == "double":
            self.sends(last := last >> queue >> twice(name=name), "success", alive := sorted(alive * 2))
        elif kind == "merge":
            last = last >> queue >> MergeContent(divisor, name=name) >> SplitText(name=f"un{name}")
            self.is_merged = True
        elif kind == "branch":
            self.files[f"{name}.txt"] = alive
            self.sends(last >> AppendFile(f"{name}.txt", name=name), "success", alive)
        else:
            laps = f"{name}_laps"
            route = RouteOnAttribute({"again": f"{{{{ {laps} | int < {divisor} }}}}"}, name=f"route_{name}")
            lap = last >> queue >> count_lap(attribute=laps, name=name)
            lap >> queue >> route
            route["again"] >> queue >> lap
            self.sends(lap, "success", alive * divisor)
            self.sends(route, "again", alive * (divisor - 1))
            self.sends(route, "unmatched", alive)
            last = route["unmatched"]
        return last, alive


class Disk:
    """Cuts the power at one step of committing, and then forgets the content that was never synced."""

    def __init__(self):
        self.synced = {}

    def run(self, flow, steps_left):
        steps = itertools.count(steps_left, -1)
        real_write, real_sync = Change.write, ContentFiles.sync

        def step():
            if next(steps) <= 0:
                raise OSError("the power is off")

        def sync(files, ids, *, new):
            step()
            self.synced |= {files.path(file): os.path.getsize(files.path(file)) for file in ids}
            real_sync(files, ids, new=new)

        def write(change, db, now):
            step()
            real_write(change, db, now)
            step()

        with patch.object(ContentFiles, "sync", sync), patch.object(Change, "write", write), suppress(StoreError):
            flow.run(drain=True)
        for path in (store_folder(flow.name) / "content").glob("*"):
            if path.is_file():
                os.truncate(path, self.synced.get(str(path), 0))


def still_stored():
    reader = Reader(Place(store_folder("model")))
    rows = [(lane, row) for edge, lane, *_ in reader.backlogs() for row in reader.queued(edge, lane)]
    reader.close()
    return Counter((str(lane), each.text) for lane, row in rows for each in members_of(row.batch, row.members))


def check(stages, limit, cuts, watcher=None):
    acknowledged = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        disk = Disk()
        for steps in [*cuts, 10**9]:
            model = Model(stages, limit, acknowledged, watcher)
            check_no_input_is_half_loaded(model)
            disk.run(model.flow, steps)
        for name, expected in model.files.items():
            assert lines_in(name) == expected
        stored = still_stored()
        if watcher == "replace":
            check_table(model)
            stored = Counter({(lane, text): count for (lane, text), count in stored.items() if lane != "parked"})
        elif watcher:
            check_reports(model)
        assert stored == Counter(("held", line) for line in model.held)
    assert len(acknowledged) == len(set(acknowledged))


def check_no_input_is_half_loaded(model):
    rows = rows_in_table()
    inputs = set(map(input_of, rows))
    assert rows == [line for line in model.files["end.txt"] if input_of(line) in inputs]
    assert inputs.isdisjoint(map(input_of, model.held))


def check_table(model):
    check_no_input_is_half_loaded(model)
    if not model.is_merged:
        waiting = set(map(input_of, model.held))
        assert rows_in_table() == [line for line in model.files["end.txt"] if input_of(line) not in waiting]
    elif not model.held:
        assert bool(rows_in_table()) == bool(model.files["end.txt"])


def check_reports(model):
    reports = sorted(map(json.loads, lines_in("done.txt")), key=lambda told: told[0])
    assert [told[0] for told in reports] == list(range(len(LINES) // 4))
    for number, held, sent, early in reports:
        assert not early
        expected = Counter((step, relationship) for each, step, relationship in model.sent if each == number)
        counts = {(step, relationship): count for step in sent for relationship, count in sent[step].items()}
        own = sum(input_of(line) == number for line in model.held)
        if model.is_merged:
            assert held >= own and expected.items() <= counts.items()
        else:
            assert (held, counts) == (own, expected)


KINDS = ["raise", "reject", "drop", "double", "merge", "branch", "loop"]
plans = given(
    stages=st.lists(st.tuples(st.sampled_from(KINDS), st.integers(2, 7)), max_size=4),
    limit=st.sampled_from([1, 3, 10_000]),
    cuts=st.lists(st.integers(1, 60), min_size=1, max_size=6),
)


@pytest.mark.fuzz
@pytest.mark.timeout(120 + EXAMPLES)
@pytest.mark.parametrize("watcher", [None, "when done", "replace"])
@settings(max_examples=max(20, EXAMPLES // 10))  # Each takes as long as hundreds of a parser's.
@plans
def test_every_line_is_delivered_once_held_or_dropped_on_purpose(stages, limit, cuts, watcher):
    """Also, WhenDone tells of each input once and never early, and a replace loads an input whole or not at all."""
    check(stages, limit, cuts, watcher)


def never_wait_for_the_disk():
    return patch.object(Ledger, "synced_id", property(lambda self: 10**18, lambda self, value: None), create=True)


def never_sync_content():
    real_merge = Change.merge

    def merge(changes):
        merged = real_merge(changes)
        merged.files = {}
        return merged

    return patch.object(Change, "merge", merge)


@pytest.mark.parametrize("without_safeguard", [never_wait_for_the_disk, never_sync_content])
def test_the_model_notices_a_missing_safeguard(without_safeguard):
    with without_safeguard(), pytest.raises(AssertionError):
        for cut in range(4, 80):
            check([("merge", 3)], 3, [cut, cut])


def test_the_model_notices_a_report_that_comes_early():
    with patch("flowkit.store.units.HELD", "moving"), pytest.raises(AssertionError):
        check([("merge", 7)], 10_000, [], "when done")
