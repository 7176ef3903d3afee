"""The origins of the records in a piece that SplitText made."""

from flowkit.model.text_piece import TextPiece
from flowkit.records.chunk import Chunk
from flowkit.records.origins import Origins, Place


def place_in_whole(chunk: Chunk, piece: TextPiece) -> None:
    def line_of(line: int | None) -> int | None:
        if not (line and piece.line):
            return None
        return line if line <= piece.header_lines else piece.line + line - piece.header_lines - 1

    lines = chunk.lines
    if lines and piece.line and isinstance(lines, range) and lines.start > piece.header_lines:
        shift = piece.line - piece.header_lines - 1
        lines = range(lines.start + shift, lines.stop + shift)
    else:
        lines = [line_of(line) or 0 for line in lines] if lines and piece.line else None
    positions, before = chunk.positions, piece.record - 1
    if isinstance(positions, range):
        positions = range(positions.start + before, positions.stop + before)
    else:
        positions = [position + before for position in positions]
    chunk.origins = Origins.of(piece.source, positions, lines)
    chunk.rejected = [
        each._replace(origin=Place(piece.source, each.position + before, line_of(each.line))) for each in chunk.rejected
    ]
