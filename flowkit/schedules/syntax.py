"""Translating a cron expression into the plain lists that cronsim reads."""

import re
from dataclasses import dataclass
from typing import NamedTuple

PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class Fields(NamedTuple):
    second: str
    minute: str
    hour: str
    day: str
    month: str
    weekday: str

    @property
    def every_hour(self) -> bool:
        return self.hour == "*" or len(self.hour.split(",")) == 24


@dataclass(frozen=True)
class _Unit:
    name: str
    first: int
    last: int
    words: tuple[str, ...] = ()

    def expand(self, text: str) -> str:
        # Only a bare star stays one: cronsim takes any day field that starts with a star as unrestricted.
        if text == "*" or (text == "?" and self in (_DAY, _WEEKDAY)):
            return "*"
        return ",".join(sorted({item for term in text.split(",") for item in self._items(term)}))

    def _items(self, term: str) -> list[str]:
        if self is _DAY and term in ("L", "LW"):
            return [term]
        if self is _WEEKDAY:
            if last := re.fullmatch(r"L(\w+)|(\w+)L", term):
                return [f"{self._number(last[1] or last[2])}L"]
            if nth := re.fullmatch(r"(\w+)#([1-5])", term):
                return [f"{self._number(nth[1])}#{nth[2]}"]
        parts = re.fullmatch(r"(?:\*|(\w+)(?:-(\w+))?)(?:/(0*[1-9][0-9]*))?", term)
        if parts is None:
            raise ValueError(
                f"{term!r} is not a valid {self.name}. Write *, a value, a range such as 1-5, "
                "a step such as */2, or a list of these"
            )
        start, end, step = parts.groups()
        low = self._number(start) if start else self.first
        high = self._number(end) if end else low if start and not step else max(low, self.last)
        size = self.last - self.first + 1
        span = range(low, (high if high >= low else high + size) + 1, int(step or 1))
        return [str((value - self.first) % size + self.first) for value in span]

    def _number(self, text: str) -> int:
        if text in self.words:
            return self.first + self.words.index(text)
        highest = 7 if self is _WEEKDAY else self.last  # Sunday is 0 or 7
        if text.isdecimal() and self.first <= int(text) <= highest:
            return int(text)
        words = f" or {self.words[0]} to {self.words[-1]}" if self.words else ""
        raise ValueError(f"{text!r} is not a valid {self.name}. Use {self.first} to {highest}{words}")


_WEEKDAY_NUMBER = re.compile(r"(?<![#/\d])\d+")
_DAY = _Unit("day of the month", 1, 31)
_WEEKDAY = _Unit("day of the week", 0, 6, ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"))
_MONTH = _Unit("month", 1, 12, ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"))
_UNITS = (_Unit("second", 0, 59), _Unit("minute", 0, 59), _Unit("hour", 0, 23), _DAY, _MONTH, _WEEKDAY)


def parse(expression: str, seconds_first: bool) -> Fields:
    text = expression.strip().lower()
    if text.startswith("@") and text not in PRESETS:
        raise ValueError(f"there is no such preset. Use one of {', '.join(PRESETS)}")
    fields = PRESETS.get(text, text).upper().split()
    if len(fields) == 5:
        fields.insert(0, "0")
    elif len(fields) != 6:
        raise ValueError(
            f"expected 5 or 6 fields, found {len(fields)}. Write minute, hour, day of the month, month and "
            f"day of the week, as in '30 2 * * *'. Seconds may go {'first' if seconds_first else 'last'}"
        )
    elif not seconds_first:
        fields.insert(0, fields.pop())
    if seconds_first and "?" in (fields[3], fields[5]):
        _check_weekdays_are_named(fields[5])
    return Fields(*(unit.expand(field) for unit, field in zip(_UNITS, fields, strict=True)))


def _check_weekdays_are_named(field: str) -> None:
    """Both Quartz and Spring write `?`, and they number the days differently, so either guess may be a day off."""
    numbers = list(map(int, _WEEKDAY_NUMBER.findall(field)))
    if not numbers:
        return

    def named(sunday: int) -> str:
        return _WEEKDAY_NUMBER.sub(lambda number: _WEEKDAY.words[(int(number[0]) - sunday) % 7], field)

    if max(numbers) > 7:
        fix = "Write names, from SUN to SAT"
    elif 0 in numbers:
        fix = f"Write {named(0)}"
    else:
        fix = f"Write {named(1)} for the first, or {named(0)} for the second"
    raise ValueError(
        "beside a ?, days of the week need their names: 1 is Sunday in Quartz (NiFi 1), "
        f"but Monday in Spring (NiFi 2) and in cron. {fix}"
    )
