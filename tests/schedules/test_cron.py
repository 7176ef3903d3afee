import json
import pickle
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from flowkit.schedules import Cron

VECTORS = Path(__file__).parents[3] / "shared/vectors/airflow-schedules.jsonl"
at = datetime.fromisoformat


def ticks(cron, start, count):
    moment, found = at(start), []
    for _ in range(count):
        moment = cron.after(moment)
        found.append(moment.strftime("%m-%d %H:%M:%S"))
    return found


@pytest.mark.skipif(not VECTORS.exists(), reason="the shared vectors are absent")
def test_ticks_are_airflows_in_both_directions():
    rows = [json.loads(line) for line in VECTORS.read_text().splitlines()]
    rows = [row for row in rows if isinstance(row["schedule"], str) and row["schedule"] != "@once"]
    assert rows
    for row in rows:
        cron = Cron(row["schedule"], row["timezone"], seconds_first=False)
        for start, end in row["expected"]:
            assert cron.after(at(start)) == at(end), row
            assert cron.before(at(end)) == at(start), row
        if row["catchup"] and row["expected"]:
            assert cron.after(at(row["start_date"]) - timedelta(microseconds=1)) == at(row["expected"][0][0])


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("0 22-2/2 * * *", ["01-01 02:00", "01-01 22:00", "01-02 00:00"]),
        ("0 0 ? * sat-Mon", ["01-06 00:00", "01-07 00:00", "01-08 00:00"]),
        ("0 0 1 nov-feb ?", ["02-01 00:00", "11-01 00:00", "12-01 00:00"]),
        ("0 0 * * 6-7", ["01-06 00:00", "01-07 00:00", "01-13 00:00"]),
        ("0 0 L * *", ["01-31 00:00", "02-29 00:00", "03-31 00:00"]),
        ("0 0 * * L5", ["01-26 00:00", "02-23 00:00", "03-29 00:00"]),
        ("0 0 * * mon#2", ["01-08 00:00", "02-12 00:00", "03-11 00:00"]),
        ("0 0 */10 * 3", ["01-03 00:00", "01-10 00:00", "01-11 00:00"]),
        ("40/15 * * * *", ["01-01 00:40", "01-01 00:55", "01-01 01:40"]),
        ("@Quarterly", ["04-01 00:00", "07-01 00:00", "10-01 00:00"]),
    ],
)
def test_syntax(expression, expected):
    assert ticks(Cron(expression), "2024-01-01T00:00Z", 3) == [f"{tick}:00" for tick in expected]


def test_seconds_come_first_unless_told_otherwise():
    assert ticks(Cron("5 4 3 * * *"), "2024-01-01T00:00Z", 1) == ["01-01 03:04:05"]
    assert ticks(Cron("4 3 * * * 5", seconds_first=False), "2024-01-01T00:00Z", 1) == ["01-01 03:04:05"]


def test_a_fraction_of_a_second_counts_and_ticks_are_utc():
    cron = pickle.loads(pickle.dumps(Cron("@daily", timezone(timedelta(hours=2)))))
    tick, instant = at("2024-01-01T22:00Z"), timedelta(microseconds=1)
    assert cron.after(tick - instant) == cron.before(tick + instant) == tick
    assert cron.after(tick).tzinfo is UTC


