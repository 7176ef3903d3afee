"""XML: its options, and reading it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, BinaryIO

from flowkit.records.base import Format, Reader, TextFormat, Writer
from flowkit.records.chunk import Chunk
from flowkit.records.lines import compact
from flowkit.records.origins import Origins
from flowkit.records.xml.names import is_name

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

    from flowkit.records.xml.outline import Outline


@dataclass(frozen=True, kw_only=True)
class XML(TextFormat):
    """Each element named `record` is a record, and its attributes and children are the fields."""

    name = "xml"
    mime_type = "application/xml"
    extensions = (".xml",)
    keeps_types = True

    record: str | None = field(default=None, kw_only=False)
    """A name such as "order", or the end of a path such as "open/order". Without it, the root must be a plain list."""
    lists: Sequence[str] = ()
    """Elements that are lists even in a file where none is repeated."""
    root: str = "records"
    """The element that written records lie in."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.record is not None and not (
            isinstance(self.record, str) and all(map(is_name, self.path[self.record.startswith("/") :]))
        ):
            raise ValueError(f"record= takes an element's name, or a path such as 'open/order', not {self.record!r}.")
        if not is_name(self.root):
            raise ValueError(f"root= takes an element's name, not {self.root!r}.")
        if isinstance(self.lists, str):
            raise ValueError(f"lists= takes a list of names, as in lists=[{self.lists!r}].")

    @property
    def path(self) -> list[str]:
        """The names in `record`, without their prefixes."""
        return [] if self.record is None else [name.rpartition(":")[2] for name in self.record.split("/")]

    def for_output(self) -> Format:
        return type(self)(self.path[-1] if self.path else None, root=self.root)

    def chunks(self, stream: BinaryIO, reader: Reader) -> Iterator[Chunk]:
        from flowkit.records.xml.outline import outline_of
        from flowkit.records.xml.parsing import Document
        from flowkit.records.xml.shape import Stated

        reader.forget_types()
        if not reader.flowfile.size:
            return
        outline = outline_of(Document(self, stream), self)
        if self.schema:
            outline.shape.declare(self.schema)
        reader.columns, reader.types = outline.columns, outline.types
        if isinstance(reader.format, XML) and not self.record and outline.path:
            reader.format = replace(reader.format, record="/".join(outline.path))
        position = 1
        for elements, lines in self._elements(stream, outline):

            def records(elements: list[Element] = elements) -> list[dict[str, object]]:
                return list(map(outline.shape.record, elements))

            chunk = Chunk(records(), range(position, position + len(lines)), records, lines=compact(lines))
            chunk.hints = outline.types
            if not isinstance(outline.shape, Stated):
                chunk.origins = Origins.of(reader.name, chunk.positions, chunk.lines)
            position += len(lines)
            yield chunk

    def writer(self, stream: BinaryIO, like: Reader | None = None) -> Writer:
        from flowkit.records.xml.writer import XMLWriter

        return XMLWriter(self, stream, like)

    def _elements(self, stream: BinaryIO, outline: Outline) -> Iterator[tuple[list[Element], list[int]]]:
        """The records that each block of the file completes, with their lines."""
        from xml.etree.ElementTree import TreeBuilder

        from flowkit.records.xml.outline import is_match
        from flowkit.records.xml.parsing import Document, parts_of

        document = Document(self, stream)
        parser, path, builder = document.parser, [""], TreeBuilder()
        elements: list[Element] = []
        lines: list[int] = []
        record = None

        def start_outside(name: str, attributes: dict[str, str]) -> None:
            nonlocal builder, record
            path.append(parts_of(name)[1])
            if is_match(path, outline.path):
                builder = TreeBuilder()
                record = builder.start(name, attributes)
                document.record_line, document.record_start = parser.CurrentLineNumber, parser.CurrentByteIndex
                parser.StartElementHandler, parser.CharacterDataHandler = builder.start, builder.data

        def end(name: str) -> None:
            nonlocal record
            if record is None:
                path.pop()
            elif builder.end(name) is record:
                elements.append(record)
                lines.append(document.record_line)
                path.pop()
                record, document.record_line = None, 0
                parser.StartElementHandler, parser.CharacterDataHandler = start_outside, None

        parser.StartElementHandler, parser.EndElementHandler = start_outside, end
        for _ in document.blocks():
            if elements:
                yield elements, lines
                elements, lines = [], []
