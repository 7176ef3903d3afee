"""How many pieces of each input are where. The counts change in the same transaction as the queues."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import apsw
import msgspec

from flowkit.connections.errors import SettingsError
from flowkit.model.watches import Watches
from flowkit.store.codec import UNDECODABLE, pack, unpack

MOVING, HELD, PARKED = "moving", "held", "parked"
EMPTY = "empty"
"""Where a part with no rows waits, which is a note and no FlowFile."""
DAMAGED = "damaged"
_PAGE = 1000


class Stage(IntEnum):
    OPEN = 0
    DONE = 1
    STUCK = 2
    """All that its gatherer still waits for is held."""


class Loss(NamedTuple):
    """Why an input can never be whole. With no step, only a part of it was ever followed."""

    step: str = ""
    how: str = ""


class Unit(msgspec.Struct, array_like=True, gc=False):
    """One input, as one step watches it. With no watcher, it stands for several inputs whose pieces were merged."""

    number: int = 0
    """Of the FlowFile that it began with."""
    within: list[int] = []
    """The other units that each of its pieces belongs to."""
    pieces: dict[tuple[str, str], int] = {}
    """By step, and by whether they are moving, held or parked there."""
    sent: dict[tuple[str, str], int] = {}
    """By step and relationship."""
    is_reported: bool = False
    loss: Loss | None = None
    has_empty_parts: bool = False
    has_rejected: bool = False
    tied: list[int] = []
    """The inputs that a merge made one with it."""
    tied_to: int = 0


class Note(msgspec.Struct, array_like=True):
    """An input's attributes. For a part with no rows, also where they ran out, and its order."""

    attributes: dict[str, str]
    step: str = ""
    relationship: str = ""
    order: str = ""
    units: tuple[int, ...] = ()


class Noted(NamedTuple):
    id: int
    watcher: str
    note: bytes
    is_empty: bool = False
    within: int = 0
    """The unit in which a part with no rows counts as a piece."""


class Opening(NamedTuple):
    id: int
    watcher: str
    number: int = 0
    within: Sequence[int] = ()
    loss: Loss | None = None


@dataclass
class Changes:
    """What one hop means for the units."""

    watches: Watches
    opened: list[Opening] = field(default_factory=list)
    tied: list[tuple[str, Sequence[int]]] = field(default_factory=list)
    moved: Counter[tuple[int, str, str]] = field(default_factory=Counter)
    sent: Counter[tuple[int, str, str]] = field(default_factory=Counter)
    lost: dict[tuple[int, str], Loss] = field(default_factory=dict)
    rejected: set[tuple[int, str]] = field(default_factory=set)
    notes: list[Noted] = field(default_factory=list)
    closed: list[tuple[int, str]] = field(default_factory=list)
    stirred: set[str] = field(default_factory=set)
    """Once it is written: the steps that have news."""


def write_changes(db: apsw.Connection, all_changes: Sequence[Changes]) -> None:
    last = all_changes[-1]
    units = _Units(db, last.watches)
    for changes in all_changes:
        units.apply(changes)
    last.stirred = units.save()


def reconsider(db: apsw.Connection, before: Watches | None, watches: Watches | None) -> None:
    """After an edit of the flow, which may change what each unit waits for."""
    with db:
        if not (watches and watches.counts):
            db.execute("DELETE FROM units; DELETE FROM unit_notes")
            return
        for old, new in before.renamed_in(watches) if before else ():
            db.execute("UPDATE OR IGNORE units SET watcher = ? WHERE watcher = ?", (new, old))
            db.execute("UPDATE unit_notes SET watcher = ?, within = 0 WHERE watcher = ?", (new, old))
        last = 0
        while page := list(db.execute("SELECT DISTINCT id FROM units WHERE id > ? ORDER BY id LIMIT ?", (last, _PAGE))):
            units = _Units(db, watches)
            for (last,) in page:
                units.with_id(last)
            units.save()


