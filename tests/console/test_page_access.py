"""Signing in and out, the read-only page, exact numbers and the life of an error, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.console import browsing
from tests.console.browsing import button, follow, press
from tests.console.served import client_of

browser, project, page = browsing.browser, browsing.project, browsing.page

BIG = 2**63 + 1
FLOW = """
from flowkit import Flow, Reject, processor
from flowkit.processors import GetFile, PutFile

@processor
def refuse(flowfile):
    raise Reject("no")

with Flow("orders") as flow:
    GetFile("in", settle=0) >> refuse() >> PutFile("out")
"""
DAG = f"""
from datetime import datetime
from flowkit.dags import DAG, task

with DAG("daily", schedule="@once", start_date=datetime(2024, 1, 1), params={{"account": {BIG}, "code": "{BIG}"}}):
    @task
    def load():
        pass

    load()
"""
FILES = {"flows/orders.py": FLOW, "in/a.txt": "a", "flows/daily.py": DAG}
ACTIONS = re.compile("…$|^(Retry|Stop|Start|Run once|Test)")


@pytest.fixture(scope="module")
def address(project):
    with client_of(project.link) as api:
        api.put("/api/variables", json={"key": "region", "value": "north"}).raise_for_status()
        api.put("/api/connections", json={"conn_id": "shop", "uri": "postgres://127.0.0.1:1/shop"}).raise_for_status()
    return project.link.partition("?")[0]


def type_token(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def test_signing_in_leads_to_the_shared_address_and_signing_out_back_to_the_form(page, project, address):
    page.goto(f"{address}#/variables")
    press(page, "Sign out")
    type_token(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("not a token")
    type_token(page, project.link.partition("?token=")[2])
    expect(button(page, "New Variable…")).to_be_visible()
    assert page.url == f"{address}#/variables"

    page.context.clear_cookies()
    follow(page, "Flows")
    press(page, "Sign in")
    expect(page.get_by_label("Token")).to_be_focused()


def test_a_reader_is_offered_no_action(page, project, address):
    places = {
        "flows/orders/held": "1 held",
        "flows/orders/steps?step=refuse": "Failures",
        "dags": "success",
        "dags/daily/graph?task=load": "Attempt",
        "variables": "north",
        "connections": "shop",
    }
    actions = page.get_by_role("button", name=ACTIONS)
    for place in places:
        page.goto(f"{address}#/{place}")
        expect(actions.first).to_be_visible()

    page.goto(f"{address}?token={(project.folder / '.flowkit/console-read-token').read_text().strip()}")
    expect(page.get_by_text("read-only")).to_be_visible()
    for place, text in places.items():
        page.goto(f"{address}#/{place}")
        expect(page.locator("main")).to_contain_text(text)
        assert actions.count() == 0, place
    page.goto(f"{address}#/dags/daily/gantt")
    expect(button(page, "Zoom in")).to_be_enabled()
    expect(page.get_by_role("switch")).to_be_disabled()


def test_big_integers_keep_every_digit(page, address):
    page.goto(f"{address}#/dags/daily/docs")
    expect(page.get_by_label("Params")).to_contain_text(f"account {BIG}")
    read_and_written = """async () => {
        const { send } = await import("./static/lib/api.js");
        const { params } = await send("GET", "api/dags/daily");
        return [String(params.account), JSON.stringify(params)];
    }"""
    assert page.evaluate(read_and_written) == [str(BIG), f'{{"account":{BIG},"code":"{BIG}"}}']


def test_an_error_goes_with_the_next_try_or_the_page_and_a_banner_with_its_cause(page, address):
    error, banner = page.locator(".toast.tone-bad"), page.get_by_text("may be out of date")

    def fail_to_stop():
        page.route("**/stop", lambda route: route.abort(), times=1)
        press(page.locator("aside"), "Stop")
        expect(error).to_contain_text("may or may not")

    page.goto(f"{address}#/flows/orders?step=put_file")
    fail_to_stop()
    follow(page, "Variables")
    expect(error).to_have_count(0)

    page.go_back()
    fail_to_stop()
    press(page.locator("aside"), "Stop")
    expect(page.get_by_text("Stopped put_file")).to_be_visible()
    expect(error).to_have_count(0)

    page.route("**/api/**", lambda route: route.abort())
    expect(banner).to_be_visible()
    page.unroute("**/api/**")
    expect(banner).to_have_count(0)


def test_a_dialogs_error_goes_when_the_form_is_edited(page, address):
    page.goto(f"{address}#/variables")
    press(page, "New Variable…")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Key", exact=True).fill("region")
    press(dialog, "Save")
    expect(dialog.get_by_role("alert")).to_contain_text("already")
    dialog.get_by_label("Key", exact=True).fill("district")
    expect(dialog.get_by_role("alert")).to_be_empty()


def test_a_scheduler_failure_that_is_over_says_so_and_can_be_dismissed(page):
    def with_failure(route):
        route.fulfill(json=info | {"scheduler_failure": {"time": info["now"], "message": "disk full"}})

    info = page.request.get(page.url.partition("#")[0] + "api/info").json()
    page.route("**/api/info", with_failure)
    page.reload()
    expect(page.get_by_role("alert").filter(has_text="disk full")).to_contain_text("It is running again")
    press(page, "Dismiss")
    expect(page.get_by_text("disk full")).to_have_count(0)
