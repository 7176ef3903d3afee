"""What MQTT allows in a topic. A broker answers anything else by closing the connection."""

import re

_LONGEST = 65535
_NONCHARACTERS = "".join(chr(plane + end) for plane in range(0, 0x110000, 0x10000) for end in (0xFFFE, 0xFFFF))
_FORBIDDEN = re.compile(f"[\0-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_NONCHARACTERS}]")
_FILTER = re.compile(r"((\+|[^/+#]*)/)*(\+|#|[^/+#]*)")
_SHARED = re.compile(r"\$share/[^/+#]+/.+", re.DOTALL)


def name_fault(topic: str) -> str | None:
    """Why nothing can be published to it, as a clause."""
    if "+" in topic or "#" in topic:
        return "holds a wildcard, + or #, which only a subscription may"
    return _spelling_fault(topic)


def filter_fault(topic: str) -> str | None:
    if topic.startswith("$share/") and not _SHARED.fullmatch(topic):
        return "must be $share/GROUP/filter, with no wildcard in the group's name"
    if not _FILTER.fullmatch(topic):
        return "has a wildcard out of place: + must be a whole level, and # the whole last one"
    return _spelling_fault(topic)


def text_fault(text: str) -> str | None:
    """Why it cannot be a string in a packet, such as a user property's name or value."""
    if _FORBIDDEN.search(text):
        return "holds a control character"
    return f"is longer than {_LONGEST} bytes" if len(text.encode()) > _LONGEST else None


def _spelling_fault(topic: str) -> str | None:
    return text_fault(topic) if topic else "is empty"
