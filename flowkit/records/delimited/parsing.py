"""The rows below a CSV file's header, as chunks of cells. An empty cell is None, and `""` is empty text.

The text is cut into blocks of whole lines. Arrow parses the blocks of a large file, where it is sure to agree with the
`csv` module. That module parses small files, and each block that has anything to skip, reject or explain.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, islice
from typing import Any, TextIO

from flowkit.model.errors import Reject
from flowkit.records.ahead import mapped_ahead
from flowkit.records.base import LARGEST_RECORD, too_large
from flowkit.records.chunk import Chunk, Rejected
from flowkit.records.columns import Array, Spelled, arrow
from flowkit.records.delimited.doubts import swallowed_rows, swallows_rows
from flowkit.records.delimited.layout import Layout, RowSet, empty_record
from flowkit.records.types import ANY

# The limit is the process's, and 128 KB unless raised.
csv.field_size_limit(max(csv.field_size_limit(), LARGEST_RECORD))

BLOCK = 2 * 1024 * 1024
SMALL_BLOCK = LARGE_FILE = 64 * 1024
_LINES_TO_CLOSE_A_QUOTE = 200
# The csv module does not say whether a cell was quoted, so this stands in for `""`. No decoded text has it.
_EMPTY = "\ud800"
_IF_UNQUOTED = "If quotes are ordinary characters in this file, give the reader quote=None."
_IF_ESCAPED = r"If a backslash escapes the character after it, give the reader escape='\\'."
_Parsed = tuple[list[Array], Array | None]


class _EndlessLine(Exception):
    pass


class _Measured(list[str]):
    """A row whose cells do not tell how many lines it takes, since an escape may stand between a CR and an LF."""

    height: int


class Parser:
    def __init__(self, layout: Layout, *, is_large: bool, only_empty_text: RowSet | None = None) -> None:
        self.empty_rows = 0
        self.keeps_lines = False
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
                following = (more for more, _ in parsed)
                while block:
                    chunk, block = (self._of_arrays(block, *arrays), "") if arrays else self._of_text(block, following)
                    self._position += len(chunk) + len(chunk.rejected)
                    yield chunk
        except _EndlessLine:
            raise too_large(self._line) from None

    def _blocks(self, text: TextIO) -> Iterator[str]:
        for _ in range(self._layout.skip_lines):
            if not text.readline(LARGEST_RECORD):
                return
        quote, size = self._layout.quote, BLOCK if self._uses_arrow else SMALL_BLOCK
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
        if _has_empty_row(columns) or (has_quotes and not layout.trusts_quotes and self._is_doubtful(data, columns)):
            return block, None
        is_as_written = self.keeps_lines and not (
            layout.quotes_everything or b"\r" in data or arrow.has_match(data, _formula(layout.delimiter))
        )
        lines = pc.split_pattern(arrow.one_string(data), "\n").flatten()[:-1] if is_as_written else None
        return block, (columns, arrow.joined([lines, "\n"]) if lines is not None and len(lines) == len(table) else None)

    def _is_doubtful(self, data: bytes, columns: list[Array]) -> bool:
        """Whether a quoted cell seems to swallow rows. Few cells have both a line break and enough delimiters."""
        delimiter, pc = self._layout.delimiter, arrow.pc
        if self._width == 1 or (data.count(b"\n") == len(columns[0]) and not arrow.has_match(data, r"\r(?:[^\n]|\z)")):
            return False
        is_prose = rf'"|{delimiter} ' if delimiter in ",;" else '"'
        for column in columns:
            text = bytes(arrow.data_of(column))
            if b"\n" not in text and b"\r" not in text:
                continue
            if pc.max(pc.count_substring(column, delimiter)).as_py() < self._width - 1:
                continue
            is_suspect = pc.and_not(
                pc.match_substring_regex(column, rf"(?s)[\r\n].*\x{ord(delimiter):02x}|\x{ord(delimiter):02x}.*[\r\n]"),
                pc.match_substring_regex(column, is_prose),
            )
            if is_suspect.true_count:
                rows = zip(*(arrow.joined([each.filter(is_suspect)]).to_pylist() for each in columns), strict=True)
                if any(swallows_rows(row, delimiter) for row in rows):
                    return True
        return False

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

    def _of_text(self, block: str, following: Iterator[str]) -> tuple[Chunk, str]:
        """The block's rows. If the last goes on into later blocks, what is left of those comes with them."""
        blocks, rows = [block], list[list[str]]()
        height, is_open = self._parse(_lines(self._marked(block)), rows, block)
        rest = ""
        if is_open:
            height, rest = self._finish_row(blocks, rows, following)
        first, self._line = self._line, self._line + height
        pair = 2 * (self._layout.quote or "")
        is_marked = bool(pair) and any(pair in each for each in blocks)
        positions: Sequence[int] = range(self._position, self._position + len(rows))
        lines: Sequence[int] = range(first, first + len(rows))
        rejected: list[Rejected] = []
        is_regular = len(rows) == height and set(map(len, rows)) == {self._width} and all(map(any, rows))
        if not is_regular or (is_marked and not all(map(_has_value, rows))):
            rows, positions, lines, rejected = self._sifted(rows, chain.from_iterable(map(_lines, blocks)), first)
        restore = self._restored if is_marked else _nulled
        columns = map(restore, zip(*rows, strict=True)) if rows else [[]] * self._width
        cells = dict(zip(self._layout.names, columns, strict=True))
        return Chunk.of_cells(cells, positions, rejected, lines=lines), rest

    def _marked(self, block: str) -> str:
        """As the `csv` module must get it. It has the same lines."""
        layout = self._layout
        if layout.quote and 2 * layout.quote in block:
            block = _empty_text(layout.delimiter, layout.quote, layout.spaced)(_EMPTY, block)
        return block

    def _parse(
        self, lines: Iterable[str], rows: list[list[str]], block: str, most: int | None = None
    ) -> tuple[int, bool]:
        """Add to `rows`. Gives how many lines were read, and whether they end within a row."""
        parser = self._layout.parser(lines)
        try:
            rows.extend(islice(_measured(parser) if self._layout.escape else parser, most))
        except csv.Error as error:
            if "unexpected end of data" in str(error):
                return parser.line_num, True
            line = self._line + sum(map(_height, rows))
            raise (too_large(line) if "field limit" in str(error) else bad_quote(line, block)) from None
        return parser.line_num, False

    def _finish_row(self, blocks: list[str], rows: list[list[str]], following: Iterator[str]) -> tuple[int, str]:
        """Add the row that the block leaves open, and the blocks that it takes. Gives the height, and the text left."""
        above, layout = sum(map(_height, rows)), self._layout
        start = "".join(islice(_lines(blocks[0]), above, None))

        def lines() -> Iterator[Iterable[str]]:
            yield _lines(self._marked(start))
            size, fed = len(start), 1
            for block in following:
                if size > LARGEST_RECORD:
                    raise too_large(self._line + above)
                blocks.append(block)
                size += len(block)
                # The csv module takes four bytes for a character, so it gets none until the row could end.
                if layout.escape or not _stays_open(layout.delimiter, layout.quote)(block):
                    yield from (_lines(self._marked(each)) for each in blocks[fed:])
                    fed = len(blocks)

        count, is_open = self._parse(chain.from_iterable(lines()), rows, start, 1)
        if is_open:
            raise bad_quote(self._line + above, start)
        in_last = above + count - sum(map(_breaks, blocks[:-1]))
        return above + count, "".join(islice(_lines(blocks[-1]), in_last, None))

    def _restored(self, cells: Sequence[str]) -> list[str | None]:
        # Within a quoted cell, the pair was an escaped quote.
        empty, quote = None if self._layout.quotes_everything else "", self._layout.quote or ""
        return [empty if cell == _EMPTY else cell.replace(_EMPTY, quote) or None for cell in cells]

    def _sifted(
        self, rows: list[list[str]], texts: Iterator[str], first: int
    ) -> tuple[list[list[str]], list[int], list[int], list[Rejected]]:
        """Rows among which some are empty, ragged or several lines long."""
        layout, width = self._layout, self._width
        least, line, position = width, first, self._position
        while least and layout.names[least - 1] in layout.unnamed:
            least -= 1
        no_values = empty_record(width, layout.delimiter, layout.quote or "")
        good, positions, lines, rejected = [], [], [], []
        for row in rows:
            height = _height(row)
            text = (next(texts) if height == 1 else _joined(islice(texts, height))).rstrip("\r\n")
            if height > 1 and not layout.trusts_quotes and layout.quote and len(row) == width:
                self._check_quotes(row, text, line, height)
            if text == no_values and layout.quote:
                row = row if position in self._only_empty_text else [""] * width
            elif self._is_filler(row):
                self.empty_rows += len(row) > 1
                line += height
                continue
            if len(row) >= least and not _has_value(row[width:]):
                good.append(row[:width] + [""] * (width - len(row)))
                positions.append(position)
                lines.append(line)
            else:
                rejected.append(Rejected(position, self._why_ragged(row, least, line), text, line))
            position, line = position + 1, line + height
        return good, positions, lines, rejected

    def _check_quotes(self, row: list[str], text: str, line: int, height: int) -> None:
        layout = self._layout
        is_escaped = layout.escape and layout.escape in text
        if not is_escaped and swallows_rows([cell or "" for cell in self._restored(row)], layout.delimiter):
            raise swallowed_rows(line, line + height - 1)

    def _is_filler(self, row: list[str]) -> bool:
        if len(row) == 1 < self._width and row[0].isspace():
            return True
        if _has_value(row) or (self._layout.is_stated and row):
            return False
        return _EMPTY not in row or self._layout.quotes_names or len(row) != self._width

    def _why_ragged(self, row: list[str], least: int, line: int) -> str:
        reason = f"Line {line} has {len(row)} {'cell' if len(row) == 1 else 'cells'}, but the header has {least}."
        if (height := _height(row)) > 1 and self._layout.quote:
            return f"{reason} A quote makes it go on to line {line + height - 1}. {_IF_UNQUOTED}"
        if len(row) > self._width:
            reason += f" Put quotes around a value that contains {self._layout.delimiter!r}."
            if not self._layout.escape and any(cell.endswith("\\") for cell in row[:-1]):
                reason += f" {_IF_ESCAPED}"
        return reason


