"""Dict keys in JSON, which has only strings."""

from collections import Counter
from typing import Any


def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The dict of these pairs, unless it would lose a value. It serves as an `object_pairs_hook`."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"Two keys of one dict are both {key!r} as text, so a value would be lost. Rename one.")
    return fields
