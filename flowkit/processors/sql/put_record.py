"""PutDatabaseRecord."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

import sqlalchemy as sa
from pydantic import Field

from flowkit import Context, FlowFile, Reject, Session, Text, Unavailable
from flowkit.connections.sql import StatementError
from flowkit.expressions import TemplateError
from flowkit.model.replays import REPLAY_ID
from flowkit.processors.fragments import ROOT
from flowkit.processors.record_base import RecordProcessor
from flowkit.processors.sql import markers
from flowkit.processors.sql.base import NoTable, SQLProcessor, together
from flowkit.processors.sql.csv_nulls import with_nulls
from flowkit.processors.sql.markers import Fragment, Markers, digest, take_turns
from flowkit.processors.sql.new_table import create_table
from flowkit.processors.sql.target import Row, Target
from flowkit.records import CSV, Chunk, Outputs, Reader, Rejected

_MOST_AT_ONCE = 1000
_SMALL_FILE = 32 * 1024
_is_plain_name = re.compile(r"[\w -]+").fullmatch


class _Loaded(NamedTuple):
    flowfile: FlowFile
    rows: int | None
    """None if an earlier run loaded them."""
    has_rejected: bool


class PutDatabaseRecord(SQLProcessor, RecordProcessor):
    """Load each FlowFile's records into a table: all of them or none, and exactly once, also across a crash.

    `insert` adds rows, and `upsert` also changes those whose key is there. `replace` first deletes the rows of
    `partition`, or all rows, once for each load: a FlowFile, the fragments of one split, or FlowFiles that share
    `load`. Fields match columns whatever their case and underscores. With `bad_rows="reject"`, the rows that cannot be
    loaded go to `failure` as rejected records, and the rest are loaded. The step keeps a table, `flowkit_loads`.
    The input goes to `success` unchanged, with `sql.rows.loaded` and `sql.rows.rejected`.
    """

    positional = ("table",)
    sink = True
    serial = True

    table: Text = Field(description="The table, or `schema.table`")
    mode: Literal["insert", "upsert", "replace"] = Field("insert", description="What to do with the rows")
    key: str | list[str] = Field([], description="The columns that `upsert` goes by, and a new table's primary key")
    partition: dict[str, Text] = Field({}, description="Each column and its value; filled in where records lack it")
    load: Text | None = Field(None, description="For `replace`: what the separate files of one load have in common")
    create_table: bool = Field(False, description="Create a missing table, with types that fit the first FlowFile")
    column_types: dict[str, str] = Field({}, description="SQL types for some of a new table's columns")
    bad_rows: Literal["fail", "reject"] = Field("fail", description="Fail the whole FlowFile, or only those rows")
    extra_fields: Literal["fail", "ignore"] = Field("fail", description="For a field that has no column")

    def check(self) -> Iterator[str]:
        if self.mode != "replace" and (self.partition or self.load):
            yield "has partition= or load=, which only mode='replace' uses. Set that mode."
        if self.column_types and not self.create_table:
            yield "has column_types=, which only create_table=True uses."
        if self.mode == "upsert" and self.create_table and not self.key:
            yield "cannot create a table to upsert into without a key. Add one, as in key='id'."
        if self.writer:
            yield "writes no records, so it takes no writer=."

    def acts_on_empty_input(self) -> bool:
        return self.mode == "replace"

    def on_start(self, context: Context) -> None:
        super().on_start(context)
        self._step = f"{context.flow}/{self.name}"
        self._has_markers = False
        self._synced: tuple[Sequence[str], int] = [], 0
        with suppress(Unavailable):
            self._database.engine(context)

    def on_trigger(self, session: Session, context: Context) -> None:
        # A job starts only once the state of the one before is on the disk, so those FlowFiles cannot come again.
        earlier, turn = session.state.get("loaded", ([], 0))
        context.pause(0)
        with self._database.transaction(context) as database:
            if not self._has_markers:
                Markers(database, self._step).create_table()
            Markers(database, self._step).release(earlier, turn)
        self._has_markers = True
        loaded: list[_Loaded] = []
        together(session, session.get(_MOST_AT_ONCE), partial(self._attempt, session, context, turn + 1, loaded))
        if flowfiles := [self._account_for(session, context, *each) for each in loaded]:
            session.report("send", flowfiles, self._database.address)
            session.transfer(flowfiles, "success")
            session.state["loaded"] = done = [flowfile.uuid for flowfile in flowfiles], turn + 1
            session.on_commit(partial(setattr, self, "_synced", done))

    def on_stop(self, context: Context) -> None:
        if self._synced[0]:
            with suppress(Unavailable, StatementError), self._database.transaction(context) as database:
                Markers(database, self._step).release(*self._synced)
        super().on_stop(context)

    def _attempt(
        self,
        session: Session,
        context: Context,
        turn: int,
        loaded: list[_Loaded],
        flowfiles: Sequence[FlowFile],
    ) -> None:
        uuids = [flowfile.uuid for flowfile in flowfiles]
        with self._database.transaction(context) as database:
            marks = Markers(database, self._step)
            repeats = marks.claim(uuids, turn)
            loading = _Loading(self, database, marks, alone=len(flowfiles) == 1)
            rows: dict[str, int] = {}
            for flowfile in flowfiles:
                if flowfile.uuid not in repeats:
                    before = loading.counts["rows loaded"]
                    loading.add(flowfile)
                    rows[flowfile.uuid] = loading.counts["rows loaded"] - before
            loading.flush()
            with_rejected = marks.with_rejected(uuids) if self.bad_rows == "reject" or repeats else set()
        loaded += [_Loaded(each, rows.get(each.uuid), each.uuid in with_rejected) for each in flowfiles]
        for name, count in (+loading.counts).items():
            session.count(name, count)

    def _account_for(
        self, session: Session, context: Context, flowfile: FlowFile, rows: int | None, has_rejected: bool
    ) -> FlowFile:
        rejected = self._send_rejected(session, context, flowfile) if has_rejected else 0
        if rows is None:
            rows = sum(map(_length, with_nulls(self.read(flowfile)))) - rejected
        return flowfile.replace(attributes={"sql.rows.loaded": str(rows), "sql.rows.rejected": str(rejected)})

    def _send_rejected(self, session: Session, context: Context, flowfile: FlowFile) -> int:
        source = with_nulls(self.read(flowfile))
        with (
            self._database.transaction(context, writes=False) as database,
            Outputs(session, source, None, step=self.name) as outputs,
        ):
            noted = Markers(database, self._step).rejected(flowfile.uuid)
            start, fault = 0, next(noted, None)
            for chunk in source:
                rejected, stop = list(chunk.rejected), start + _length(chunk)
                while fault and fault[0] < stop:
                    if fault[0] - start < len(chunk.records):
                        rejected.append(chunk.rejection(fault[0] - start, fault[1]))
                    fault = next(noted, None)
                outputs.reject(sorted(rejected, key=_position))
                start = stop
            outputs.transfer()
        return outputs.rejected


class _Loading:
    """One transaction. Several FlowFiles' rows are written together; for one alone, the bad rows are sought out."""

    def __init__(self, step: PutDatabaseRecord, database: sa.Connection, marks: Markers, *, alone: bool) -> None:
        self.counts = Counter[str]()
        self._step, self._database, self._marks, self._alone = step, database, marks, alone
        self._key = [step.key] if isinstance(step.key, str) else step.key
        self._targets: dict[str, Target] = {}
        self._target: Target | None = None
        self._waiting: list[Row] = []

    def add(self, flowfile: FlowFile) -> None:
        step = self._step
        try:
            name = self._table_name(flowfile)
            texts = {column: value.render(flowfile) for column, value in step.partition.items()}
            load = step.load.render(flowfile) if step.load else None
        except TemplateError as error:
            raise Reject(str(error)) from None
        source = step.read(flowfile)
        if not (target := self._targets.get(name) or self._open(name, source, texts)):
            return
        if target is not self._target:
            self.flush()
            self._target = self._targets[name] = target
        partition = target.partition(texts)
        # Rejected rows that come back mended belong with the rest of their load.
        if step.mode == "replace" and flowfile.attributes.get("rejected.step") != step.name:
            self._replace(target, partition, flowfile, load)
        if not partition and flowfile.size > _SMALL_FILE:
            self.flush()
            if (count := target.copy_whole(source)) is not None:
                self.counts["rows loaded"] += count
                return
        start = 0
        for chunk in with_nulls(source):
            rows, faults = target.rows(chunk.records, partition)
            self._add_rows(target, chunk, rows, faults)
            faults |= dict.fromkeys(range(len(chunk.records), _length(chunk)), "")
            self._marks.note_rejected(flowfile.uuid, {start + index: reason for index, reason in faults.items()})
            start += _length(chunk)
            if flowfile.size > _SMALL_FILE or len(self._waiting) >= _MOST_AT_ONCE:
                self.flush()

    def flush(self) -> None:
        if self._target and self._waiting:
            self._target.write(self._waiting)
            self._waiting = []

    def _add_rows(self, target: Target, chunk: Chunk, rows: list[Row], faults: dict[int, str]) -> None:
        is_strict = self._step.bad_rows == "fail"
        if not self._alone:
            self._waiting += rows
        elif rows:
            for index, reason in target.sift(rows):
                faults[index] = reason
                if is_strict:
                    break
        if is_strict and (faults or chunk.rejected):
            bad = [*chunk.rejected, *(chunk.rejection(index, reason) for index, reason in faults.items())]
            position, reason, _ = min(bad, key=_position)
            raise Reject(f"Record {position}: {reason} Nothing was loaded; bad_rows='reject' would load the rest.")
        self.counts["rows loaded"] += len(chunk.records) - len(faults)

    def _table_name(self, flowfile: FlowFile) -> str:
        template = self._step.table
        name = template.render(flowfile)
        # Only the author's own text may choose a schema.
        chosen = name[(template.prefix() or "").rfind(".") + 1 :]
        if template.constant is None and (not _is_plain_name(chosen) or chosen.lower() == markers.NAME):
            raise Reject(f"{name[:80]!r} is refused as a table's name. Use letters, digits, spaces, _ and -.")
        return name

    def _open(self, name: str, source: Reader, partition: dict[str, str]) -> Target | None:
        step, database = self._step, self._database
        describe = partial(
            Target,
            database,
            name,
            mode="upsert" if step.mode == "upsert" else "insert",
            key=self._key,
            ignore_extra=step.extra_fields == "ignore",
        )
        try:
            return describe()
        except NoTable as error:
            if not step.create_table:
                raise Reject(f"{error} Create it, or set create_table=True.") from None
        take_turns(database, name)
        with suppress(NoTable):
            return describe()
        cells = isinstance(source.format, CSV) and not source.format.all_text
        made = create_table(
            database, name, with_nulls(source), cells=cells, types=step.column_types, key=self._key, partition=partition
        )
        return describe() if made else None

    def _replace(self, target: Target, partition: dict[str, object], flowfile: FlowFile, load: str | None) -> None:
        attribute = flowfile.attributes.get
        place = digest(target.schema, target.name, sorted(partition.items()))
        take_turns(self._database, place)
        file = None
        if load is not None:
            names = ("segment.original.filename", "fragment.index") if attribute("fragment.index") else ("filename",)
            file = digest(*map(attribute, ("absolute.path", "path", *names)))
        split = attribute("fragment.identifier")
        if load is None:
            load = attribute(ROOT, split) if split else flowfile.uuid
        # The uuid ends with the store's id: a run that starts from nothing is a new load, whatever it is called.
        identity = digest(flowfile.uuid[-17:], load)
        fragment = None
        if split:
            fragment = Fragment(split, attribute("fragment.index", ""), attribute(REPLAY_ID, ""))
            self._marks.refuse_if_loaded(place, fragment)
        if self._marks.begins_load(place, identity, file, repr(flowfile.origin.lineage_start)):
            self.flush()
            self.counts["rows deleted"] += target.delete(partition)
        if fragment:
            self._marks.note_loaded(place, fragment)


def _length(chunk: Chunk) -> int:
    return len(chunk.records) + len(chunk.rejected)


def _position(rejected: Rejected) -> int:
    return rejected.position
