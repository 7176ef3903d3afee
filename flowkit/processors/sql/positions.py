"""The pages that QueryDatabaseTable keeps in state: the end of each, and digests of the rows seen in it."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import count
from typing import Any

import sqlalchemy as sa
from xxhash import xxh3_128_digest

from flowkit import Session
from flowkit.connections import mysql
from flowkit.connections.sql_statements import pages
from flowkit.processors.sql.base import Described, bound
from flowkit.processors.sql.landmarks import Landmarks
from flowkit.processors.sql.tracks import Position, Track

_DIGEST = 12
_FIRST_LANDMARKS = 64


def page_ends(session: Session, track: Track) -> dict[int, Position]:
    """By their numbers, of the pages that are not settled and of the one before them."""
    state, ends = session.state, {}
    first = state.get(f"{track.name}/first", 0)
    for number in count(max(first - 1, 0)):
        if (end := state.get(f"{track.name}/{number}/end")) is None:
            break
        ends[number] = end
    return ends


def go_back(
    database: sa.Connection, session: Session, track: Track, ends: dict[int, Position], position: Position | None
) -> None:
    """Forget that anything after a position was read, or with none, that anything was."""
    state = session.state
    state.discard("round")
    if position is None:
        for key in [key for key in state if key.startswith(("values/", "nulls/"))]:
            state.discard(key)
        return
    first, last = state.get("values/first", 0), max(ends)
    while last >= first and last > 0 and not track.is_beyond(database, position, ends[last - 1]):
        state.discard(f"values/{last}/end")
        state.discard(f"values/{last}/seen")
        last -= 1
    state[f"values/{last}/end"] = position
    if last >= first:  # The ids of the rows that are gone must not pass for seen.
        read_at, packed = state[f"values/{last}/seen"]
        query = track.between(ends.get(last - 1), position).with_only_columns(*track.position)
        state[f"values/{last}/seen"] = read_at, b"".join(unpacked(packed).intersection(digests_of(database, query)))


def migrate(database: sa.Connection, session: Session, table: Described, tracks: list[Track]) -> None:
    """State without a source has no landmarks, and has each TIMESTAMP of MySQL in the server's zone."""
    state, zone = session.state, sa.literal_column("@@global.time_zone", sa.String)
    for track in tracks if database.dialect.name in mysql.DIALECTS else ():
        zoned = [table.types[column.name].sql.startswith("timestamp") for column in track.order]
        local = [
            sa.func.convert_tz(column, "+00:00", zone) if is_zoned else column
            for column, is_zoned in zip(track.order, zoned, strict=True)
        ]
        after = None
        for number, end in page_ends(session, track).items() if any(zoned) else ():
            state[f"{track.name}/{number}/end"] = end = tuple(
                database.scalar(sa.select(sa.func.convert_tz(bound(value), zone, "+00:00"))).replace(tzinfo=UTC)
                if is_zoned and isinstance(value, datetime)
                else value
                for value, is_zoned in zip(end, zoned, strict=True)
            )
            if page := state.get(key := f"{track.name}/{number}/seen"):
                seen, width = unpacked(page[1]), len(local)
                rows = database.execute(track.between(after, end).with_only_columns(*local, *track.position))
                state[key] = page[0], b"".join(digest_of(row[width:]) for row in rows if digest_of(row[:width]) in seen)
            after = end
    if ends := page_ends(session, track := tracks[0]):
        newest = track.between(None, ends[max(ends)]).order_by(None).order_by(*map(sa.desc, track.order))
        landmarks = Landmarks(track, [])
        landmarks.add(database.execute(newest.limit(_FIRST_LANDMARKS)).all()[::-1])
        state["landmarks"] = landmarks.to_store()


def unpacked(digests: bytes) -> set[bytes]:
    return {digests[start : start + _DIGEST] for start in range(0, len(digests), _DIGEST)}


def digest_of(position: Sequence[Any]) -> bytes:
    return xxh3_128_digest(ascii(tuple(position)).encode())[:_DIGEST]


def digests_of(database: sa.Connection, query: sa.Select[Any]) -> Iterator[bytes]:
    with pages(database.execute(query.execution_options(stream_results=True))) as rows:
        for page in rows:
            yield from map(digest_of, page)
