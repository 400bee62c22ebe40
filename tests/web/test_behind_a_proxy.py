"""Signing in and out, and what an expired sign-in keeps, through a real oauth2-proxy with TLS."""

import os
import re
import signal
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import kbfs
from tests.support import wait_for
from tests.web import tabs
from tests.web.browsing import press, shows
from tests.web.proxy import SECRET, SignInProxy

pytestmark = pytest.mark.long

PEOPLE = ("--user-header", "X-Forwarded-Email")
# The provider makes it the subject too, which the proxy sends before a colon and its secret.
ANN, BOB = "urn:ann@example.com", "bob@example.com"


@pytest.fixture
def proxy(tmp_path):
    with SignInProxy(tmp_path) as proxy:
        yield proxy


@pytest.fixture
def behind(store, serve, proxy):
    """Starts a server behind the proxy. Ann and Bob own `kb`, and nobody owns `hidden`."""
    store.seed({"a.md": "stored\n"})
    with kbfs.connect(store.url) as api:
        api.create_base("hidden")
        for name in (ANN, BOB):
            api.add_member(name, "kb", "owner")

    def start(*flags):
        flags += ("--port", str(proxy.upstream_port), "--public-url", proxy.url)
        site = serve(*flags, KBFS_PROXY_SECRET=SECRET)
        site.host = f"127.0.0.1:{proxy.upstream_port}"
        return site

    return start


@pytest.fixture
def tab(browser, proxy, request):
    """Its `asked` has each address and referrer that the proxy or the provider was sent."""
    has_scripts = getattr(request, "param", True)
    context = browser.new_context(
        base_url=proxy.url, ignore_https_errors=True, java_script_enabled=has_scripts
    )
    tab = context.new_page()
    tab.asked = []
    context.on("request", lambda each: tab.asked.append((each.url, each.headers.get("referer"))))
    yield tab
    assert {urlsplit(url).hostname for url, _ in tab.asked} == {"127.0.0.1"}


def sign_in(tab, name, address=None):
    if address:
        tab.goto(address)
    tab.get_by_placeholder("login").fill(name)
    tab.get_by_placeholder("password").fill("any")
    press(tab, "Sign-in")
    press(tab, "Continue")


def switch(tab, proxy, name):
    proxy.restart()
    tab.context.clear_cookies(name=re.compile("^_session"))  # the provider's
    sign_in(tab, name, "/")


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


def test_the_token_reaches_no_log_and_not_the_next_person(behind, proxy, tab):
    site = behind(*PEOPLE)
    assert site.url == f"{proxy.url}/token"
    sign_in(tab, ANN, site.url)
    for token, words in (("a guess", "That is not the token"), (f" {site.token} ", "hidden")):
        tab.get_by_label("Token").fill(token)
        press(tab, "Open the page")
        shows(tab, words)
    assert "/token" in proxy.log() and site.token not in proxy.log() + str(tab.asked)

    tab.goto("/b/kb/new")
    tab.get_by_label("Text").fill("Ann's own words")
    tab.on("dialog", lambda leaving: leaving.accept())
    for name, status, draft in ((BOB, 404, ""), (ANN, 200, "Ann's own words")):
        switch(tab, proxy, name)
        assert tab.goto("/b/hidden/files").status == status
        tab.goto("/b/kb/new")
        expect(tab.get_by_label("Text")).to_have_value(draft)
    (cookie,) = (each for each in tab.context.cookies() if "kbfs" in each["name"])
    assert cookie["secure"]
    assert site.ask("/", cookie=f"{cookie['name']}={cookie['value']}").status == 401


def test_behind_a_proxy_that_names_nobody_the_link_works_once(behind, proxy, tab):
    site = behind()
    sign_in(tab, ANN, "/token")
    for _ in range(2):  # the second time, the browser has the cookie
        tab.goto(site.url)
        shows(tab, "hidden")
        assert tab.url == f"{proxy.url}/"
    assert site.token not in proxy.log() + str(tab.asked)
    assert site.ask("/token", {"token": urlsplit(site.url).fragment}).status == 401
    switch(tab, proxy, BOB)
    assert tab.goto("/").status == 401


def test_a_sign_in_expires_between_opening_a_text_and_saving_it(store, behind, proxy, tab):
    behind(*PEOPLE)
    proxy.restart(lifetime="10s")
    sign_in(tab, ANN, "/b/kb/edit/a.md")
    tab.get_by_label("Text").fill("edited")
    wait_for(lambda: tab.request.get("/oauth2/auth").status == 401, 60)
    click(tab, "Save")
    shows(tab, "you are no longer signed in")
    assert warns_before_leaving(tab) and store.text("a.md") == "stored\n"
    proxy.restart()
    sign_in_beside(tab, ANN)
    press(tab, "Save")
    shows(tab, f"Version 2 by {ANN}")
    assert store.text("a.md") == "edited"


