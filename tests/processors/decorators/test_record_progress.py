import asyncio
import pickle
import threading
import time
from collections import Counter
from datetime import timedelta
from email.utils import formatdate
from enum import Enum

import pytest

from flowkit import FlowFile, Reject, Unavailable, processor, record_processor
from flowkit.testing import run


def numbers(count, start=0, name="n.csv"):
    return FlowFile("n,price\n" + "".join(f"{n},2.50\n" for n in range(start, start + count)), {"filename": name})


def wide_lines(count):
    return FlowFile("".join(f'{{"n":{n},"pad":"{"x" * 20_000}"}}\n' for n in range(count)), {"filename": "n.jsonl"})


@pytest.mark.parametrize(
    "inputs",
    [[numbers(2500)], [numbers(100, 100 * each) for each in range(20)], [wide_lines(200)]],
    ids=["one file", "many files", "few records in a chunk"],
)
def test_exactly_so_many_records_are_in_flight_and_they_keep_their_order(inputs):
    flight, full = Counter(), asyncio.Event()

    @record_processor
    async def call(record):
        flight["now"] += 1
        flight["most"] = max(flight["most"], flight["now"])
        if flight["now"] == 50:
            full.set()
        await asyncio.wait_for(full.wait(), 20)
        for _ in range(record["n"] * 7 % 5):
            await asyncio.sleep(0)
        flight["now"] -= 1
        return record

    out = run(call(concurrency=50), inputs)
    assert flight["most"] == 50
    assert sorted(each.text for each in out["success"]) == sorted(each.text for each in inputs)


def test_a_slow_call_holds_up_only_so_many_records():
    started, seen = [], []

    @record_processor
    async def call(record):
        started.append(record["n"])
        if record["n"] == 0:
            count = 0
            while count < len(started):
                count = len(started)
                await asyncio.sleep(0.1)
            seen.append(count)
        return record

    assert len(run(call(concurrency=5), [numbers(20_000)])["success"][0].records()) == 20_000
    assert 5 < seen[0] <= 2000


def limited(calls, outages):
    def enrich(record):
        n = record["n"]
        record["n"] *= 2
        if n in outages:
            outages.remove(n)
            raise Unavailable("Too many requests.", delay=20)
        calls[n] += 1
        if n % 1000 == 1:
            raise Reject("Odd.")
        return record

    async def enrich_async(record):
        await asyncio.sleep(0)
        return enrich(record)

    return enrich, enrich_async


@pytest.mark.parametrize(("is_async", "concurrency"), [(True, 50), (True, 1), (False, 1)])
def test_no_finished_record_is_paid_for_again_however_many_outages_there_are(is_async, concurrency, monkeypatch):
    monkeypatch.setattr("flowkit.processors.decorators.record_progress._CELLS_AT_ONCE", 0)
    calls, outages = Counter(), {5, 6, 999, 1000, 1500, 2100, 3300, 3999}
    step = record_processor(limited(calls, outages)[is_async])(concurrency=concurrency)
    out = run(step, [numbers(4000)])
    assert not outages
    assert calls == Counter(range(4000))
    assert out["success"][0].text == "n,price\n" + "".join(f"{2 * n},2.50\n" for n in range(4000) if n % 1000 != 1)
    rejected = [(each["line"], each["record"]["n"]) for each in out["failure"][0].records()]
    assert rejected == [(n + 2, n) for n in range(1, 4000, 1000)]


def test_a_plain_function_repeats_records_only_at_its_first_outage(monkeypatch):
    monkeypatch.setattr("flowkit.processors.decorators.record_progress._CELLS_AT_ONCE", 0)
    calls = Counter()
    out = run(record_processor(limited(calls, {1500, 2500})[0])(), [numbers(3000)])
    assert calls == Counter([*range(1500), *range(3000)])
    assert len(out["success"][0].records()) == 2997


def test_files_side_by_side_each_keep_their_progress():
    calls = Counter()
    step = record_processor(limited(calls, set(range(7, 1000, 100)))[1])(concurrency=8)
    out = run(step, [numbers(50, 50 * each) for each in range(20)])
    assert calls == Counter(range(1000))
    assert len(out["success"]) == 20


def test_a_result_that_cannot_be_saved_is_still_written_or_rejected_alone():
    class Size(Enum):
        LARGE = "large"

    @record_processor
    async def label(record):
        return {"size": threading.Lock() if record["n"] == 3 else Size.LARGE}

    out = run(label(writer="jsonl"), [numbers(3500)])
    assert out["success"][0].records() == [{"size": "large"}] * 3499
    assert [each["record"]["n"] for each in out["failure"][0].records()] == [3]


def test_a_timeout_cancels_the_calls_in_flight():
    flight = Counter()

    @record_processor
    async def hang(record):
        flight["now"] += 1
        try:
            await asyncio.Event().wait()
        finally:
            flight["now"] -= 1

    for concurrency in 1, 4:
        out = run(hang(concurrency=concurrency, timeout=0.05, retries=1), [numbers(10)])
        assert len(out["failure"]) == 1
        assert flight["now"] == 0


@pytest.mark.parametrize(
    ("delay", "wait"), [(120, 120), ("45", 45), ("2 min", 120), (timedelta(seconds=0.25), 0.25), (None, 1), ("soon", 1)]
)
def test_the_step_waits_for_as_long_as_unavailable_says(delay, wait):
    times = []

    @processor
    def call(flowfile, context):
        times.append(context.now())
        if len(times) == 1:
            raise Unavailable("Busy.", delay=delay)
        return flowfile

    assert len(run(call(backoff=1), [b"a"])["success"]) == 1
    assert times[1] - times[0] == pytest.approx(wait, abs=0.01)


def test_a_delay_may_be_a_date_and_crosses_between_processes():
    error = pickle.loads(pickle.dumps(Unavailable("Busy.", delay=formatdate(time.time() + 600, usegmt=True))))
    assert (str(error), error.delay) == ("Busy.", pytest.approx(600, abs=30))
    assert Unavailable(delay="Sun, 06 Nov 1994 08:49:37 GMT").delay == 0


def test_a_drain_gives_up_on_a_service_that_lets_no_record_through():
    @record_processor
    async def call(record):
        if record["n"]:
            raise Unavailable("Busy.", delay=60)
        return record

    assert len(run(call(concurrency=2), [numbers(5)]).queued) == 1