@pytest.mark.parametrize("hours", [range(24), [1, 2, 3], [2], [0, 23]])
@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("America/New_York", "2024-03-10T07:00Z"),
        ("America/New_York", "2024-11-03T06:00Z"),
        ("Australia/Lord_Howe", "2024-10-05T15:30Z"),
        ("Australia/Lord_Howe", "2024-04-06T15:00Z"),
        ("America/Santiago", "2023-09-03T04:00Z"),
        ("Pacific/Apia", "2011-12-30T10:00Z"),
    ],
)
def test_any_moment_near_a_clock_change_finds_its_neighbours(zone, change, hours):
    zone, change = ZoneInfo(zone), at(change)
    midnight = change.replace(hour=0, minute=0, tzinfo=zone)
    expected = set()
    for wall in (
        midnight + timedelta(days=day, hours=hour, minutes=minute)
        for day in range(-3, 4)
        for hour in hours
        for minute in (0, 15, 40)
    ):
        first, second = (wall.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
        if len(hours) < 24:
            expected.add(max(first, second))
        elif first <= second:
            expected |= {first, second}
    cron = Cron(f"0,15,40 {','.join(map(str, hours))} * * *", zone)
    for minutes in range(-130, 131, 10):
        moment = change + timedelta(minutes=minutes)
        assert cron.after(moment) == min(tick for tick in expected if tick > moment)
        assert cron.before(moment) == max(tick for tick in expected if tick < moment)


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Berlin", "Australia/Lord_Howe"])
@pytest.mark.parametrize("time", ["45 1", "15 2"])
def test_a_fixed_time_fires_once_on_each_day_of_a_year(zone, time):
    cron, start = Cron(f"{time} * * *", zone), datetime(2024, 1, 1, tzinfo=ZoneInfo(zone))
    moment = start
    for day in range(366):
        moment = cron.after(moment)
        assert moment.astimezone(start.tzinfo).date() == start.date() + timedelta(day)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["* * *"], "expected 5 or 6 fields, found 3"),
        (["0 24 * * *"], "'24' is not a valid hour. Use 0 to 23"),
        (["*/0 * * * *"], "not a valid minute"),
        (["? * * * *"], "not a valid minute"),
        (["0 0 * * monday"], "SUN to SAT"),
        (["0 0 * * 1#6"], "not a valid day of the week"),
        (["0 0 30 2 *"], "would never fire"),
        (["@dayly"], "@daily"),
        (["@daily", "berlin"], "Did you mean 'Europe/Berlin'"),
        (["@daily", ""], "no time zone"),
    ],
)
def test_a_mistake_is_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        Cron(*arguments)


def test_a_naive_moment_is_refused():
    with pytest.raises(ValueError, match="no time zone"):
        Cron("@daily").after(datetime(2024, 1, 1))


@pytest.mark.parametrize(
    ("weekdays", "quartz", "spring"),
    [
        ("2", "MON", "TUE"),
        ("2-6", "MON-FRI", "TUE-SAT"),
        ("1,7", "SUN,SAT", "MON,SUN"),
        ("2/2", "MON/2", "TUE/2"),
        ("2-6/2", "MON-FRI/2", "TUE-SAT/2"),
        ("MON,4", "MON,WED", "MON,THU"),
        ("6L", "FRIL", "SATL"),
        ("6#3", "FRI#3", "SAT#3"),
    ],
)
@pytest.mark.parametrize("start", ["0 0 9 ? *", "0 9 ? *"])
def test_weekday_numbers_beside_a_question_mark_are_refused_with_both_readings(start, weekdays, quartz, spring):
    with pytest.raises(ValueError, match=f"Write {quartz} for the first, or {spring} for the second"):
        Cron(f"{start} {weekdays}")
    named, numbered = Cron(f"{start} {spring}"), Cron(f"0 9 ? * {weekdays}", seconds_first=False)
    assert ticks(named, "2024-01-01T00:00Z", 9) == ticks(numbered, "2024-01-01T00:00Z", 9)


@pytest.mark.parametrize(
    ("expression", "days"),
    [
        ("0 0 9 ? * FRI#3", ["01-19", "02-16", "03-15"]),
        ("0 0 9 ? * FRIL", ["01-26", "02-23", "03-29"]),
        ("0 0 9 ? * */2", ["01-02", "01-04", "01-06"]),
        ("0 0 9 15 * ?", ["01-15", "02-15", "03-15"]),
        ("0 0 9 * * 1", ["01-01", "01-08", "01-15"]),
        ("0 0 9 3 * MON", ["01-01", "01-03", "01-08"]),
    ],
)
def test_the_days_of_six_fields(expression, days):
    assert ticks(Cron(expression), "2024-01-01T00:00Z", 3) == [f"{day} 09:00:00" for day in days]
