"""NaN and infinity in JSON, which has no such numbers. They are written as text, where msgspec would write null."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec

# In MessagePack, a float whose exponent has every bit set. Other bytes may look like one, which only costs time.
_PACKED = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]")


def keeping_non_finite(
    encode: Callable[[Any], bytes], hook: Callable[[Any], Any], number: type[float]
) -> Callable[[Any], bytes]:
    """Wrap a msgspec encoder that has this `enc_hook`. A `number` has a spelling of its own, and is left alone."""
    pack = msgspec.msgpack.Encoder(enc_hook=hook).encode

    def may_have_any(value: object) -> bool:
        # Several times as fast as a walk in Python, which real nulls would otherwise cost.
        try:
            return bool(_PACKED.search(pack(value)))
        except (OverflowError, TypeError, ValueError):
            return True

    def encoded(value: object) -> bytes:
        data = encode(value)
        # For so short a word, `rfind` is nearly three times as fast as `in`.
        if data.rfind(b"null") >= 0 and may_have_any(value):
            return encode(_named(msgspec.to_builtins(value, enc_hook=hook, builtin_types=(Decimal, number))))
        return data

    return encoded


def _named(value: Any) -> Any:
    kind = type(value)
    if kind is float and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if kind is dict:
        return {name: _named(each) for name, each in value.items()}
    return list(map(_named, value)) if kind in (list, tuple) else value
