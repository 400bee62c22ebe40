"""Where the token travels, and whom its cookie serves. `test_behind_a_proxy.py` has sign-ins."""

import os
import socket
import subprocess
import sys

import pytest

from kbfs.web import peers
from tests.oauth.provider import free_port
from tests.web.browsing import shows
from tests.web.proxy import SECRET

PEOPLE = ("--user-header", "X-Forwarded-Email")


@pytest.fixture
def behind(store, serve):
    """Starts a server as it would be behind a proxy, to be asked directly."""
    store.seed({"a.md": "stored\n"})

    def start(*flags):
        port = free_port()
        flags += ("--port", str(port), "--public-url", "https://kb.invalid")
        site = serve(*flags, KBFS_PROXY_SECRET=SECRET)
        site.host = f"127.0.0.1:{port}"
        return site

    return start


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


def test_without_scripts_the_link_works(site, browser):
    tab = browser.new_context(java_script_enabled=False).new_page()
    tab.goto(site.url)
    shows(tab, "There are no bases yet")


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


def test_another_proxy_s_way_out_is_named_or_missed_aloud(store, serve):
    for flags, onward in (((), "/oauth2/sign_out"), (("--sign-out-url", "/logout"), "/logout")):
        site = serve(*PEOPLE, *flags, KBFS_PROXY_SECRET=SECRET)
        site.enter()
        assert site.ask("/sign-out", {}).headers["refresh"] == f"0; url={onward}"
    assert "You are still signed in" in site.ask("/oauth2/sign_out").text
    assert "takes an address" in store.cli("serve", "--sign-out-url", "javascript:x", code=1).err