def recount(db: apsw.Connection, watches: Watches, pieces: Counter[tuple[int, str, str]]) -> set[str]:
    """Set the counts to those found in the queues, since a damaged row no longer tells whose pieces it had.

    Gives the steps that have news.
    """
    units, before = _Units(db, watches), []
    for (id,) in list(db.execute("SELECT DISTINCT id FROM units")):
        for unit in units.with_id(id).values():
            before.append((unit, unit.pieces))
            unit.pieces = {}
    units.apply(Changes(watches, moved=pieces))
    for unit, counted in before:
        if missing := Counter(counted) - Counter(unit.pieces):
            unit.loss = unit.loss or Loss(min(missing)[0], DAMAGED)
    with db:
        stirred = units.save()
    return stirred


class StoredUnit(NamedTuple):
    id: int
    unit: Unit
    attributes: dict[str, str]


def units_at(db: apsw.Connection, watcher: str, stage: Stage, limit: int) -> list[StoredUnit]:
    """Oldest first."""
    query = (
        "SELECT id, record, (SELECT note FROM unit_notes n WHERE unit = id AND n.watcher = u.watcher AND NOT is_empty) "
        "FROM units u WHERE watcher = ? AND stage = ? AND stage > 0 ORDER BY id LIMIT ?"
    )
    rows = list(db.execute(query, (watcher, stage.value, limit)))
    return [StoredUnit(id, _unit(record), _note(note).attributes) for id, record, note in rows]


def empty_parts(db: apsw.Connection, watcher: str, ids: Sequence[int]) -> list[Note]:
    query = "SELECT note FROM unit_notes WHERE unit = ? AND watcher = ? AND is_empty"
    return [_note(note) for id in ids for (note,) in list(db.execute(query, (id, watcher)))]


def _unit(record: bytes) -> Unit:
    try:
        unit: Unit = unpack(record, Unit)
    except UNDECODABLE:
        return Unit(loss=Loss())
    return unit


def _note(stored: bytes | None) -> Note:
    try:
        note: Note = unpack(stored or b"", Note)
    except (*UNDECODABLE, SettingsError):
        return Note({})
    return note


