"""A step's own rejected records, when they come back to it for another try."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from flowkit.records.base import Format, Reader
from flowkit.records.chunk import Chunk, Record, Rejected
from flowkit.records.json.formats import JSONLines
from flowkit.records.origins import Origins, Place
from flowkit.records.types import Types
from flowkit.records.values import snapshot

_SHAPE = {"source", "position", "step", "reason", "record"}


@dataclass(frozen=True, kw_only=True)
class Retried(Format):
    """Gives the records inside the rejections. Lines of another shape are taken for records that were mended."""

    name = "rejected records"
    mime_type = JSONLines.mime_type
    extensions = JSONLines.extensions

    original: Format

    def chunks(self, stream: BinaryIO, reader: Reader) -> Iterator[Chunk]:
        inner = reader.carried.types.get("record")
        types: Types = inner if isinstance(inner, dict) else {}
        reader.forget_types()
        for chunk in JSONLines().chunks(stream, reader):
            records: list[Record] = []
            positions, places, rejected = [], [], list(chunk.rejected)
            for position, entry in zip(chunk.positions, chunk.records, strict=True):
                place = Place(reader.name, position, None)
                if entry.keys() - {"line"} == _SHAPE and type(entry["position"]) is int and entry["position"] >= 0:
                    line = entry.get("line")
                    place = Place(str(entry["source"]), entry["position"], line if type(line) is int else None)
                    if not isinstance(entry["record"], dict):
                        rejected.append(Rejected(position, str(entry["reason"]), entry["record"], origin=place))
                        continue
                    entry = entry["record"]
                records.append(entry)
                positions.append(position)
                places.append(place)
            retried = Chunk(snapshot(records), positions, partial(snapshot, records), rejected)
            retried.origins = Origins.of_places(places)
            retried.declare(types)
            yield retried

    def for_output(self) -> Format:
        return self.original.for_output()
