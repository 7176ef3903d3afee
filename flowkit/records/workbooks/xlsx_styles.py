"""What the number formats of an xlsx workbook say about the numbers in its cells."""

import re
from collections.abc import Callable
from typing import IO, NamedTuple
from xml.parsers import expat

_BUILT_IN = {
    **dict.fromkeys((*range(14, 18), *range(27, 32), *range(34, 37), *range(50, 59), *range(71, 75), 81), "d"),
    **dict.fromkeys((*range(18, 22), 32, 33, 45, 47, 75, 76, 78, 80), "h"),
    **dict.fromkeys((22, 77), "d h"),
    **dict.fromkeys((46, 79), "[h]"),
}
"""A code of the same kind for each format that a workbook names only by number."""
_THAI = range(71, 82)
_literals = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|general|am/pm|a/p|e[-+]').sub


class Style(NamedTuple):
    digits: int = 0
    """How many a whole number is shown with, where zeros fill it up."""
    shows_date: bool = False
    shows_time: bool = False
    is_duration: bool = False
    is_thai: bool = False
    """calamine takes these built-in formats for those of plain numbers."""


def style_of(code: str) -> Style:
    if len(code) > 1 and not code.strip("0"):
        return Style(digits=len(code))
    signs = set(_literals("", code.lower()).partition(";")[0])
    if "[" in signs:
        return Style(is_duration=True)
    shows_time = bool(signs & set("hs"))
    return Style(shows_date=bool(signs & set("dy" if shows_time else "dmyeab")), shows_time=shows_time)


def cell_styles(part: IO[bytes]) -> dict[int, Style]:
    """From `styles.xml`, those that are not plain, by the index that cells refer to."""
    codes: dict[int, str] = {}
    formats: list[int] = []

    def note(parent: str, name: str, attributes: dict[str, str]) -> None:
        if (parent, name) == ("numFmts", "numFmt"):
            codes[int(attributes.get("numFmtId", 0))] = attributes.get("formatCode", "")
        elif (parent, name) == ("cellXfs", "xf"):
            formats.append(int(attributes.get("numFmtId", 0)))

    _visit(part, note)
    styles = {id: style_of(code)._replace(is_thai=id in _THAI) for id, code in _BUILT_IN.items()}
    styles |= {id: style_of(code) for id, code in codes.items()}
    return {index: styles[id] for index, id in enumerate(formats) if any(styles.get(id, ()))}


def counts_from_1904(part: IO[bytes]) -> bool:
    """From `workbook.xml`."""
    stated = set()

    def note(parent: str, name: str, attributes: dict[str, str]) -> None:
        if (parent, name) == ("workbook", "workbookPr"):
            stated.add(attributes.get("date1904"))

    _visit(part, note)
    return bool(stated & {"1", "true"})


def _visit(part: IO[bytes], note: Callable[[str, str, dict[str, str]], None]) -> None:
    path = [""]

    def start(name: str, attributes: dict[str, str]) -> None:
        path.append(name.rpartition(":")[2])
        if len(path) > 256:
            raise ValueError("its XML is nested too deeply")
        note(path[-2], path[-1], attributes)

    def refuse(*declaration: object) -> None:
        raise ValueError("it declares XML entities")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, lambda name: path.pop()
    parser.EntityDeclHandler = refuse
    parser.ParseFile(part)
