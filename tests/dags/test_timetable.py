import json
from datetime import UTC, datetime

import pytest

from flowkit.dags.contract import ScheduleSpec
from flowkit.dags.timetable import Interval, Timetable


def day(number, hour=0):
    return datetime(2024, 1, number, hour, tzinfo=UTC)


def cron(text, **more):
    return Timetable(ScheduleSpec(kind="cron", cron=text, start_date=day(1), **more))


def test_due_intervals_are_those_recorded_from_airflow(shared):
    for case in map(json.loads, (shared / "vectors/airflow-schedules.jsonl").read_text().splitlines()):
        schedule = case["schedule"]
        if isinstance(schedule, dict):
            how = {"kind": "delta", **schedule}
        else:
            how = {"kind": "once"} if schedule == "@once" else {"kind": "cron", "cron": schedule}
        dates = {name: case[name] and datetime.fromisoformat(case[name]) for name in ("start_date", "end_date")}
        timetable = Timetable(ScheduleSpec(**how, **dates, timezone=case["timezone"], catchup=case["catchup"]))
        due = timetable.intervals_due(datetime.fromisoformat(case["now"]))
        assert [[moment.isoformat() for moment in each] for each in due] == case["expected"], case


def test_a_manual_run_covers_the_last_whole_interval():
    assert cron("0 6 * * *").manual_interval(day(5, 5)) == (day(3, 6), day(4, 6))
    assert cron("0 6 * * *").manual_interval(day(5, 6)) == (day(4, 6), day(5, 6))
    assert Timetable(ScheduleSpec()).manual_interval(day(5)) == (day(5), day(5))


def test_a_changed_schedule_repeats_no_logical_date():
    after = cron("@daily", catchup=True).next_interval(Interval(day(3), day(3, 1)), day(9))
    assert after == (day(4), day(5))


def test_a_backfill_keeps_to_the_ticks_of_a_period():
    timetable = Timetable(ScheduleSpec(kind="delta", seconds=86400, start_date=day(9, 6)))
    assert [each.start for each in timetable.between(day(1), day(3))] == [day(1, 6), day(2, 6)]


def test_a_fixed_offset_is_a_zone():
    assert cron("0 3 * * *", timezone="+02:00").following(day(1)) == day(1, 1)


def ticks(*moments):
    return [(each, each) for each in moments]


def test_a_trigger_is_dated_at_its_tick():
    assert cron("0 0 * * *", is_trigger=True).intervals_due(day(3, 5)) == ticks(day(3))
    timetable = cron("0 0 * * *", is_trigger=True, catchup=True, end_date=day(3))
    assert timetable.intervals_due(day(9)) == ticks(day(1), day(2), day(3))
    assert list(timetable.between(day(1, 5), day(3))) == ticks(day(2), day(3))
    assert timetable.manual_interval(day(2, 5)) == (day(2, 5), day(2, 5))


def test_a_triggers_period_counts_from_its_first_run_and_does_not_drift():
    timetable = Timetable(ScheduleSpec(kind="delta", seconds=86400, start_date=day(1), is_trigger=True))
    [first] = timetable.intervals_due(day(3, 5))
    following = [timetable.next_interval(first, now) for now in (day(3, 6), day(4, 6), day(7, 9))]
    assert [first, *following] == ticks(day(3, 5), day(4, 5), day(4, 5), day(7, 5))


@pytest.mark.parametrize("catchup", [False, True])
@pytest.mark.parametrize("how", [{"kind": "cron", "cron": "0 0 * * *"}, {"kind": "delta", "seconds": 86400}])
@pytest.mark.parametrize("now", [day(3, 5), day(4, 5)])
def test_a_change_from_intervals_to_triggers_leaves_out_and_repeats_no_date(how, catchup, now):
    timetable = Timetable(ScheduleSpec(**how, start_date=day(1), catchup=catchup, is_trigger=True))
    first = timetable.next_interval(Interval(day(2), day(3)), now)
    assert [first, timetable.next_interval(first, now)] == ticks(day(3), day(4))
