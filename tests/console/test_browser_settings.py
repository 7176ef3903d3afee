"""The forms of Variables and Connections, and what secrets do to content."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from flowkit import Connection, Variable
from flowkit.connections import variable_edits
from tests.console import browsing
from tests.console.browsing import follow, press

browser, project, page = browsing.browser, browsing.project, browsing.page

FILES = {
    "flows/orders.py": """
from flowkit import Flow, FlowFile, Reject, processor, source

@source
def orders(state):
    if not state.get("sent"):
        state["sent"] = True
        yield FlowFile(b"total 1000", {"filename": "plain.txt", "total": "1000"})
        yield FlowFile(b"total 1000 by planted-key", {"filename": "keyed.txt"})

@processor(sink=True)
def refuse(flowfile):
    raise Reject("no")

with Flow("orders"):
    orders() >> refuse()
"""
}


@pytest.fixture(scope="module", autouse=True)
def overriding_environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW_VAR_REGION", "used")
        yield


@pytest.fixture(autouse=True)
def same_home(own_folder, project, monkeypatch):
    monkeypatch.setenv("FLOWKIT_HOME", str(project.folder / ".flowkit"))


def test_a_connections_form_keeps_what_it_does_not_show_and_what_others_changed(page):
    Connection("db", "postgres", host="tenant@a.test", login="ann", extra={"sslmode": "require", "old": "1"}).save()
    dialog = page.get_by_role("dialog")
    follow(page, "Connections")
    press(page, "Edit…")
    dialog.get_by_label("Extra (JSON)").fill('{"timeout": 5}')
    dialog.get_by_label("Remove old").check()
    theirs = Connection.get("db")
    dialog.get_by_label("Schema").fill("mine")
    theirs.login, theirs.schema = "bob", "theirs"
    theirs.save(overwrite=True)
    press(dialog, "Save")
    expect(dialog.get_by_role("alert")).to_contain_text("has changed")
    expect(dialog.get_by_label("Login")).to_have_value("bob")
    expect(dialog).to_contain_text("Someone else has changed it to: theirs")
    press(dialog, "Save")
    expect(dialog).to_be_hidden()
    saved = Connection.get("db")
    assert (saved.host, saved.login, saved.extra) == ("tenant@a.test", "bob", '{"sslmode": "require", "timeout": 5}')
    assert saved.schema == "mine"

    press(page, "Edit…")
    Connection.delete("db")
    dialog.get_by_label("Port").fill("5")
    press(dialog, "Save")
    expect(dialog.get_by_role("alert")).to_contain_text("has been deleted")


def test_an_upload_is_previewed_and_a_long_history_has_pages(page):
    variable_edits.import_all({f"n{number}": "1" for number in range(100)}, "overwrite")
    dialog = page.get_by_role("dialog")
    follow(page, "Variables")
    press(page, "Upload…")
    for encoding, shown in (("latin-1", "is not UTF-8"), ("utf-8", "citynew")):
        Path(f"{encoding}.json").write_text('{"city": "Zürich"}', encoding)
        dialog.get_by_label("JSON file").set_input_files(Path(f"{encoding}.json").absolute())
        expect(dialog).to_contain_text(shown)
    press(dialog, "Upload")
    expect(page.get_by_role("row", name="city")).to_contain_text("Zürich")

    press(page.get_by_role("row", name="city"), "Edit…")
    dialog.get_by_label("Secret").select_option("true")
    press(dialog, "Save")
    expect(page.get_by_role("row", name="city")).to_contain_text("***")
    follow(page, "All history")
    follow(page, "Older changes")
    expect(page.get_by_role("complementary").get_by_text("n0", exact=True)).to_be_visible()


def test_a_variables_form_trims_its_key_refuses_a_mask_and_tells_of_the_environment(page):
    Variable.set("db_password", "first-one")
    dialog = page.get_by_role("dialog")
    follow(page, "Variables")
    press(page, "New Variable…")
    dialog.get_by_label("Key").fill(" region ")
    dialog.get_by_label("Value").fill("stored")
    press(dialog, "Save")
    expect(page.get_by_text("Saved region. The environment's is still the one in use.")).to_be_visible()
    expect(page.get_by_role("row", name="region").locator("code")).to_have_text("used")

    press(page.get_by_role("row", name="db_password"), "Edit…")
    dialog.get_by_label("Value").fill("***_v2")
    press(dialog, "Save")
    expect(dialog.get_by_role("alert")).to_contain_text("Type the whole value")
    assert Variable.get("db_password") == "first-one"


def test_a_download_is_whole_or_says_that_it_is_masked(page):
    Variable.set("max_tokens", 1000)
    Variable.set("api_key", "planted-key")
    panel = page.get_by_role("complementary")
    follow(page, "orders")
    follow(page, re.compile("^Held"))
    expect(page.get_by_text("2 held").first).to_be_visible()
    flow = page.url.partition("#")[0] + "api/flows/orders"
    uuids = {each["filename"]: each["uuid"] for each in page.request.get(f"{flow}/flowfiles").json()["items"]}
    held = page.url + ("&" if "?" in page.url.partition("#")[2] else "?")
    cases = {"plain.txt": ("plain.txt", "total 1000"), "keyed.txt": ("keyed.masked.txt", "total 1000 by ***********")}
    for name, (saved_as, text) in cases.items():
        page.goto(f"{held}file={uuids[name]}")
        expect(panel.locator("pre.text")).to_have_text(text)
        expect(panel.get_by_text("replaced by asterisks")).to_have_count(int(name != saved_as))
        with page.expect_download() as started:
            follow(panel, "Download")
        assert (started.value.suggested_filename, started.value.path().read_text()) == (saved_as, text)
