"""The rows below a CSV file's header, as chunks of cells. An empty cell is None, and `""` is empty text.

The text is cut into blocks of whole lines. Arrow parses the blocks of a large file, where it is sure to agree with the
`csv` module. That module parses small files, and each block that has anything to skip, reject or explain.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, TextIO

from flowkit.model.errors import Reject
from flowkit.records.ahead import mapped_ahead
from flowkit.records.base import LARGEST_RECORD, too_large
from flowkit.records.chunk import Chunk, Rejected
from flowkit.records.columns import Array, Spelled, arrow
from flowkit.records.csv_layout import Layout, RowSet, empty_record
from flowkit.records.types import ANY

# The limit is the process's, and 128 KB unless raised.
csv.field_size_limit(max(csv.field_size_limit(), LARGEST_RECORD))

BLOCK = 2 * 1024 * 1024
LARGE_FILE = 64 * 1024
_LINES_TO_CLOSE_A_QUOTE = 200
# The csv module does not say whether a cell was quoted, so this stands in for `""`. No decoded text has it.
_EMPTY = "\ud800"
_line_breaks = re.compile(r"\r\n?|\n").findall
_Parsed = tuple[list[Array], Array | None]


class _EndlessLine(Exception):
    pass


class Parser:
    def __init__(self, layout: Layout, *, is_large: bool, only_empty_text: RowSet | None = None) -> None:
        self.empty_rows = 0
        self._layout = layout
        self._width = len(layout.names)
        self._only_empty_text = only_empty_text or RowSet()
        self._line, self._position = layout.skip_lines + 1, 1
        is_usual = not (layout.spaced or layout.escape) and (layout.delimiter + (layout.quote or "")).isascii()
        self._uses_arrow = is_large and is_usual

    def chunks(self, text: TextIO) -> Iterator[Chunk]:
        blocks = self._blocks(text)
        parsed = mapped_ahead(self._by_arrow, blocks) if self._uses_arrow else ((block, None) for block in blocks)
        try:
            for block, arrays in parsed:
                chunk = self._of_arrays(block, *arrays) if arrays else self._of_text(block, parsed)
                self._position += len(chunk) + len(chunk.rejected)
                yield chunk
        except _EndlessLine:
            raise too_large(self._line) from None

    def _blocks(self, text: TextIO) -> Iterator[str]:
        for _ in range(self._layout.skip_lines):
            if not text.readline(LARGEST_RECORD):
                return
        quote, size = self._layout.quote, BLOCK if self._uses_arrow else LARGE_FILE
        while block := text.read(size):
            parts = [block, text.readline(LARGEST_RECORD)]
            if quote and parts[1] and quote in block:
                # A block that ends within quotes is parsed with the next, which is only slower.
                quotes = block.count(quote) + parts[1].count(quote)
                while quotes % 2 and len(parts) < _LINES_TO_CLOSE_A_QUOTE and 0 < len(parts[-1]) < size:
                    parts.append(text.readline(LARGEST_RECORD))
                    quotes += parts[-1].count(quote)
            if len(parts[-1]) == LARGEST_RECORD:
                whole = "".join(parts[:-1])
                yield whole[: max(whole.rfind("\n"), whole.rfind("\r")) + 1]
                raise _EndlessLine
            yield "".join(parts)

    def _by_arrow(self, block: str) -> tuple[str, _Parsed | None]:
        """The columns, and the lines if they can be written again as they are."""
        from pyarrow import csv as arrow_csv

        layout, pa, pc = self._layout, arrow.pa, arrow.pc
        data = (block if block.endswith(("\n", "\r")) else block + "\n").encode()
        has_quotes = bool(layout.quote) and (layout.quote or "").encode() in data
        # Arrow would let text after a closing quote pass, and drop a byte order mark.
        if block.startswith("\ufeff") or (has_quotes and not arrow.has_match(data, _well_quoted(*layout[:2]))):
            return block, None
        names = list(map(str, range(self._width)))
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(data),
                arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                arrow_csv.ParseOptions(
                    delimiter=layout.delimiter, quote_char=has_quotes and layout.quote, ignore_empty_lines=False
                ),
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=layout.quotes_everything,
                ),
            )
        except pa.ArrowInvalid:
            return block, None
        columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        if _has_empty_row(columns):
            return block, None
        is_as_written = not (
            layout.quotes_everything or b"\r" in data or arrow.has_match(data, _formula(layout.delimiter))
        )
        lines = pc.split_pattern(arrow.one_string(data), "\n").flatten()[:-1] if is_as_written else None
        return block, (columns, arrow.joined([lines, "\n"]) if lines is not None and len(lines) == len(table) else None)

    def _of_arrays(self, block: str, columns: list[Array], source_lines: Array | None) -> Chunk:
        count, layout = len(columns[0]), self._layout
        height = count if source_lines is not None else _breaks(block) + (not block.endswith(("\n", "\r")))
        lines: Sequence[int] = range(self._line, self._line + count)
        if height != count:
            whole = arrow.joined(columns, " ")
            breaks = (
                arrow.pc.count_substring_regex(whole, r"\r\n?|\n")
                if "\r" in block
                else arrow.pc.count_substring(whole, "\n")
            )
            lines = list(
                accumulate(arrow.numbers_in(breaks)[:-1], lambda line, more: line + more + 1, initial=self._line)
            )
        self._line += height
        spelled = {name: Spelled(column, ANY) for name, column in zip(layout.names, columns, strict=True)}
        chunk = Chunk.of_columns(spelled, range(self._position, self._position + count), lines=lines)
        if source_lines is not None and self._width > 1:
            chunk.source_lines = (layout.delimiter, layout.quote, "\n"), Spelled(source_lines, ANY)
        return chunk

    def _of_text(self, block: str, following: Iterator[tuple[str, object]]) -> Chunk:
        while (parsed := self._rows(block)) is None:
            if len(block) > LARGEST_RECORD + BLOCK:
                raise too_large(self._line_of_open_row)
            wanted, parts = 2 * len(block), [block]
            while sum(map(len, parts)) < min(wanted, LARGEST_RECORD + 2 * BLOCK) and (more := next(following, None)):
                parts.append(more[0])
            if len(parts) == 1:
                raise bad_quote(self._line_of_open_row)
            block = "".join(parts)
        rows, texts, is_marked = parsed
        first, self._line = self._line, self._line + len(texts)
        positions: Sequence[int] = range(self._position, self._position + len(rows))
        lines: Sequence[int] = range(first, first + len(rows))
        rejected: list[Rejected] = []
        is_regular = len(rows) == len(texts) and set(map(len, rows)) == {self._width} and all(map(any, rows))
        if not is_regular or (is_marked and not all(map(_has_value, rows))):
            rows, positions, lines, rejected = self._sifted(rows, texts, first)
        restore = self._restored if is_marked else _nulled
        columns = map(restore, zip(*rows, strict=True)) if rows else [[]] * self._width
        return Chunk.of_cells(dict(zip(self._layout.names, columns, strict=True)), positions, rejected, lines=lines)

    def _rows(self, block: str) -> tuple[list[list[str]], list[str], bool] | None:
        """The rows, the lines, and whether empty text is marked in them. None if the block ends within quotes."""
        layout = self._layout
        is_marked = bool(layout.quote) and 2 * (layout.quote or "") in block
        if is_marked:
            block = _empty_text(layout.delimiter, layout.quote, layout.spaced)(_EMPTY, block)
        texts = _lines(block)
        parser = csv.reader(texts, strict=True, **layout.dialect)
        rows: list[list[str]] = []
        try:
            rows.extend(parser)
        except csv.Error as error:
            self._line_of_open_row = self._line + sum(map(_height, rows))
            if "unexpected end of data" in str(error):
                return None
            raise (too_large if "field limit" in str(error) else bad_quote)(self._line_of_open_row) from None
        return rows, texts, is_marked

    def _restored(self, cells: Sequence[str]) -> list[str | None]:
        # Within a quoted cell, the pair was an escaped quote.
        empty, quote = None if self._layout.quotes_everything else "", self._layout.quote or ""
        return [empty if cell == _EMPTY else cell.replace(_EMPTY, quote) or None for cell in cells]

    def _sifted(
        self, rows: list[list[str]], texts: list[str], first: int
    ) -> tuple[list[list[str]], list[int], list[int], list[Rejected]]:
        """Rows among which some are empty, ragged or several lines long."""
        layout, width = self._layout, self._width
        least, line, position = width, first, self._position
        while least and layout.names[least - 1] in layout.unnamed:
            least -= 1
        no_values = empty_record(width, layout.delimiter, layout.quote or "")
        good, positions, lines, rejected = [], [], [], []
        for row in rows:
            text = texts[line - first].rstrip("\r\n").replace(_EMPTY, 2 * (layout.quote or ""))
            if text == no_values and layout.quote:
                row = row if position in self._only_empty_text else [""] * width
            elif (not _has_value(row) and not (layout.is_stated and row)) or (
                len(row) == 1 < width and row[0].isspace()
            ):
                self.empty_rows += len(row) > 1
                line += _height(row)
                continue
            if len(row) >= least and not _has_value(row[width:]):
                good.append(row[:width] + [""] * (width - len(row)))
                positions.append(position)
                lines.append(line)
            else:
                reason = (
                    f"Line {line} has {len(row)} {'cell' if len(row) == 1 else 'cells'}, but the header has {least}."
                )
                if len(row) > width:
                    reason += f" Put quotes around a value that contains {layout.delimiter!r}."
                whole = "".join(texts[line - first : line - first + _height(row)]).rstrip("\r\n")
                rejected.append(Rejected(position, reason, whole.replace(_EMPTY, 2 * (layout.quote or "")), line))
            position, line = position + 1, line + _height(row)
        return good, positions, lines, rejected


def _lines(block: str) -> list[str]:
    if len(block) <= 4 * BLOCK:
        return io.StringIO(block, newline="").readlines()
    # StringIO takes four bytes for a character.
    return re.findall(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++", block)


def _breaks(block: str) -> int:
    return block.count("\n") + (block.count("\r") - block.count("\r\n") if "\r" in block else 0)


def _nulled(cells: Sequence[str]) -> Sequence[str | None]:
    return cells if all(cells) else [cell or None for cell in cells]


def _has_value(row: list[str]) -> bool:
    return row.count("") + row.count(_EMPTY) < len(row)


def _has_empty_row(columns: list[Array]) -> bool:
    pc = arrow.pc
    if any(not column.null_count and pc.min(pc.binary_length(column)).as_py() for column in columns):
        return False
    return not pc.min(pc.binary_length(arrow.joined(columns))).as_py()


def _height(row: list[str]) -> int:
    return 1 + len(_line_breaks(" ".join(row)))


def bad_quote(line: int) -> Reject:
    return Reject(
        f"The row at line {line} has a quote that is not closed, or text after a closing quote. "
        "Close it, and double any quote inside a quoted value."
    )


@lru_cache(16)
def _empty_text(delimiter: str, quote: str, is_spaced: bool) -> Any:
    """What replaces each pair of quotes that stands between two delimiters."""
    between, pair = re.escape(delimiter), re.escape(2 * quote)
    before = rf"(?:(?<![^{between}\r\n]..){f'|(?<={between} ..)' if is_spaced else ''})"
    return re.compile(rf"{pair}{before}(?![^{between}\r\n])").sub


@lru_cache(16)
def _well_quoted(delimiter: str, quote: str) -> str:
    between, mark = (f"\\x{ord(sign):02x}" for sign in (delimiter, quote))
    quoted, bare = f"{mark}(?:[^{mark}]|{mark}{mark})*{mark}", rf"[^{mark}{between}\r\n][^{between}\r\n]*"
    return rf"\A(?:(?:{quoted}|{bare})?[{between}\r\n])*\z"


def _formula(delimiter: str) -> str:
    """Finds each cell that the writer might guard, and some more."""
    return rf"""(?:\A|[\x{ord(delimiter):02x}\n"])['\s]*(?:=|[-+@][^(|!\n]*[(|!])|"['\s]*[-+@]"""
