"""The attributes by which a defragment makes an array of SplitJson's splits again."""

from flowkit.expressions.half_pairs import has_half

SPLIT = "json.split.identifier"
"""The split that the others describe. The pieces of a later split inherit them, but have another identifier."""
TYPE = "json.type"
"""On an element that is not spelled as JSON: "null", "string", "document" for a string that starts with [ or {, or
"cut string" for one in which half a surrogate pair is left as its escape."""
RECORD_COUNT = "json.record.count"
"""The `record.count` that the array had. A split with another has since been written by a record step."""


def type_of(element: bytes) -> str | None:
    if element[0] == 0x22:
        if has_half(element):
            return "cut string"
        return "document" if element[1] in b"[{" else "string"
    return "null" if element == b"null" else None
