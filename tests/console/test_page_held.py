"""Held FlowFiles in a real browser, while their flows run and are edited."""

import re

import pytest
from playwright.sync_api import expect

from tests.console import browsing
from tests.console.browsing import button, follow, press, signed_in, soon
from tests.console.served import client_of

browser, project = browsing.browser, browsing.project

FLOWS = """
import json, os, time
from flowkit import Flow, Reject, processor
from flowkit.processors import GetFile, PutFile, SplitText

@processor
def convert(flowfile):
    payment = json.loads(flowfile.text)
    return flowfile.replace(str(payment["amount"] * {"EUR": 1}[payment["currency"]]))

@processor
def shout(flowfile):
    while not os.path.exists("go"):
        time.sleep(0.01)
    return flowfile.replace(flowfile.text.upper())

@processor
def refuse(flowfile):
    raise Reject(flowfile.text)

with Flow("pay"):
    lines = GetFile("in", settle=0, every=0.1) >> SplitText()
    lines >> convert(name="convert", retries=0) >> PutFile("out", conflict="replace")

with Flow("loud"):
    GetFile("words", settle=0, every=0.1) >> shout() >> PutFile("out")

with Flow("varied"):
    GetFile("varied", settle=0) >> SplitText() >> refuse() >> PutFile("out")
"""
DAG = """
from datetime import datetime
from flowkit.dags import DAG, task

with DAG("daily", schedule="@once", start_date=datetime(2024, 1, 1), is_paused_upon_creation=False):
    @task
    def extract():
        pass

    extract()
"""
USD = '{"amount": 1, "currency": "USD"}\n'
FILES = {
    "flows/pay.py": FLOWS,
    "flows/daily.py": DAG,
    "in/first": '{"currency": "EUR"}\n' + USD * 4,
    "words/.keep": "",
    "varied/lines": "\n".join("x" * length for length in range(1, 106)),
}


@pytest.fixture(scope="module")
def page(browser, project):
    with signed_in(browser, project) as opened:
        opened.clock.install()
        opened.reload()
        yield opened


def visit(page, address):
    page.evaluate("address => location.assign(`#/${address}`)", address)


def call(project, route, body=None):
    with client_of(project.link) as api:
        return api.request("POST" if body else "GET", f"/api/flows/{route}", json=body).raise_for_status().json()


def arrive(project, folder, text):
    project.write("next", text)
    (project.folder / "next").rename(project.folder / folder / "next")


def test_groups_past_the_first_hundred_are_on_the_next_page(page):
    visit(page, "flows/varied/held")
    soon(page, page.get_by_text("100 of 105"))
    follow(page, "Next")
    expect(page.get_by_role("article")).to_have_count(5)


def test_an_open_panel_follows_the_content_and_each_run_once_counts(page, project):
    page.set_viewport_size({"width": 1900, "height": 800})  # Room for the steps' buttons beside a panel.
    visit(page, "flows/loud/steps")
    shout, sink = (soon(page, page.get_by_role("row", name=name)) for name in ("shout", "put_file"))
    for row in (shout, sink):
        press(row, "Stop")
        expect(row).to_contain_text("stopped")
    for name in "abcd":
        project.write(f"words/{name}", "quiet")
    soon(page, page.get_by_text("4 queued"))
    visit(page, f"flows/loud/steps?file={call(project, 'loud/flowfiles')['items'][0]['uuid']}")
    expect(page.locator("aside pre")).to_have_text("quiet")
    button(shout, "Run once").evaluate("button => [1, 2, 3].forEach(() => button.click())")
    expect(page.get_by_text("Asked for one run of shout.")).to_be_visible()
    press(page, "Purge…")
    press(page, "Purge")
    expect(page.get_by_role("dialog")).to_contain_text("'shout' is working on them")
    press(page, "Cancel")
    project.write("go", "")
    soon(page, page.locator("aside pre", has_text=re.compile("QUIET")))
    soon(page, sink.get_by_role("cell", name="3", exact=True).first)
    assert len(call(project, "loud/flowfiles?step=shout")["items"]) == 1


def test_escape_closes_a_task_without_opening_its_run(page):
    visit(page, "dags/daily/grid")
    soon(page, page.get_by_role("link", name=re.compile("^extract · "))).click()
    expect(page.get_by_role("complementary", name="Task")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("complementary")).to_have_count(0)


def test_one_message_is_purged_as_shown_and_the_rest_outlive_a_rename(page, project):
    visit(page, "flows/pay/held")
    dialog, amount = page.get_by_role("dialog"), page.get_by_role("group", name="KeyError: 'amount'")
    soon(page, page.get_by_role("group", name="KeyError: 'USD'").get_by_text("4 with this message"))
    amount.locator("summary").click()
    expect(amount.locator("pre")).to_contain_text("KeyError: 'amount'")
    press(amount, "Purge…")
    expect(dialog).to_contain_text("drops 1 FlowFile ")
    arrive(project, "in", "{}\n{}\n")
    soon(page, amount.get_by_text("3 with this message"))
    press(dialog, "Purge")
    expect(page.get_by_text("Purged 1 FlowFile.")).to_be_visible()

    press(page, "Purge group…")
    expect(dialog).to_contain_text("drops 6 FlowFiles")
    assert call(project, "pay/purge", {"error": "amount"}) == {"count": 2}
    press(dialog, "Purge")
    expect(dialog).to_contain_text(re.compile("drops 4 FlowFiles.*have changed"))
    press(dialog, "Cancel")

    uuid = call(project, "pay/held")[0]["uuids"][0]
    hop = call(project, f"pay/lineage/{uuid}")["hops"][-1]["id"]
    project.write("flows/pay.py", FLOWS + "1 / 0\n")
    visit(page, f"lineage/pay/{uuid}?hop={hop}")
    press(page, "Replay…")
    press(dialog, "Replay")
    expect(dialog).to_contain_text("old code")

    project.write("flows/pay.py", FLOWS.replace('name="convert"', 'name="exchange"').replace("EUR", "USD"))
    visit(page, "flows/pay/held")
    soon(page, page.get_by_text("step is gone"))
    visit(page, f"lineage/pay/{uuid}?hop={hop}")
    press(page, "Replay…")
    dialog.get_by_role("combobox").select_option("exchange")
    press(dialog, "Replay")
    expect(page.get_by_text("Replaying at exchange.")).to_be_visible()

    visit(page, "flows/pay/held")
    press(page, "Retry all")
    dialog.get_by_role("combobox").select_option("exchange")
    press(dialog, "Retry")
    soon(page, page.get_by_text("Nothing is held"))
