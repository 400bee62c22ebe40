"""Where the token travels, whom its cookie serves, and what an expired sign-in keeps."""

import os
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import kbfs
from kbfs.web import peers
from tests.web import gateway as gateways
from tests.web.browsing import press, shows

PEOPLE = ("--user-header", "X-Forwarded-Email")


@pytest.fixture
def gateway():
    with gateways.running() as gateway:
        yield gateway


@pytest.fixture
def behind(store, serve, gateway):
    """Starts a server behind the gateway. Ann and Bob own `kb`, and nobody owns `hidden`."""
    store.seed({"a.md": "stored\n"})
    with kbfs.connect(store.url) as api:
        api.create_base("hidden")
        for name in ("ann", "bob"):
            api.add_member(name, "kb", "owner")

    def start(*flags):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        flags += ("--port", str(port), "--public-url", gateway.url)
        site = serve(*flags, KBFS_PROXY_SECRET=gateways.SECRET)
        site.host = gateway.upstream = f"127.0.0.1:{port}"
        return site

    return start


@pytest.fixture
def tab(browser, gateway):
    return browser.new_context(base_url=gateway.url).new_page()


def sign_in(tab, name):
    tab.get_by_label("User").fill(name)
    press(tab, "Sign in")


def sign_in_beside(tab, name):
    with tab.context.expect_page() as opened:
        tab.get_by_role("link", name="Sign in in a new tab").click()
    sign_in(opened.value, name)
    opened.value.close()


def click(tab, name):
    """Presses a button that leads nowhere."""
    tab.get_by_role("button", name=name, exact=True).click(no_wait_after=True)


def warns_before_leaving(tab):
    return not tab.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")


def test_the_token_reaches_no_log_and_not_the_next_person(behind, gateway, tab):
    site = behind(*PEOPLE)
    assert site.url == f"{gateway.url}/token"
    tab.goto(site.url)
    sign_in(tab, "ann")
    for token, words in (("a guess", "That is not the token"), (f" {site.token} ", "hidden")):
        tab.get_by_label("Token").fill(token)
        press(tab, "Open the page")
        shows(tab, words)
    assert "state=/token" in str(gateway.log) and site.token not in str(gateway.log)

    tab.goto("/b/kb/new")
    tab.get_by_label("Text").fill("Ann's own words")
    tab.once("dialog", lambda leaving: leaving.accept())
    for name, status, draft in (("bob", 404, ""), ("ann", 200, "Ann's own words")):
        gateway.user = name
        assert tab.goto("/b/hidden/files").status == status
        tab.goto("/b/kb/new")
        expect(tab.get_by_label("Text")).to_have_value(draft)
    (cookie,) = tab.context.cookies()
    assert site.ask("/", cookie=f"{cookie['name']}={cookie['value']}").status == 401


def test_behind_a_proxy_that_names_nobody_the_link_works_once(behind, gateway, tab):
    site = behind()
    for _ in range(2):  # the second time, the browser has the cookie
        tab.goto(site.url)
        if not gateway.user:
            sign_in(tab, "ann")
        shows(tab, "hidden")
        assert tab.url == f"{gateway.url}/"
    assert site.token not in str(gateway.log)
    assert site.ask("/token", {"token": urlsplit(site.url).fragment}).status == 401
    gateway.user = "bob"
    assert tab.goto("/").status == 401


@pytest.mark.parametrize("header", ["X-Who", "X-Forwarded-User"])
def test_the_cookie_does_not_pass_on_where_the_proxy_is_not_believed(behind, header):
    site = behind("--user-header", "X-Who")
    site.headers = {header: "ann"}
    site.enter()
    site.headers = {header: "bob"}
    assert site.ask("/").status == 401


@pytest.mark.parametrize("flags", [(), PEOPLE])
def test_behind_a_proxy_a_token_in_the_address_opens_nothing(behind, flags):
    site = behind(*flags)
    answer = site.ask(f"/?token={site.token}")
    assert "set-cookie" not in answer.headers
    assert "may have logged it" in site.ask(answer.headers["location"]).text
    assert site.ask("/token", {"token": site.token}, origin="http://other.invalid").status == 403
    assert site.ask("/token", {"token": "x" * 70_000}).status == 413
    assert site.ask("/token", body=b"token=\xff%ff").status == 401