def test_an_ended_sign_in_loses_nothing_of_any_form(store, behind, proxy, tab):
    behind(*PEOPLE)
    store.cli("link", "cy", "kb", "--review")
    with kbfs.connect(store.url) as api, api.tools("cy") as run:
        run.append("kb/a.md", "proposed")
    sign_in(tab, ANN, "/")
    # Asked for no JSON, it answers with a redirect to the provider, as other proxies always do.
    tab.route("/form-key", lambda route: route.continue_(headers={"accept": "*/*"}))
    file = {"name": "up.md", "mimeType": "text/plain", "buffer": b"uploaded"}
    for address, label, typed, button in [
        ("/b/kb/settings", "Denied terms", "Acme", "Save the settings"),
        ("/proposals/1", "Reason", "Not now.", "Reject all of it"),
        ("/b/kb/upload", "Files", file, "Upload"),
    ]:
        tab.goto(address)
        field = tab.get_by_label(label)
        (field.set_input_files if typed is file else field.fill)(typed)
        proxy.restart()
        click(tab, button)
        shows(tab, "you are no longer signed in")
        sign_in_beside(tab, ANN)
        press(tab, button)
    assert store.texts() == {"a.md": "stored\n", "up.md": "uploaded"}
    assert store.json("base", "list")[1]["deny"] == ["Acme"]
    tab.goto("/proposals/1")
    shows(tab, "Not now.")


def test_a_text_outlasts_a_late_expiry_an_outage_and_a_new_token(store, behind, proxy, tab):
    site = behind(*PEOPLE)
    sign_in(tab, ANN, "/b/kb/edit/a.md")
    tab.get_by_label("Text").fill("edited")

    def end_after_the_answer(route):
        answer = route.fetch()
        proxy.restart()
        route.fulfill(response=answer)

    tab.route("/form-key", end_after_the_answer, times=1)
    click(tab, "Save")
    tab.wait_for_function("() => document.querySelector('.unsent')")
    assert warns_before_leaving(tab)
    with tab.context.new_page() as beside:
        sign_in(beside, ANN, "/")
    os.kill(site.pid, signal.SIGTERM)
    wait_for(lambda: tab.request.get("/healthz").status == 502, 60)
    click(tab, "Save")
    shows(tab, "the server does not answer")
    behind(*PEOPLE)
    press(tab, "Save")
    assert store.text("a.md") == "edited"


@pytest.mark.parametrize("tab", [False], ids=["no scripts"], indirect=True)
def test_an_ended_sign_in_keeps_the_text(store, behind, proxy, tab):
    behind(*PEOPLE)
    sign_in(tab, ANN, "/b/kb/edit/a.md")
    tab.get_by_label("Text").fill("edited")
    proxy.restart()
    with tab.expect_event("requestfailed"):
        click(tab, "Save")
    sign_in_beside(tab, ANN)
    press(tab, "Save")
    assert store.text("a.md") == "edited"


@pytest.mark.parametrize("tab", [True, False], ids=["scripts", "no scripts"], indirect=True)
def test_signing_out_ends_the_token_s_cookie_and_the_sign_in(behind, tab):
    site = behind(*PEOPLE)
    sign_in(tab, ANN, "/token")
    tab.get_by_label("Token").fill(site.token)
    press(tab, "Open the page")
    for address in ("/b/kb/files/a.md", "/b/kb/edit/a.md", "/runs"):
        tab.goto(address)
    click(tab, "Sign out")
    expect(tab.get_by_placeholder("login")).to_be_visible(timeout=30_000)
    names = [each["name"] for each in tab.context.cookies()]
    assert "_oauth2_proxy" not in names and "kbfs" not in str(names)
    for _ in range(3):
        tab.go_back()
        expect(tab.get_by_placeholder("login")).to_be_visible(timeout=30_000)


@pytest.mark.parametrize("has_expired", [False, True])
def test_signing_out_empties_the_other_tabs_but_for_an_editor(behind, proxy, tab, has_expired):
    behind(*PEOPLE)
    sign_in(tab, ANN, "/b/kb/files/a.md")
    reader, editor = tab.context.new_page(), tab.context.new_page()
    reader.goto("/b/kb/files/a.md")
    editor.goto("/b/kb/edit/a.md")
    editor.get_by_label("Text").fill("unsaved")
    if has_expired:
        proxy.restart()
    click(tab, "Sign out")
    expect(tab.get_by_placeholder("login")).to_be_visible(timeout=30_000)
    expect(reader.locator("body")).to_contain_text("You have signed out")
    assert "stored" not in reader.content() and "a.md" not in reader.content()
    expect(editor.get_by_label("Text")).to_have_value("unsaved")


def test_firefox_has_the_draft_after_a_new_sign_in_and_after_back(store, behind, proxy, tmp_path):
    behind(*PEOPLE)
    with tabs.firefox(tmp_path / "profile") as tab:

        def sign_in():
            tab.fill("login", ANN)
            tab.fill("password", "any")
            tab.press("Sign-in")
            tab.press("Continue")

        tab.goto(f"{proxy.url}/b/kb/edit/a.md")
        sign_in()
        tab.fill("text", "edited")
        proxy.restart()
        tab.reload()
        sign_in()
        assert "the text that you had not saved" in tab.shown() and tab.value("text") == "edited"
        tab.press("Preview")
        tab.go(-1)
        wait_for(lambda: tab.value("text") == "edited")
        tab.press("Save")
    assert store.text("a.md") == "edited"
