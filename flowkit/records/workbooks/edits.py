"""Changes to the XML in a zipped workbook, made on a copy a block at a time."""

import shutil
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, BinaryIO, Protocol

_BLOCK = 1024 * 1024
Edit = tuple[int, int, bytes]
"""Where something starts and ends in a block, and what takes its place."""


class Editor(Protocol):
    boundary: bytes
    """Blocks are cut before it."""

    def edits(self, block: bytes) -> Iterable[Edit]: ...


def has_edits(archive: zipfile.ZipFile, editors: Mapping[str, Editor]) -> bool:
    """`editors` are by the name of their part."""
    for name, editor in editors.items():
        with archive.open(name) as part:
            if any(any(editor.edits(block)) for block in _blocks(part, editor.boundary)):
                return True
    return False


def write_edited(archive: zipfile.ZipFile, editors: Mapping[str, Editor], stream: BinaryIO) -> None:
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
        for name in dict.fromkeys(archive.namelist()):
            with archive.open(name) as part, copy.open(name, "w", force_zip64=True) as target:
                if editor := editors.get(name):
                    target.writelines(_edited(block, editor) for block in _blocks(part, editor.boundary))
                else:
                    shutil.copyfileobj(part, target)


def _edited(block: bytes, editor: Editor) -> bytes:
    pieces, done = list[bytes](), 0
    for start, end, replacement in editor.edits(block):
        pieces += block[done:start], replacement
        done = end
    return b"".join([*pieces, block[done:]])


def _blocks(part: IO[bytes], boundary: bytes) -> Iterator[bytes]:
    """What lies between two boundaries stays whole, unless it is longer than a block."""
    rest = b""
    while block := part.read(_BLOCK):
        block = rest + block
        cut = block.rfind(boundary, 1)
        block, rest = (block[:cut], block[cut:]) if cut > 0 else (block, b"")
        yield block
    yield rest
