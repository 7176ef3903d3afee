"""Dates and times in other spellings than ISO 8601, for a column that is known to hold them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from flowkit.records import dates

_with_zone_name = re.compile(r"(.*[0-9]) ([A-Z][A-Za-z_]+(?:/[-+\w]+){1,2})", re.ASCII).fullmatch
_with_abbreviation = re.compile(r"(.* [-+][0-9]{4}) [A-Z]{3,5}").fullmatch
_is_count = re.compile(r"-?[0-9]{1,11}(?:\.[0-9]{1,6})?").fullmatch


def in_iso_8601(text: str, formats: Sequence[str], *, is_time: bool) -> str:
    """The text as it is, unless it can mean only one moment. `formats` are those of the reader's `date_format`."""
    bare = text.strip()
    try:
        if is_time:
            return dates.iso_time(bare, formats)
        if "%s" in formats and _is_count(bare):
            return (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=int(Decimal(bare).scaleb(6)))).isoformat()
        if found := _with_zone_name(bare):
            return _in_zone(dates.iso_moment(found[1], formats), found[2])
        return dates.iso_moment(found[1] if (found := _with_abbreviation(bare)) else bare, formats) if bare else text
    except (ValueError, KeyError, OSError, OverflowError):
        return text


def _in_zone(local: str, zone: str) -> str:
    moment = datetime.fromisoformat(local)
    first, second = (moment.replace(tzinfo=ZoneInfo(zone), fold=fold) for fold in (0, 1))
    if moment.tzinfo or "T" not in local or first.utcoffset() != second.utcoffset():
        raise ValueError("The clocks changed, so that this time came twice or never.")
    return local + first.isoformat(timespec="seconds")[19:]
