"""A FlowFile's uuid, derived from its number and the id of the run that made it, and the way back."""

import uuid
from bisect import bisect_right
from typing import NamedTuple

_NUMBER_MASK = (1 << 60) - 1
STORE_ID_BITS = 62
FIRST_STAND_IN = 1 << 59
"""From here on, numbers belong to no run. They stand for FlowFiles whose own are lost."""
# Multiplying by an odd number is reversible, and makes neighbours differ in their first digits.
_SCRAMBLE = 0x9E3779B97F4A7C1
_UNSCRAMBLE = pow(_SCRAMBLE, -1, _NUMBER_MASK + 1)


def uuid_of(run_id: int, number: int) -> str:
    """An RFC 9562 version 8 uuid."""
    high = f"{(number * _SCRAMBLE ^ run_id) & _NUMBER_MASK:015x}"
    low = f"{2 << STORE_ID_BITS | run_id:016x}"
    return f"{high[:8]}-{high[8:12]}-8{high[12:]}-{low[:4]}-{low[4:]}"


class Uuids(NamedTuple):
    """The uuids of one store. Each run of it gave out the numbers from its first, and has an id."""

    first_numbers: list[int]
    run_ids: list[int]

    def of(self, number: int) -> str:
        return uuid_of(self.run_ids[bisect_right(self.first_numbers, number) - 1], number)

    def number(self, text: str) -> int | None:
        """The number behind a uuid, or None if the text is not a uuid of this store."""
        try:
            given = uuid.UUID(text)
        except ValueError:
            return None
        number = (int(given.hex[:12] + given.hex[13:16], 16) ^ given.int) * _UNSCRAMBLE & _NUMBER_MASK
        return number if self.of(number) == str(given) else None


NO_UUIDS = Uuids([0], [0])


def derived_filename(filename: str, parent_uuid: str) -> tuple[str, str]:
    """What goes before and after a child's index to give it a unique, stable file name."""
    stem, dot, extension = filename.rpartition(".")
    if not stem or len(extension) > 16:
        stem, dot, extension = filename, "", ""
    # The stem is cut so that the name fits in 255 bytes, however often it is split again.
    return f"{stem[:48]}-{parent_uuid[:8]}{parent_uuid[9:13]}-", dot + extension
