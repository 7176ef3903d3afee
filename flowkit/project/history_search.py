"""Searching a flow's history, and following its newest part."""

import contextlib
import math
from collections.abc import Iterator

from flowkit.project.store_lookup import Look, checked_limit
from flowkit.project.views import FlowFileView, Found, Search, Tapped
from flowkit.store.history import Sighting, Undecodable

_PATIENCE = 2.0
_TAPPED = ("sent", "ended", "held")


def search(look: Look, query: Search) -> Found:
    limit = checked_limit(query.limit)
    found: dict[int, FlowFileView] = {}
    try:
        for sighting in _matches(look, query):
            with contextlib.suppress(Undecodable):
                if (number := look.history.number(sighting)) not in found:
                    if len(found) == limit:
                        return Found(list(found.values()), True)
                    found[number] = look.view(sighting)
    except TimeoutError:
        return Found(list(found.values()), True)
    return Found(list(found.values()), False)


def tap(look: Look, step: str, cursor: int | None, limit: int, relationship: str | None) -> Tapped:
    look.step(step)
    history, limit = look.history, checked_limit(limit)
    latest = look.reader.meta("last_id") or 0
    if cursor is None:
        recent = history.search({}, step, -math.inf, math.inf, math.inf) if limit else iter(())
        rows = []
        for row in (each.row for each in recent if each.place == 0 and each.row.id <= latest):
            if row.action in _TAPPED and relationship in (None, row.relationship):
                rows.append(row)
            if sum(row.flowfiles for row in rows) >= limit or latest - row.id > 10_000 * (1 + len(rows)):
                break
    else:
        rows = [
            row
            for row in reversed(history.rows(max(0, min(cursor, latest)) + 1, latest))
            if row.step == step and row.action in _TAPPED and relationship in (None, row.relationship)
        ]
    views: list[FlowFileView] = []
    for row in rows:
        places = range(row.flowfiles)[::-1][: limit - len(views)]
        with contextlib.suppress(Undecodable):
            views += [look.view(Sighting(row, place)) for place in places]
    skipped = 0 if cursor is None else sum(row.flowfiles for row in rows) - len(views)
    return Tapped(views[::-1], skipped, latest)


def _matches(look: Look, query: Search) -> Iterator[Sighting]:
    history, attributes = look.history, dict(query.attributes)
    since = -math.inf if query.since is None else query.since
    until = math.inf if query.until is None else query.until
    step = query.step or None
    number = look.uuids.number(query.text.strip()) if query.text else None
    if query.text and number is None and attributes.setdefault("filename", query.text) != query.text:
        return
    if "uuid" in attributes:
        named = look.uuids.number(attributes.pop("uuid"))
        if named is None or number not in (None, named):
            return
        number = named
    if number is None:
        yield from history.search(attributes, step, since, until, _PATIENCE)
        return
    for each in reversed(history.sightings(number)):
        has = history.flowfile(each).attributes.get
        matches = all(has(name) == value for name, value in attributes.items())
        if matches and step in (None, each.row.step) and since <= each.row.time <= until:
            yield each
