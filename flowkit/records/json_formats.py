"""JSON and JSON Lines."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, NoReturn, TextIO

import msgspec

from flowkit.expressions.nesting import DEEPEST, TooDeep, check_depth, is_too_deep
from flowkit.model.errors import Reject
from flowkit.records.base import BLOCK, LARGEST_RECORD, Chunk, Reader, Record, Rejected, TextFormat, Writer, too_large
from flowkit.records.values import encode_lines, exact_float

_OBJECTS = msgspec.json.Decoder(Record, float_hook=exact_float)
_BAD_JSON = (msgspec.DecodeError, RecursionError)
_NOT_AN_OBJECT = "is not a JSON object, so it has no fields."
_space = re.compile(r"[ \t\r\n]*").match


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value; write null")


# msgspec cannot say where a value ends, and the standard library can.
_next_value = json.JSONDecoder(parse_float=exact_float, parse_constant=_no_constant).raw_decode


@dataclass(frozen=True, kw_only=True)
class JSONLines(TextFormat):
    """One JSON object on each line. Blank lines are passed over."""

    name = "jsonl"
    mime_type = "application/x-ndjson"
    extensions = (".jsonl", ".ndjson")

    def chunks(self, stream: BinaryIO, reader: Reader) -> Iterator[Chunk]:
        line = position = 1
        with self.text(stream, None) as text:
            while block := text.read(BLOCK):
                rest = text.readline(LARGEST_RECORD)
                block += rest
                lines = block.split("\n")
                if not lines[-1]:
                    lines.pop()
                if len(rest) == LARGEST_RECORD:
                    raise too_large(line + len(lines) - 1)
                if line == 1 and "\0" in block[:2]:
                    raise self.wrong_encoding(1)
                chunk = _whole_block(block, lines, position) or _line_by_line(lines, line, position)
                line += len(lines)
                position += len(chunk.records) + len(chunk.rejected)
                yield chunk

    def writer(self, stream: BinaryIO, like: Reader | None = None) -> Writer:
        return _LinesWriter(self, stream, like)


def _whole_block(block: str, lines: list[str], position: int) -> Chunk | None:
    def decode() -> list[Record]:
        # Not decode_lines, which also takes an object on two lines, and two on one.
        return list(map(_OBJECTS.decode, lines))

    try:
        records = decode()
    except _BAD_JSON:
        return None
    # A level takes two characters.
    if max(map(len, lines)) > 2 * DEEPEST and is_too_deep(block):
        return None
    return Chunk(records, range(position, position + len(lines)), decode)


def _line_by_line(lines: list[str], first_line: int, position: int) -> Chunk:
    records, texts, positions, rejected = [], [], [], []
    for line, text in enumerate(lines, first_line):
        if not text or text.isspace():
            continue
        try:
            check_depth(text, f"Line {line}")
            # Files that were joined end to end have a byte order mark inside.
            records.append(_OBJECTS.decode(bare := text.removeprefix("\ufeff")))
            texts.append(bare)
            positions.append(position)
        except TooDeep as error:
            rejected.append(Rejected(position, str(error), text))
        except _BAD_JSON as error:
            cause = str(error).removeprefix("JSON is malformed: ")
            fault = _NOT_AN_OBJECT if cause.startswith("Expected `object`") else f"is not valid JSON: {cause}."
            if line == 1 and text.lstrip("\ufeff \t").startswith("["):
                fault += " If the file is one array, set reader='json'."
            rejected.append(Rejected(position, f"Line {line} {fault}", text))
        position += 1
    return Chunk(records, positions, lambda: list(map(_OBJECTS.decode, texts)), rejected)


@dataclass(frozen=True, kw_only=True)
class JSON(TextFormat):
    """An array of objects. One object, or several one after another, can be read too."""

    name = "json"
    mime_type = "application/json"
    extensions = (".json",)

    def chunks(self, stream: BinaryIO, reader: Reader) -> Iterator[Chunk]:
        position = 1
        with self.text(stream, None) as text:
            values: list[tuple[Any, str]] = []
            size = 0
            for pair in _Scanner(text, self).values():
                values.append(pair)
                size += len(pair[1])
                if size > BLOCK:
                    yield _chunk_of(values, position)
                    position, values, size = position + len(values), [], 0
            if values:
                yield _chunk_of(values, position)

    def writer(self, stream: BinaryIO, like: Reader | None = None) -> Writer:
        return _ArrayWriter(self, stream, like)


def _chunk_of(values: list[tuple[Any, str]], first: int) -> Chunk:
    records, texts, positions, rejected = [], [], [], []
    for position, (value, text) in enumerate(values, first):
        if is_too_deep(text):
            rejected.append(Rejected(position, str(TooDeep(f"Item {position}")), text))
        elif type(value) is dict:
            records.append(value)
            texts.append(text)
            positions.append(position)
        else:
            rejected.append(Rejected(position, f"Item {position} {_NOT_AN_OBJECT}", text))
    return Chunk(records, positions, lambda: [_next_value(text)[0] for text in texts], rejected)


class _Scanner:
    """Walks the items of top-level arrays, and other top-level values, holding little more than one at a time."""

    def __init__(self, text: TextIO, format: JSON) -> None:
        self._text = text
        self._buffer = ""
        self._at = 0
        self._lines_before = 0
        self._ended = False
        self._read_more()
        if "\0" in self._buffer[:2]:
            raise format.wrong_encoding(1)

    def values(self) -> Iterator[tuple[Any, str]]:
        """Each value with its text."""
        while sign := self._peek():
            if sign != "[":
                yield self._value()
                continue
            self._at += 1
            if self._peek() != "]":
                yield self._value()
                while self._peek() == ",":
                    self._at += 1
                    self._peek()
                    yield self._value()
                if self._peek() != "]":
                    raise self._invalid("expecting ',' or ']'", self._at)
            self._at += 1

    def _peek(self) -> str:
        """Move past white space, and give the next character, or none at the end."""
        while True:
            sign = self._buffer[self._at : self._at + 1]
            if sign not in " \t\r\n" or (self._ended and not sign):
                return sign
            self._at = _space(self._buffer, self._at).end()  # type: ignore[union-attr]
            if not sign:
                self._read_more()

    def _value(self) -> tuple[Any, str]:
        while True:
            buffer, start = self._buffer, self._at
            # Near the end of the buffer, a number or an escape may be cut short.
            safe = len(buffer) + 1 if self._ended else len(buffer) - 16
            try:
                value, end = _next_value(buffer, start)
                if end < safe:
                    self._at = end
                    return value, buffer[start:end]
            except json.JSONDecodeError as error:
                if self._ended or (error.pos < safe and not error.msg.startswith("Unterminated")):
                    raise self._invalid(error.msg.lower().removesuffix(" starting at"), error.pos) from None
            except RecursionError:
                raise Reject(str(TooDeep(f"The value at line {self._line(start)}"))) from None
            except ValueError as error:
                raise self._invalid(str(error), start) from None
            self._read_more()

    def _read_more(self) -> None:
        self._lines_before += self._buffer.count("\n", 0, self._at)
        rest = self._buffer[self._at :]
        if len(rest) > LARGEST_RECORD:
            raise too_large(self._lines_before + 1)
        wanted = max(BLOCK, min(len(rest), LARGEST_RECORD - len(rest)))
        more = self._text.read(wanted)
        self._buffer, self._at, self._ended = rest + more, 0, len(more) < wanted

    def _line(self, at: int) -> int:
        return self._lines_before + self._buffer.count("\n", 0, at) + 1

    def _invalid(self, cause: str, at: int) -> Reject:
        line = self._line(at)
        return Reject(f"Line {line} is not valid JSON: {cause}. Mend it, or name the file's format with reader=.")


class _LinesWriter(Writer):
    def __init__(self, format: TextFormat, stream: BinaryIO, like: Reader | None) -> None:
        super().__init__(format, stream, like)
        self._recode = None if format.is_utf8 else codecs.getincrementalencoder(format.encoding)().encode

    def _write(self, records: Sequence[Record]) -> None:
        self._emit(encode_lines(records))

    def _emit(self, data: bytes) -> None:
        self._stream.write(self._recode(data.decode()) if self._recode else data)


class _ArrayWriter(_LinesWriter):
    def _write(self, records: Sequence[Record]) -> None:
        self._emit((b",\n" if self.count else b"[\n") + encode_lines(records)[:-1].replace(b"\n", b",\n"))

    def close(self) -> None:
        self._emit(b"\n]\n" if self.count else b"[]\n")
