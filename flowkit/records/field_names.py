"""Which of a schema's fields a header stands for, whatever its case, spaces and underscores."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache


class SameField(ValueError):
    pass


class FieldNames:
    def __init__(self, fields: Sequence[Sequence[str]]) -> None:
        """Each field is given as the names that it may have."""
        self._exact = {name for names in fields for name in names}
        keyed = [{_key(name): name for name in reversed(names)} for names in fields]
        counts = Counter(key for names in keyed for key in names)
        # Fields that differ only in case or the like are told apart by it.
        self._loose = {key: name for names in keyed for key, name in names.items() if counts[key] == 1}

    def match(self, header: object) -> str | None:
        if not isinstance(header, str):
            return None
        return header if header in self._exact else self._loose.get(_key(header))

    def matches(self, headers: Iterable[str]) -> dict[str, str]:
        """The name for each header that has one. Raises SameField if two have the same."""
        found: dict[str, str] = {}
        for header in headers:
            if (name := self.match(header)) is not None and found.setdefault(name, header) != header:
                raise SameField(
                    f"Both {found[name]!r} and {header!r} match the schema's field {name!r}. "
                    "Rename one, or give the schema a field for each, by its exact name or an alias"
                )
        return {header: name for name, header in found.items()}


@lru_cache(4096)
def _key(name: str) -> str:
    # An underscore at the start marks another field, as in MongoDB's `_id` beside `id`.
    return "_" * name.startswith("_") + re.sub(r"[\s_]+", "", name).casefold()
