"""A query's rows as FlowFiles of records."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from decimal import Decimal
from math import isfinite
from typing import Any, BinaryIO, Self, cast

from flowkit import FlowFile, Session
from flowkit.model.identity import derived_filename
from flowkit.processors.sql.kinds import TYPES_ATTRIBUTE, kinds_in, widest
from flowkit.records import JSON, Format, JSONLines, Reader, Writer, encode_json, output_name
from flowkit.records.csv_layout import column_names


class Results:
    """Writes rows to new FlowFiles of at most `max_rows` each. Use it in a `with`, and call `finish` inside that."""

    def __init__(
        self, session: Session, parent: FlowFile | None, format: Format, columns: Sequence[str], max_rows: int | None
    ) -> None:
        self._session, self._parent, self._format, self._max_rows = session, parent, format, max_rows
        self._columns = column_names(columns)[0]
        self._kinds: dict[str, set[str]] = {name: set() for name in self._columns}
        self._files: list[tuple[FlowFile, int, Mapping[str, str | None]]] = []
        self._open = ExitStack()
        self._begin()

    def write(self, rows: Sequence[Sequence[Any]]) -> None:
        has_lost_number = False
        for kinds, values in zip(self._kinds.values(), zip(*rows, strict=True), strict=False):
            kinds |= kinds_in(values)
            if "decimal" in kinds or "float" in kinds:
                has_lost_number |= any(map(self._would_be_null, values))
            elif "json" in kinds:
                has_lost_number |= any(map(_has_no_json, values))
        if has_lost_number:
            rows = [list(map(self._kept, row)) for row in rows]
        start = 0
        while start < len(rows):
            if self._writer.count == self._max_rows:
                self._end()
                self._begin()
            stop = start + self._max_rows - self._writer.count if self._max_rows else len(rows)
            self._writer.write([dict(zip(self._columns, row, strict=True)) for row in rows[start:stop]])
            start = stop

    def finish(self, count_attribute: str, common: Mapping[str, str], name: str | None = None) -> list[FlowFile]:
        """The FlowFiles, yet to be transferred. With no rows there is one.

        They are the fragments of one result, unless a `name` is given to start their unique file names.
        """
        self._end()
        first = self._files[0][0]
        filename = output_name(name or first.attributes["filename"], self._format)
        before, after = derived_filename(filename, first.uuid)
        types = encode_json({column: widest(each) if each else None for column, each in self._kinds.items()}).decode()
        finished = []
        for index, (flowfile, count, written) in enumerate(self._files):
            attributes = {
                **common,
                **written,
                TYPES_ATTRIBUTE: types,
                count_attribute: str(count),
                "filename": f"{before}{index}{after}" if name or self._max_rows else filename,
            }
            if self._max_rows and not name:
                attributes |= {
                    "fragment.identifier": first.uuid,
                    "fragment.index": str(index),
                    "fragment.count": str(len(self._files)),
                    "segment.original.filename": filename,
                }
            finished.append(self._session.put_attributes(flowfile, attributes))
        return finished

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._open.__exit__(*exception)

    def _kept(self, value: Any) -> Any:
        return _as_text(value) if self._would_be_null(value) or (type(value) is list and _has_no_json(value)) else value

    def _would_be_null(self, value: object) -> bool:
        """JSON has no NaN or infinity, and nor have Parquet's decimals."""
        if type(value) is float:
            return not isfinite(value) and isinstance(self._format, JSON | JSONLines)
        return type(value) is Decimal and not value.is_finite()

    def _begin(self) -> None:
        self._flowfile = self._session.create(self._parent)
        stream = cast(BinaryIO, self._open.enter_context(self._session.writer(self._flowfile)))
        like = Reader(self._flowfile, self._format)
        like.columns = self._columns
        self._writer: Writer = self._open.enter_context(self._format.writer(stream, like))

    def _end(self) -> None:
        self._open.close()
        self._files.append(
            (self._flowfile, self._writer.count, self._writer.attributes(self._session.newest(self._flowfile).checksum))
        )


def _has_no_json(value: Any) -> bool:
    """Whether it is NaN or infinite, or is an array with such a number."""
    if type(value) is list:
        return any(map(_has_no_json, value))
    return not isfinite(value) if type(value) is float else type(value) is Decimal and not value.is_finite()


def _as_text(value: Any) -> Any:
    """Such numbers as PostgreSQL writes them in JSON."""
    if type(value) is list:
        return list(map(_as_text, value))
    return str(Decimal(value)) if _has_no_json(value) else value
