"""What must change in an xlsx workbook for calamine to read every cell exactly.

calamine does not tell how a cell is shown, and makes a float of every number. These cells are written anew, with a type
that leaves no doubt:

    1234 shown as 00000        text, since it is a code such as a zip code
    an integer past 2**53      an error cell with a mark, which the loader turns into the int
    midnight, shown as a time  an ISO timestamp, or it would be a date
    a date before 1900         an ISO date, or it would be a time of day
    a formula that gives ""    an empty cell

Most workbooks have none, and are only searched.
"""

import re
import zipfile
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from flowkit.records.workbooks.edits import Edit, Editor
from flowkit.records.workbooks.loader import INTEGER_MARK
from flowkit.records.workbooks.xlsx_styles import Style, cell_styles, counts_from_1904

_FEW_STYLES = 32
_root = re.compile(rb"<([\w.-]{1,64}:|)worksheet[\s>]").search
_attributes = re.compile(rb"""\s([\w:]++)\s*+=\s*+["']([^"'<]*+)""").findall
_is_integer = re.compile(rb"-?[0-9]{1,400}").fullmatch
_UNUSUAL_SERIAL = rb"[-0.]|[0-9]{7}|[0-9.]++[eE]"


def sheet_editors(archive: zipfile.ZipFile) -> dict[str, Editor]:
    styles: Mapping[int, Style] = {}
    is_1904, prefixes = False, {}
    for name in archive.namelist():
        if not (path := name.lower().replace("\\", "/").lstrip("/")).endswith(".xml"):
            continue
        with archive.open(name) as part:
            if path == "xl/styles.xml":
                styles = cell_styles(part)
            elif path == "xl/workbook.xml":
                is_1904 = counts_from_1904(part)
            elif root := _root(part.read(4096)):
                prefixes[name] = root[1]
    editors = {prefix: _CellEditor(prefix, styles, is_1904) for prefix in set(prefixes.values())}
    return {name: editors[prefix] for name, prefix in prefixes.items()}


class _CellEditor:
    def __init__(self, prefix: bytes, styles: Mapping[int, Style], is_1904: bool) -> None:
        self._patterns = _Patterns(prefix, styles)
        self._styles = styles
        self._is_1904 = is_1904
        self.boundary = self._patterns.start

    def edits(self, block: bytes) -> Iterator[Edit]:
        for cell in self._patterns.suspects(block):
            attributes = dict(_attributes(cell["attributes"]))
            if exact := self._exact(attributes, cell["value"] or b""):
                place = b' r="%s"' % attributes[b"r"] if b"r" in attributes else b""
                yield cell.start(), cell.end(), self._patterns.cell(place, *exact)

    def _exact(self, attributes: Mapping[bytes, bytes], value: bytes) -> tuple[str, str] | None:
        """The type and the value that the cell should have, unless it is read rightly as it is."""
        if (kind := attributes.get(b"t", b"n")) != b"n":
            return ("n", "") if kind == b"str" and not value else None
        try:
            style, number = self._styles.get(int(attributes.get(b"s", 0)), Style()), float(value)
        except ValueError:
            return None
        whole = int(value) if _is_integer(value) else int(number) if number.is_integer() else None
        if style.digits and whole is not None:
            return "str", f"{whole:0{style.digits}}"
        if abs(number) >= 2**53 and _is_integer(value):
            return "e", f"{INTEGER_MARK}{whole}"
        if style.is_duration:
            return None if abs(number) < timedelta.max.days else ("n", repr(number))
        return self._moment(number, style) if style.shows_date or style.shows_time else None

    def _moment(self, days: float, style: Style) -> tuple[str, str] | None:
        is_time = 0 <= days < 1 and not (self._is_1904 and style.shows_date)
        if not style.is_thai and (is_time or (days >= 1 and not (style.shows_time and days.is_integer()))):
            return None
        if days < 0 and not style.shows_date:
            return "n", repr(days)
        # Excel counts a 29 February 1900, which never was.
        epoch = datetime(1904, 1, 1) if self._is_1904 else datetime(1899, 12, 31 if 0 < days < 60 else 30)
        try:
            moment = epoch + timedelta(milliseconds=round(days * 86_400_000))
        except (OverflowError, ValueError):
            return "n", repr(days)
        is_date = days.is_integer() and not style.shows_time
        return "d", (moment.time() if is_time else moment.date() if is_date else moment).isoformat()


class _Patterns:
    """For the cells of a sheet whose elements have this prefix. Each search starts with plain text, which is quick."""

    def __init__(self, prefix: bytes, styles: Mapping[int, Style]) -> None:
        self.start = b"<%sc" % prefix
        self._prefix = prefix
        c, f, v = (re.escape(prefix + name) for name in (b"c", b"f", b"v"))
        to_value = rb"\s*+(?:<%s\b[^<]*+(?:</%s>\s*+)?)?<%s\b[^<>/]*+" % (f, f, v)
        self._cell = re.compile(
            rb"<%s(?P<attributes>(?:\s[^<>]*+)?)>%s(?:/>|>(?P<value>[^<]*+)</%s>)\s*+</%s>" % (c, to_value, v, c)
        ).match
        searches = [rb"v>-?[0-9]{16,}+<", rb"""str["'][^<>]*+>%s(?:/>|><)""" % to_value]
        for value, indexes in _suspect_values(styles).items():
            chosen = b"|".join(b"%d" % each for each in indexes) if len(indexes) <= _FEW_STYLES else b"[0-9]++"
            searches.append(rb"""s=["'](?:%s)["'][^<>]*+>%s>(?:%s)""" % (chosen, to_value, value))
        self._searches = [re.compile(each).finditer for each in searches]

    def suspects(self, block: bytes) -> Iterator[re.Match[bytes]]:
        """The cells that may need a change, in order."""
        last = 0
        for hit in sorted(found.start() for search in self._searches for found in search(block)):
            start, last = block.rfind(self.start, last, hit), hit
            if start >= 0 and (cell := self._cell(block, start)):
                yield cell

    def cell(self, place: bytes, kind: str, value: str) -> bytes:
        prefix = self._prefix
        inner = b"<%sv>%s</%sv>" % (prefix, value.encode(), prefix) if value else b""
        return b'<%sc%s t="%s">%s</%sc>' % (prefix, place, kind.encode(), inner, prefix)


def _suspect_values(styles: Mapping[int, Style]) -> dict[bytes, list[int]]:
    """Patterns for the start of a value, each with the styles under which such a value may be misread."""
    found: dict[bytes, list[int]] = {}
    for index, style in styles.items():
        midnight = rb"|[0-9]++(?:\.0*+)?<" if style.shows_time else b""
        found.setdefault(b"" if style.digits or style.is_thai else _UNUSUAL_SERIAL + midnight, []).append(index)
    return found