class _Units:
    """The rows that one transaction touches."""

    def __init__(self, db: apsw.Connection, watches: Watches) -> None:
        self._db = db
        self._watches = watches
        self._names = watches.names
        self._units: dict[int, dict[str, Unit]] = {}
        self._stages: dict[tuple[int, str], int] = {}

    def with_id(self, id: int) -> dict[str, Unit]:
        if (units := self._units.get(id)) is None:
            units = self._units[id] = {}
            for watcher, stage, record in self._db.execute(
                "SELECT watcher, stage, record FROM units WHERE id = ?", (id,)
            ):
                units[watcher], self._stages[id, watcher] = _unit(record), stage
        return units

    def apply(self, changes: Changes) -> None:
        for opening in changes.opened:
            self._open(opening)
        for watcher, ids in changes.tied:
            self._tie(watcher, ids)
        for (id, step, place), count in changes.moved.items():
            if count > 0 and place == PARKED and step in self._watches.gatherers:
                # A step that was added or renamed since the input began has not seen all of it.
                self.with_id(id).setdefault(step, Unit(loss=Loss()))
            for unit in self._containing(id) if count else ():
                _add(unit.pieces, (step, place), count)
        for (id, step, relationship), count in changes.sent.items():
            for unit in self._containing(id):
                _add(unit.sent, (step, relationship), count)
        for (id, watcher), loss in changes.lost.items():
            if found := self._leader(id, watcher):
                found.loss = found.loss or loss
        for id, watcher in changes.rejected:
            if found := self._leader(id, watcher):
                found.has_rejected = True
        for id, watcher, note, is_empty, within in changes.notes:
            if found := self._leader(id, watcher):
                found.has_empty_parts |= is_empty
                self._db.execute("INSERT INTO unit_notes VALUES (?, ?, ?, ?, ?)", (id, watcher, is_empty, within, note))
                self._count_empty(within, watcher, 1)
        for id, watcher in changes.closed:
            if found := self._leader(id, watcher):
                found.is_reported, found.has_empty_parts = watcher not in self._watches.gatherers, False
                spent = "DELETE FROM unit_notes WHERE unit = ? AND watcher = ? AND is_empty RETURNING within"
                for (within,) in list(self._db.executemany(spent, [(each, watcher) for each in (id, *found.tied)])):
                    self._count_empty(within, watcher, -1)

    def save(self) -> set[str]:
        """Give the steps that have news."""
        stirred, kept, gone = set(), [], []
        for id, units in self._units.items():
            for watcher, unit in units.items():
                stage = self._stage(unit, watcher)
                if stage or self._stages.get((id, watcher)):
                    stirred.add(watcher)
                if stage or unit.pieces or unit.tied_to:
                    kept.append((id, watcher, stage.value, pack(unit)))
                else:
                    gone += [(each, watcher) for each in (id, *unit.tied)]
        self._db.executemany("REPLACE INTO units VALUES (?, ?, ?, ?)", kept)
        self._db.executemany("DELETE FROM units WHERE id = ? AND watcher = ?", gone)
        self._db.executemany("DELETE FROM unit_notes WHERE unit = ? AND watcher = ?", gone)
        return stirred

    def _count_empty(self, within: int, gatherer: str, count: int) -> None:
        for unit in self._containing(within) if within else ():
            _add(unit.pieces, (gatherer, EMPTY), count)

    def _open(self, opening: Opening) -> None:
        around = {
            each: None for id in opening.within for unit in self.with_id(id).values() for each in (id, *unit.within)
        }
        unit = Unit(opening.number, loss=opening.loss, is_reported=not opening.watcher)
        for id in around:
            for watcher, outer in self.with_id(id).items():
                if not outer.is_reported:
                    unit.within.append(id)
                    # A FlowFile that comes round a loop again is still the one input.
                    unit.is_reported |= (watcher, outer.number) == (opening.watcher, opening.number)
        self._units.setdefault(opening.id, {})[opening.watcher] = unit

    def _tie(self, watcher: str, ids: Iterable[int]) -> None:
        leaders = {self._leader_id(id, watcher) for id in ids}
        units = {id: self.with_id(id).setdefault(watcher, Unit(loss=Loss())) for id in sorted(leaders)}
        first = max(units, key=lambda id: len(units[id].tied))
        leader = units.pop(first)
        for id, unit in units.items():
            for key, count in unit.pieces.items():
                _add(leader.pieces, key, count)
            leader.tied += [id, *unit.tied]
            leader.loss = leader.loss or unit.loss
            leader.has_empty_parts |= unit.has_empty_parts
            leader.has_rejected |= unit.has_rejected
            self._units[id][watcher] = Unit(tied_to=first)

    def _leader_id(self, id: int, watcher: str) -> int:
        while (unit := self.with_id(id).get(watcher)) and unit.tied_to:
            id = unit.tied_to
        return id

    def _leader(self, id: int, watcher: str) -> Unit | None:
        return self.with_id(self._leader_id(id, watcher)).get(watcher)

    def _containing(self, id: int) -> Iterator[Unit]:
        for watcher in self.with_id(id):
            if unit := self._leader(id, watcher):
                yield unit
                for outer in unit.within:
                    yield from self.with_id(outer).values()

    def _stage(self, unit: Unit, watcher: str) -> Stage:
        if unit.is_reported or unit.tied_to or watcher not in self._names:
            return Stage.OPEN
        if watcher not in self._watches.gatherers:
            is_moving = any(
                place != HELD and step in self._watches.steps and (place == MOVING or not self._is_held_up(unit, step))
                for step, place in unit.pieces
            )
            return Stage.OPEN if is_moving else Stage.DONE
        places = self._awaited(unit, watcher)
        if places - {HELD} or not (unit.has_empty_parts or (watcher, PARKED) in unit.pieces):
            return Stage.OPEN
        return Stage.STUCK if places and not unit.loss else Stage.DONE

    def _awaited(self, unit: Unit, gatherer: str) -> set[str]:
        """What waits for a step that is gone counts as held, and may be sent on to any other."""
        steps, approach = self._watches.steps, self._watches.gatherers[gatherer]
        return {
            place if step in steps else HELD
            for step, place in unit.pieces
            if (step in approach.steps or step not in steps) and (step, place) != (gatherer, PARKED)
        }

    def _is_held_up(self, unit: Unit, step: str) -> bool:
        """Whether the pieces that a step has gathered can go nowhere until someone sees to one that is held."""
        if step not in self._watches.gatherers or (step, "success") in unit.sent:
            return False
        return HELD in self._awaited(unit, step)


def _add(counts: dict[tuple[str, str], int], key: tuple[str, str], count: int) -> None:
    if (total := counts.pop(key, 0) + count) > 0:
        counts[key] = total
