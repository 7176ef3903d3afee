"""The table in a sheet's rows: its header, and its records as chunks."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from flowkit.model.errors import Reject
from flowkit.records.base import Reader
from flowkit.records.chunk import Chunk
from flowkit.records.columns import Values
from flowkit.records.delimited.doubts import check_header
from flowkit.records.delimited.layout import Row, column_names, find_header
from flowkit.records.values import spell
from flowkit.records.workbooks.format import Excel
from flowkit.records.workbooks.loader import FEWEST_ROWS
from flowkit.records.workbooks.process import Rows
from flowkit.records.workbooks.xlsx_cells import restorer

_MOST_EMPTY_CELLS = 50_000
"""In one chunk."""


def found_table(batches: Iterator[Rows], reader: Reader, format: Excel) -> Iterator[Chunk]:
    """In a sheet as people make it. Empty rows are passed over."""
    batches = (rows for rows in map(_without_blank_rows, batches) if rows.numbers)
    if (top := next(batches, None)) is None:
        return
    sample = [Row(number, number, _texts(top.row(at))) for at, number in enumerate(top.numbers[:FEWEST_ROWS])]
    header = sample[0]
    if format.header and format.skip_rows is None:
        header = find_header(sample, "Excel(skip_rows")
        check_header(header, sample[sample.index(header) + 1 :], "Excel(skip_rows")
    given = format.columns or (header.cells if format.header else ())
    names, unnamed = column_names([*[""] * top.margin, *given, *[""] * (len(top.columns) - len(given))])
    if len(given) > len(top.columns):
        raise Reject(f"columns= has {len(given)} names, but the sheet has only {len(top.columns)} columns.")
    position, last = 1, header.line - (not format.header)
    optional = set(unnamed if given else unnamed[: top.margin])
    reader.columns = [name for name in names if name not in optional]
    for rows in chain([top.after(top.numbers.index(header.line) + format.header)], batches):
        if count := len(rows.numbers):
            reader.empty_rows += rows.numbers[-1] - last - count
            cells = dict(zip(names[top.margin :], rows.columns, strict=True))
            yield _chunk(cells, optional, range(position, position + count), rows.numbers)
            position, last = position + count, rows.numbers[-1]


def written_table(batches: Iterator[Rows], reader: Reader, count: int) -> Iterator[Chunk]:
    """In a sheet that a step wrote with so many records. Each row below the first is one, even with no values."""
    if (top := next(batches, None)) is None:
        reader.columns = list(reader.types)
        return
    reader.columns = names = list(map(spell, top.row(0)))
    restorers = [restorer(reader.types[name]) if name in reader.types else None for name in names]
    for rows in _with_empty_rows(chain([top.after(1)], batches), len(names), count + 1):
        columns = {
            name: Values([cell if cell is None else restore(cell) for cell in cells] if restore else cells)
            for name, restore, cells in zip(names, restorers, rows.columns, strict=True)
        }
        yield Chunk.of_columns(columns, range(rows.numbers[0] - 1, rows.numbers[-1]), lines=rows.numbers)


def _texts(row: list[Any]) -> list[str]:
    texts = list(map(spell, row))
    while texts and not texts[-1]:
        texts.pop()
    return texts


def _without_blank_rows(rows: Rows) -> Rows:
    """A row of nothing but empty text looks like an empty one."""
    blank: Sequence[int] = range(len(rows.numbers))
    for column in rows.columns:
        if not (blank := [index for index in blank if column[index] in (None, "")]):
            return rows
    return rows.take(sorted(set(range(len(rows.numbers))).difference(blank)))


def _chunk(cells: dict[str, list[Any]], unnamed: set[str], positions: range, lines: Sequence[int]) -> Chunk:
    """A record has a field for a column without a name only if it has a value there."""
    kept = {name: Values(it) for name, it in cells.items() if name not in unnamed or set(it) - {None, ""}}
    if unnamed.isdisjoint(kept):
        return Chunk.of_columns(kept, positions, lines=lines)

    def records() -> list[dict[str, Any]]:
        return [
            {name: cell for name, cell in zip(kept, row, strict=True) if name not in unnamed or cell not in (None, "")}
            for row in zip(*(column.data for column in kept.values()), strict=True)
        ]

    return Chunk(records(), positions, records, lines=lines)


def _with_empty_rows(batches: Iterator[Rows], width: int, last: int) -> Iterator[Rows]:
    """Every row from the second to the last."""
    size, start = _MOST_EMPTY_CELLS // width + 1, 2
    for rows in batches:
        stop = rows.numbers[-1] + 1 if rows.numbers else start
        if stop - start == len(rows.numbers) > 0:
            yield rows._replace(numbers=range(start, stop))
        else:
            yield from _spread(rows, range(start, stop), size)
        start = stop
    yield from _spread(Rows(0, (), [[]] * width), range(start, last + 1), size)


def _spread(rows: Rows, numbers: range, size: int) -> Iterator[Rows]:
    by_number = [dict(zip(rows.numbers, column, strict=True)) for column in rows.columns]
    for at in range(0, len(numbers), size):
        part = numbers[at : at + size]
        yield Rows(0, part, [list(map(cells.get, part)) for cells in by_number])
