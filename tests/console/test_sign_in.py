"""Signing in and out, and what the read-only token may do."""

import hmac
import re
from pathlib import Path

import httpx
import pytest

from flowkit.connections import Connection, SettingsError, Variable
from tests.console.served import client_of, served

FULL, READ = "the-full-token", "the-token-that-reads"


@pytest.fixture
def link(monkeypatch):
    monkeypatch.setenv("FLOWKIT_TOKEN", FULL)
    monkeypatch.setenv("FLOWKIT_READ_TOKEN", READ)
    with served() as made:
        yield made


@pytest.fixture
def visitor(link):
    """Keeps cookies and names its origin, as a browser does."""
    address = link.partition("/?")[0]
    with httpx.Client(base_url=address, headers={"origin": address}, trust_env=False) as client:
        yield client


def sign_in(visitor, token, way):
    if way == "header":
        visitor.headers["authorization"] = f"Bearer {token}"
    else:
        answer = (
            visitor.get("/", params={"token": token}) if way == "link" else visitor.post("/", data={"token": token})
        )
        assert (answer.status_code, answer.headers["location"]) == (303, "/")


def routes(client):
    paths = client.get("/api/openapi.json").json()["paths"]
    return [(method.upper(), re.sub(r"{\w+}", "x", path)) for path in paths for method in paths[path]]


@pytest.mark.parametrize("way", ["header", "link", "form"])
def test_the_read_only_token_is_refused_on_every_route_that_is_not_a_get(visitor, way):
    sign_in(visitor, READ, way)
    known = routes(visitor)
    assert {("POST", "/api/connections/test"), ("POST", "/api/flows/x/purge")} < set(known)
    for method, path in [*known, ("PATCH", "/api/not-yet-written")]:
        answer = visitor.request(method, path)
        if method == "GET":
            assert answer.status_code not in (401, 403), path
        else:
            assert answer.status_code == 403 and "read-only" in answer.json()["error"]["message"], path
    assert visitor.get("/api/info").json()["read_only"] is True


@pytest.mark.parametrize("way", ["header", "link", "form"])
def test_the_full_token_changes_things_however_it_signs_in(visitor, way):
    sign_in(visitor, FULL, way)
    assert visitor.put("/api/variables", json={"key": "a", "value": "b"}).status_code == 200
    assert visitor.get("/api/info").json()["read_only"] is False


def test_no_route_gives_a_reader_a_secret_or_the_full_token(visitor):
    Connection.from_json('{"conn_type": "postgres", "password": "swordfish"}', "shop").save()
    Variable.set("api_key", "open-sesame")
    Variable.set("environment", f"HOME=/root FLOWKIT_X={FULL}")
    sign_in(visitor, READ, "form")
    answers = [visitor.get(path) for method, path in routes(visitor) if method == "GET"]
    seen = "".join(f"{answer.headers}{answer.text}" for answer in answers)
    assert "HOME=/root" in seen and "shop" in seen
    assert [secret for secret in (FULL, "swordfish", "open-sesame") if secret in seen] == []


def test_the_sign_in_page_loads_whole_without_a_token(visitor):
    page = visitor.get("/")
    assert page.status_code == 401 and "Sign in</button>" in page.text and "not a token" not in page.text
    assert {visitor.get(path).status_code for path in re.findall(r'(?:href|src)="(.+?)"', page.text)} == {200}


@pytest.mark.parametrize("form", [b"token=wrong", b"", b"token=\xff%ff", f"token={FULL}&rest={'x' * 20_000}".encode()])
def test_a_wrong_token_gets_the_form_again_and_no_cookie(visitor, form):
    answer = visitor.post("/", content=form)
    assert answer.status_code == 401 and "not a token" in answer.text and not visitor.cookies


def test_another_page_can_sign_nobody_in_or_out(visitor):
    sign_in(visitor, FULL, "form")
    for path in ("/", "/api/sign-out"):
        assert visitor.post(path, data={"token": READ}, headers={"origin": "http://127.0.0.1:1"}).status_code == 403
    assert visitor.get("/api/info").json()["read_only"] is False


@pytest.mark.parametrize("token", [FULL, READ])
def test_signing_out_ends_that_cookie_for_good_and_no_other(visitor, token):
    sign_in(visitor, token, "form")
    [other] = visitor.cookies.values()
    sign_in(visitor, token, "form")
    [copy] = visitor.cookies.values()
    assert visitor.post("/api/sign-out").status_code == 200 and not visitor.cookies
    with served() as restarted:
        url = httpx.URL(restarted).copy_with(path="/api/info", query=None)
        statuses = [
            httpx.get(url, headers={"cookie": f"flowkit_{url.port}={cookie}"}, trust_env=False).status_code
            for cookie in (copy, other)
        ]
    assert statuses == [401, 200]


def test_a_browser_that_the_first_release_signed_in_stays_so(visitor):
    cookie = hmac.new(FULL.encode(), b"console cookie", "sha256").hexdigest()
    assert visitor.get("/api/info", headers={"cookie": f"flowkit_{visitor.base_url.port}={cookie}"}).is_success


def test_the_read_only_token_is_made_once_in_a_private_file():
    file = Path(".flowkit/console-read-token")
    with served() as link, client_of(f"{link.partition('=')[0]}={file.read_text().strip()}") as reader:
        assert reader.get("/api/info").json()["read_only"] is True
    assert file.stat().st_mode & 0o777 == 0o600


def test_the_two_tokens_must_differ(monkeypatch):
    monkeypatch.setenv("FLOWKIT_TOKEN", FULL)
    monkeypatch.setenv("FLOWKIT_READ_TOKEN", FULL)
    with pytest.raises(SettingsError, match="same as its full token"), served():
        pass
