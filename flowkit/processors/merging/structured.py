"""Fragments that make no valid file in a row: the elements of a JSON array, and files of records."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import msgspec

from flowkit import Batch, FlowFile, Reject
from flowkit.expressions.half_pairs import decoding_halves
from flowkit.processors.batch_loops import loaded_parts
from flowkit.processors.content_io import IN_MEMORY, blocks
from flowkit.processors.merging.bins import Members
from flowkit.processors.merging.seams import header_sizes
from flowkit.processors.text import json_marks, line_marks
from flowkit.processors.text.json_values import BAD_JSON

_TABLES = ("text/csv", "text/tab-separated-values")
_ADVICE = 'Use MergeRecord(strategy="defragment") for records, or set demarcator="" to join the bytes as they are.'
_check_json = decoding_halves(msgspec.json.Decoder(msgspec.Raw).decode)


def refuse_record_files(members: Members) -> None:
    """Raise if a fragment is a file of records with a header, brackets or the like of its own."""
    for part in members():
        suspects = [row for row, kind in enumerate(_record_types(part)) if kind and not _is_lines(kind)]
        for fragment in chain.from_iterable(loaded_parts([part.select(suspects)] if suspects else [])):
            kind = fragment.attributes["mime.type"]
            if kind not in _TABLES or _has_header(fragment):
                raise Reject(
                    f"Each fragment is a whole {kind} file, so in a row they would not be one valid file. {_ADVICE}"
                )


def are_elements(members: Members) -> bool:
    """Whether they come from SplitJson, and have not all been made into lines, which stay apart in a row."""
    first = next(members())[0].attributes
    if first.get(json_marks.SPLIT) != first["fragment.identifier"]:
        return False
    return not all(
        content.endswith(b"\n") and kind not in ("string", "document", "cut string")
        for content, kind in _elements(members)
    )


def write_array(target: BinaryIO, members: Members) -> None:
    target.write(b"[")
    for number, (content, kind) in enumerate(_elements(members)):
        try:
            target.write(b"," * bool(number) + _as_json(content, kind))
        except BAD_JSON:
            raise Reject(
                f"Fragment {number} of SplitJson's array is not JSON, so they cannot be an array again. {_ADVICE}"
            ) from None
    target.write(b"]")


def _record_types(part: Batch) -> Iterator[str | None]:
    """The `mime.type` of each that a record step wrote, unless it starts with a header that the join takes off."""
    if not any(part.column("record.count")):
        return
    whole = part[0].attributes["fragment.identifier"]
    is_text = [split == whole for split in part.column(line_marks.SPLIT)]
    headers = [mark if own else None for mark, own in zip(part.column(line_marks.HEADER), is_text, strict=True)]
    skips = header_sizes(part, headers) if any(headers) else [0] * len(part)
    names = "record.count", "mime.type", line_marks.MIME_TYPE, json_marks.SPLIT, json_marks.RECORD_COUNT
    for row, (count, kind, text_kind, json_split, json_count) in enumerate(zip(*map(part.column, names), strict=True)):
        # A split of a file of records only inherits its count.
        is_line = is_text[row] and kind == text_kind and not headers[row]
        is_element = json_split == whole and count == json_count
        yield kind if count and not (is_line or is_element or skips[row]) else None


def _is_lines(kind: str) -> bool:
    return kind == "application/x-ndjson" or (kind.startswith("text/") and kind not in (*_TABLES, "text/xml"))


def _has_header(table: FlowFile) -> bool:
    """A line break inside a cell looks the same, and so is refused too."""
    return str(sum(block.count(b"\n") for block in blocks(table))) != table.attributes["record.count"]


def _elements(members: Members) -> Iterator[tuple[bytes, str | None]]:
    for part in loaded_parts(members()):
        for row, (data, kind) in enumerate(zip(part.data, part.column(json_marks.TYPE), strict=True)):
            if data is None and part[row].size > IN_MEMORY:
                raise Reject(f"A fragment of SplitJson's array is too large to be checked as JSON. {_ADVICE}")
            yield part[row].content if data is None else data, kind


def _as_json(content: bytes, kind: str | None) -> bytes:
    text = content.decode()
    if kind == "null" and not content:
        return b"null"
    if kind == "cut string":
        return re.sub(rb"\\(\\ud[89a-f][0-9a-f]{2})", rb"\1", msgspec.json.encode(text))
    if kind == "document" or (kind == "string" and not text.startswith(("[", "{"))):
        return msgspec.json.encode(text)
    try:
        _check_json(content)  # A step may have replaced a string, such as a URL, with a document.
    except BAD_JSON:
        if kind != "string":
            raise
        return msgspec.json.encode(text)
    return content