def test_an_expired_sign_in_loses_nothing_of_any_form(store, behind, gateway, tab):
    behind(*PEOPLE)
    store.cli("link", "cy", "kb", "--review")
    with kbfs.connect(store.url) as api, api.tools("cy") as run:
        run.append("kb/a.md", "proposed")
    gateway.user = "ann"
    file = {"name": "up.md", "mimeType": "text/plain", "buffer": b"uploaded"}
    for address, label, typed, button in [
        ("/b/kb/edit/a.md", "Text", "edited", "Save"),
        ("/b/kb/settings", "Denied terms", "Acme", "Save the settings"),
        ("/proposals/1", "Reason", "Not now.", "Reject all of it"),
        ("/b/kb/upload", "Files", file, "Upload"),
    ]:
        tab.goto(address)
        field = tab.get_by_label(label)
        (field.set_input_files if typed is file else field.fill)(typed)
        gateway.user, gateway.knows_json = None, not gateway.knows_json
        click(tab, button)
        shows(tab, "you are no longer signed in")
        assert warns_before_leaving(tab) == (button == "Save")
        sign_in_beside(tab, "ann")
        press(tab, button)
    assert store.texts() == {"a.md": "edited", "up.md": "uploaded"}
    assert store.json("base", "list")[1]["deny"] == ["Acme"]
    tab.goto("/proposals/1")
    shows(tab, "Not now.")


def test_a_text_outlasts_a_late_expiry_an_outage_and_a_new_token(store, behind, gateway, tab):
    behind(*PEOPLE)
    gateway.user = "ann"
    tab.goto("/b/kb/edit/a.md")
    tab.get_by_label("Text").fill("edited")
    gateway.expires_after = "/form-key"
    click(tab, "Save")
    tab.wait_for_function("() => document.querySelector('.unsent')")
    assert warns_before_leaving(tab)
    gateway.user = "ann"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        gateway.upstream = f"127.0.0.1:{deaf.getsockname()[1]}"
        click(tab, "Save")
        shows(tab, "the server does not answer")
    behind(*PEOPLE)
    press(tab, "Save")
    assert store.text("a.md") == "edited"


def test_without_scripts_the_link_works_and_an_expired_sign_in_keeps_the_text(
    store, site, behind, gateway, browser
):
    tab = browser.new_context(java_script_enabled=False).new_page()
    tab.goto(site.url)
    shows(tab, "hidden")
    behind(*PEOPLE)
    gateway.user = "ann"
    tab.goto(f"{gateway.url}/b/kb/edit/a.md")
    tab.get_by_label("Text").fill("edited")
    gateway.user = None
    with tab.expect_event("requestfailed"):
        click(tab, "Save")
    expect(tab.get_by_role("link", name="Sign in in a new tab")).to_be_visible()
    gateway.user = "ann"
    press(tab, "Save")
    assert store.text("a.md") == "edited"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another account")
def test_the_cookie_is_worth_nothing_to_another_account(site):
    """A browser shows it to every server on 127.0.0.1, whoever runs that."""
    script = """import http.client, os, sys, encodings.idna
os.setuid(int(sys.argv[1]))
connection = http.client.HTTPConnection(sys.argv[2])
connection.request("GET", "/", headers={"cookie": sys.argv[3]})
print(connection.getresponse().status)"""
    for uid, status in (("0", b"200\n"), ("65534", b"401\n")):
        command = [sys.executable, "-c", script, uid, site.host, site.cookie]
        assert subprocess.check_output(command) == status


def test_under_a_name_of_its_own_no_other_port_is_shown_the_cookie(serve, browser):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    site = serve("--port", str(port), "--public-url", f"http://mine.localhost:{port}")
    tab = browser.new_page()
    tab.goto(site.url)
    shows(tab, "There are no bases yet")
    assert [cookie["domain"] for cookie in tab.context.cookies()] == ["mine.localhost"]


def test_only_an_open_connection_has_an_account():
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()) as client:
            ends = client.getsockname(), server.getsockname()
            assert peers.account(*ends) == os.geteuid()
        assert peers.account(*ends) is None
        assert peers.account(ends[1], ends[0]) is None


@pytest.mark.parametrize("has_script", [True, False])
def test_signing_out_ends_the_token_s_cookie_and_the_sign_in(behind, gateway, browser, has_script):
    site = behind(*PEOPLE)
    tab = browser.new_context(base_url=gateway.url, java_script_enabled=has_script).new_page()
    tab.goto("/callback?user=ann&state=/token")
    tab.get_by_label("Token").fill(site.token)
    press(tab, "Open the page")
    for address in ("/b/kb/files/a.md", "/b/kb/edit/a.md", "/runs"):
        tab.goto(address)
    click(tab, "Sign out")
    expect(tab.get_by_label("User")).to_be_visible()
    assert gateway.user is None and tab.context.cookies() == []
    for _ in range(3):
        tab.go_back()
        expect(tab.get_by_label("User")).to_be_visible()


def test_another_proxy_s_way_out_is_named_or_missed_aloud(store, serve):
    for flags, onward in (((), "/oauth2/sign_out"), (("--sign-out-url", "/logout"), "/logout")):
        site = serve(*PEOPLE, *flags, KBFS_PROXY_SECRET=gateways.SECRET)
        site.enter()
        assert site.ask("/sign-out", {}).headers["refresh"] == f"0; url={onward}"
    assert "You are still signed in" in site.ask("/oauth2/sign_out").text
    assert "takes an address" in store.cli("serve", "--sign-out-url", "javascript:x", code=1).err
