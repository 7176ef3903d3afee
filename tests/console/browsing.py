"""A real `flowkit serve`, and a real browser that is signed in to it."""

import contextlib
import os
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import need_program

expect.set_options(timeout=30_000)
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"


class Project:
    """A folder of files that is served."""

    def __init__(self, folder, files):
        self.folder, self._port = folder, 0
        for name, text in files.items():
            self.write(name, text)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text)

    def start(self):
        """On the same port as before."""
        command = [sys.executable, "-m", "flowkit", "serve", "--port", str(self._port)]
        variables = {name: value for name, value in os.environ.items() if not name.startswith("FLOWKIT_")}
        self._process = subprocess.Popen(command, cwd=self.folder, env=variables, stdout=subprocess.PIPE, text=True)
        self.link = next(line for line in self._process.stdout if line.startswith("Console: ")).split()[1]
        self._port = urlsplit(self.link).port

    def stop(self):
        with self._process:
            self._process.terminate()


@pytest.fixture(scope="module")
def project(browser, request, tmp_path_factory):
    """One server for a module's tests, of its FILES. The browser comes first, as its absence skips them."""
    served = Project(tmp_path_factory.mktemp("project"), request.module.FILES)
    served.start()
    yield served
    served.stop()


@pytest.fixture(scope="module")
def browser():
    chromium = need_program("chromium", "chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=QUIET) as launched:
        yield launched


@contextlib.contextmanager
def signed_in(browser, project):
    """Gives a page. An error in its scripts fails the test."""
    errors = []
    with browser.new_page() as page:
        page.on("pageerror", errors.append)
        page.on("console", lambda said: said.type == "error" and said.args and errors.append(said.text))
        page.goto(project.link)
        yield page
    assert not errors


@pytest.fixture
def page(browser, project):
    with signed_in(browser, project) as opened:
        yield opened


def follow(within, name):
    within.get_by_role("link", name=name).first.click()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def press(within, name):
    button(within, name).click()


def soon(page, locator):
    """Winds the page's clock on, so that it asks again without the wait."""
    for _ in range(600):
        if locator.is_visible():
            break
        page.clock.fast_forward(1000)
        page.wait_for_timeout(50)
    expect(locator).to_be_visible()
    return locator