def _lines(block: str) -> Iterable[str]:
    if len(block) <= 4 * BLOCK:
        return io.StringIO(block, newline="")
    # StringIO takes four bytes for a character.
    return (found[0] for found in re.finditer(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++", block))


def _joined(lines: Iterator[str]) -> str:
    """A few at a time, since a list of millions of short lines is many times their size."""
    return "".join(iter(lambda: "".join(islice(lines, 10_000)), ""))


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
    return row.height if isinstance(row, _Measured) else 1 + _breaks(" ".join(row))


def _measured(parser: Any) -> Iterator[list[str]]:
    above = 0
    for row in map(_Measured, parser):
        row.height, above = parser.line_num - above, parser.line_num
        yield row


def bad_quote(line: int, text: str) -> Reject:
    """`text` is some of the file around that line."""
    other_fix = _IF_ESCAPED if '\\"' in text else _IF_UNQUOTED
    return Reject(
        f"The row at line {line} has a quote that is not closed, or text after a closing quote. "
        f"Close it, and double any quote inside a quoted value. {other_fix}"
    )


@lru_cache(16)
def _empty_text(delimiter: str, quote: str, is_spaced: bool) -> Any:
    """What replaces each pair of quotes that stands between two delimiters."""
    between, pair = re.escape(delimiter), re.escape(2 * quote)
    before = rf"(?:(?<![^{between}\r\n]..){f'|(?<={between} ..)' if is_spaced else ''})"
    return re.compile(rf"{pair}{before}(?![^{between}\r\n])").sub


@lru_cache(16)
def _stays_open(delimiter: str, quote: str) -> Any:
    """What tells whether text that starts within a quoted cell also ends in one, and in the same row."""
    between, mark = re.escape(delimiter), re.escape(quote)
    within, bare = f"(?:[^{mark}]++|{mark}{mark})*+", rf"[^{mark}{between}\r\n]*+"
    return re.compile(f"{within}(?:{mark}{between}(?:{bare}{between})*+{mark}{within})*+").fullmatch


@lru_cache(16)
def _well_quoted(delimiter: str, quote: str) -> str:
    between, mark = (f"\\x{ord(sign):02x}" for sign in (delimiter, quote))
    quoted, bare = f"{mark}(?:[^{mark}]|{mark}{mark})*{mark}", rf"[^{mark}{between}\r\n][^{between}\r\n]*"
    return rf"\A(?:(?:{quoted}|{bare})?[{between}\r\n])*\z"


def _formula(delimiter: str) -> str:
    """Finds each cell that the writer might guard, and some more."""
    return rf"""(?:\A|[\x{ord(delimiter):02x}\n"])['\s]*(?:=|[-+@][^(|!\n]*[(|!])|"['\s]*[-+@]"""
