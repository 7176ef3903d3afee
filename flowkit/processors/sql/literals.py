"""PostgreSQL's text for ranges and composite values, with each part put through a function."""

import re
from collections.abc import Callable, Sequence

Respell = Callable[[str], str | None]
_PART = r'(?:"(?:[^"\\]|\\.)*+"|\\.|[^"\\,{}])*+'
_FIELD, _BOUND = _PART.format(")"), _PART.format(r")\]")
_RANGE = rf"([\[(])({_BOUND}),({_BOUND})([\])])"
_RANGE_OR_EMPTY = rf"\s*+(?:{_RANGE}|(?i:empty))\s*+"
_QUOTING = re.compile(r'"((?:[^"\\]|\\.|"")*+)"|\\(.)', re.DOTALL)
_ESCAPE = re.compile(r'\\(.)|"(")', re.DOTALL)


def composite(fields: Sequence[Respell], text: str) -> str:
    """Raises ValueError if it is not spelled as one with these fields, as do the others."""
    found = _matched(r"\s*+\(" + ",".join([f"({_FIELD})"] * len(fields)) + r"\)\s*+", text)
    return f"({','.join(map(_respelled, fields, found.groups()))})"


def ranges(bound: Respell, text: str, *, are_several: bool) -> str:
    def respelled(found: re.Match[str]) -> str:
        return f"{found[1]}{_respelled(bound, found[2])},{_respelled(bound, found[3])}{found[4]}"

    several = rf"\s*+\{{(?:{_RANGE_OR_EMPTY}(?:,{_RANGE_OR_EMPTY})*|\s*+)\}}\s*+"
    _matched(several if are_several else _RANGE_OR_EMPTY, text)
    return re.sub(_RANGE, respelled, text, flags=re.DOTALL)


def quoted_part(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _matched(pattern: str, text: str) -> re.Match[str]:
    if found := re.fullmatch(pattern, text, re.DOTALL):
        return found
    raise ValueError


def _respelled(respell: Respell, part: str) -> str:
    """Nothing at all stands for NULL, or for no bound."""
    text = respell(_QUOTING.sub(lambda it: it[2] or _ESCAPE.sub(r"\1\2", it[1]), part)) if part else None
    return "" if text is None else quoted_part(text)
