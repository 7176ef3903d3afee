"""Any field's name as the name of an element."""

import re
from functools import lru_cache

_is_plain = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*").fullmatch


@lru_cache(4096)
def is_name(text: str) -> bool:
    if text.isascii():
        return bool(_is_plain(text))
    from xml.parsers import expat

    try:
        # The editions of the standard differ on which letters a name may have, so the parser is asked.
        return bool(re.fullmatch(r"[\w.-]+", text) and expat.ParserCreate().Parse(f"<{text}/>", True))
    except expat.ExpatError:
        return False


@lru_cache(4096)
def element_name(key: str, encoding: str) -> str:
    """A character that a name cannot have is written by its number, as SQL/XML does: `unit_x0020_price`."""
    if not isinstance(key, str):
        raise ValueError(f"the name of the field {key!r} is not text")
    key.encode()

    def is_kept(index: int, sign: str) -> bool:
        looks_escaped = re.match("_x[0-9A-F]*_", key[index : index + 10])
        return not looks_escaped and is_name("_" * bool(index) + sign) and bool(sign.encode(encoding, "ignore"))

    return "".join(sign if is_kept(at, sign) else f"_x{ord(sign):04X}_" for at, sign in enumerate(key)) or "_x_"
