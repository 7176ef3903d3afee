"""The dialogs and the Gantt chart of a DAG with a history, in a browser."""

import pytest
from playwright.sync_api import expect

from flowkit.dags.contract import TaskSpec
from flowkit.dags.store import DagStore
from tests.console import browsing
from tests.console.browsing import button, follow, press
from tests.console.dag_history import BIG, attempt, define, ran
from tests.console.served import served

browser = browsing.browser
LONG = "warehouse.load_the_rows_of_every_shop_in_the_region_called_"


@pytest.fixture
def store():
    with DagStore.open() as store:
        yield store


@pytest.fixture
def visit(browser):
    with served() as link, browser.new_page() as page:
        errors = []
        page.on("pageerror", errors.append)
        page.on("console", lambda said: said.type == "error" and said.args and errors.append(said.text))
        page.goto(link)
        yield lambda path: (page.goto(f"{link.partition('?')[0]}#/dags/sales/{path}") and None) or page
    assert not errors


def test_the_dialogs_show_what_they_will_do(store, visit):
    define(store, "fetch", "load")
    run = ran(store, 1, "failed", {"target": "staging", "id": BIG}, fetch="success", load="failed")
    store.set_paused("sales", True)
    page = visit(f"grid?run={run.run_id.replace('+', '%2B')}")
    dialog = page.get_by_role("dialog")
    expect(page.get_by_role("complementary")).to_contain_text(str(BIG))

    follow(page, "load · failed")
    expect(page.get_by_role("complementary", name="Task")).to_be_visible()
    press(page, "Clear…")
    expect(dialog.get_by_role("heading")).to_have_text("Clear load?")
    expect(dialog).to_contain_text("The DAG is paused")
    define(store, "fetch", "load", "mail")
    press(dialog, "Clear")
    expect(dialog).to_contain_text("nothing was done")
    expect(dialog).to_contain_text("will not run: mail")
    dialog.get_by_label("Tasks added since").check()
    expect(dialog).to_contain_text("will run for the first time: mail")
    press(dialog, "Cancel")

    press(page, "Mark…")
    expect(dialog).to_contain_text("The run's state will be success")
    press(dialog, "Cancel")

    press(page, "Trigger…")
    expect(dialog.get_by_label("Params")).to_contain_text(f"limit {BIG}")
    dialog.get_by_label("Configuration").fill('{"target": "stagng"}')
    expect(dialog).to_contain_text("'stagng' is not one of")
    expect(button(dialog, "Trigger")).to_be_disabled()
    press(dialog, "Cancel")

    press(page, "Backfill…")
    dialog.get_by_label("From (UTC)").fill("2024-01-01T00:00")
    dialog.get_by_label("To (UTC)").fill("2024-01-02T00:00")
    expect(dialog).to_contain_text("1 finished run left alone")
    dialog.get_by_label("Run failed tasks").check()
    expect(dialog).to_contain_text("1 earlier run to go on with")
    press(dialog, "Backfill")
    expect(page.get_by_text("Queued 1 new run and 1 earlier run")).to_be_visible()
    assert [each.conf for each in store.list_runs("sales")] == [{}, run.conf]


def test_the_gantt_chart_folds_sorts_and_zooms(store, visit):
    grouped = [TaskSpec(task_id=LONG + name, operator="Sql", group="warehouse") for name in ("north", "south")]
    define(store, tasks=[*(TaskSpec(task_id=name, operator="Python") for name in ("sensor", "divide")), *grouped])
    run = [ran(store, day, "success") for day in range(1, 13)][-1]
    with store.transaction():
        attempt(store, run, "sensor", 0, 10, queued=9.9)
        attempt(store, run, LONG + "north", 12, 14)
        attempt(store, run, LONG + "south", 12, 40)
        for index in range(510):
            attempt(store, run, "divide", *((239, 240) if index == 509 else (10, 11)), map_index=index)
    page = visit("gantt")
    rows, sensor = page.locator(".gantt .row:not(.axis)"), page.get_by_role("link", name="sensor · attempt 1")
    expect(rows.locator("> :last-child")).to_have_text(["10 s", "2 s", "28 s", "2 s", "28 s"])
    expect(page.get_by_role("combobox").locator("option")).to_have_count(12)
    track = page.locator(".axis .track").bounding_box()
    assert sensor.bounding_box()["x"] == pytest.approx(track["x"], abs=1)

    follow(page, "Slowest first")
    expect(rows.locator("> :last-child")).to_have_text(["28 s", "28 s", "2 s", "10 s", "2 s"])
    expect(rows.nth(1).locator(".name")).to_have_attribute("data-tail", "n_called_south")
    page.mouse.move(track["x"] + 1, track["y"] + 5)
    page.mouse.down()
    page.mouse.move(track["x"] + track["width"] / 6, track["y"] + 5)
    page.mouse.up()
    expect(button(page, "Fit")).to_be_enabled()
    assert sensor.bounding_box()["width"] == pytest.approx(track["width"] / 4, rel=0.05)

    follow(page, "Fold warehouse")
    expect(rows).to_have_count(3)
    follow(page, "Unfold divide")
    expect(rows).to_have_count(513)
    page = visit("grid?task=divide")
    press(page, "Clear…")
    expect(page.get_by_role("dialog").get_by_role("heading")).to_have_text("Clear divide?")
