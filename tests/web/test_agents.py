"""An owner's jobs with agents and tokens, and the controls that each role gets."""

import re

import pytest
from playwright.sync_api import expect

import kbfs
from tests.web.browsing import press, shows
from tests.web.test_people import SECRET, fill, person


@pytest.fixture
def api(store):
    with kbfs.connect(store.url, author="admin") as api:
        yield api


@pytest.fixture
def proxied(serve):
    return serve("--user-header", "X-Forwarded-Email", KBFS_PROXY_SECRET=SECRET)


@pytest.fixture
def pat(store, api, proxied, browser):
    """An owner of `kb`, in a browser without JavaScript."""
    store.seed({"notes/a": "1", "b": "1"}, agents=["ann"])
    store.seed({}, "hidden", agents=["writer"])
    api.add_member("pat", "kb", "owner")
    headers = {"x-forwarded-email": "pat", "kbfs-proxy-secret": SECRET}
    page = browser.new_context(
        base_url=f"http://{proxied.host}", extra_http_headers=headers, java_script_enabled=False
    ).new_page()
    page.goto("/b/kb/settings")
    return page


def test_an_owner_links_an_agent_gives_it_a_token_and_links_it_again(api, proxied, pat):
    press(pat, "Link an agent")
    pat.get_by_label("Agent").fill("writer")
    pat.get_by_label("Its changes").select_option("yes")
    press(pat, "Link")
    press(pat, "Give it a token")
    press(pat, "Make the token")
    token = pat.get_by_label("The new token").input_value()
    pat.reload()
    assert token not in pat.content()
    before = api.links()
    assert [each.base for each in api.links("writer")] == ["hidden"]
    pat.goto("/b/kb/settings")
    expect(pat.get_by_role("link", name="New token")).to_have_count(1)
    for agent in ("kb/writer", "ann"):
        press(pat, f"Unlink {agent}")
        press(pat, f"Link {agent} again")
    assert api.links() == before
    for words in ("pat unlinked ann", "pat linked kb/writer"):
        shows(pat, words)
    with kbfs.connect(f"http://{proxied.host}", token=token) as agent:
        assert [each.name for each in agent.bases()] == ["kb"]
        press(pat, "Tokens")
        press(pat, f"Revoke {token.split('_')[1]}")
        with pytest.raises(kbfs.Denied):
            agent.bases()


def test_another_replica_shows_a_new_token_to_its_maker_alone(api, serve):
    fill(api, "kb", "kb/ann")
    shared = {"KBFS_PROXY_SECRET": SECRET, "KBFS_SERVE_TOKEN": "a token that the replicas share"}
    one, other = (serve("--user-header", "X-Forwarded-Email", **shared) for _ in range(2))
    for name in ("pat", "sam"):
        api.add_member(name, "kb", "owner")
    made = person(one, "pat").click_twice("/b/kb/token", agent="kb/ann", days=1)
    page = person(other, "pat").follow(made)
    token = re.search('readonly value="(.*?)"', page.text)[1]
    assert [each.id for each in api.tokens()] == [token.split("_")[1]]
    assert page.headers["cache-control"] == "no-store" and "Max-Age=0" in page.headers["set-cookie"]
    assert token not in str(made.headers) + person(other, "sam").follow(made).text


def test_deleting_an_agent_s_folder_is_warned_of_and_can_be_mended(store, api, pat):
    api.link("ann", "kb", write=["notes"], review=True)
    for address in ("delete/notes", "settings"):
        pat.goto(f"/b/kb/{address}")
        shows(pat, "This deletes folders in which ann may write.")
    pat.get_by_label("To confirm").fill("kb")
    press(pat, "Empty this base")
    api.make_folder("kb/notes")
    assert "not in the deleted notes/" in store.cli("agent", "list").out
    press(pat, "Settings")
    shows(pat, "It cannot write in notes")
    press(pat, "let it write there")
    (link,) = api.links("ann")
    assert (link.write, link.deleted, link.review) == (("notes",), (), True)
    shows(pat, "pat changed the link of ann: its folders")


@pytest.mark.parametrize("role", ["viewer", "editor", "owner"])
def test_every_link_and_form_that_a_role_is_shown_is_one_that_it_may_use(api, proxied, role):
    fill(api, "kb", "ann")
    api.create_snapshot("kb", "then")
    api.write("kb/a.md", b"a second version", force=True)
    api.add_member("pat", "kb", role)
    pat, seen, waiting = person(proxied, "pat"), set(), {"/"}
    while waiting:
        seen.add(address := waiting.pop())
        answer = pat.ask(address)
        assert answer.status != 403, address
        found = re.findall('<a [^>]*href="(/[^"#]*)', answer.text)
        waiting |= {each.replace("&amp;", "&") for each in found} - seen
        forms = re.findall('method="post" action="(.*?)"(.*?)</form>', answer.text, re.DOTALL)
        for action in {action for action, inside in forms if "<button" in inside} - {"/sign-out"}:
            is_for_owners = re.search(
                "undo|link|settings|empty|snapshot|rewind|redact|/(conflict|hold|proposal)s/",
                action,
            )
            assert role == "owner" or (role == "editor" and not is_for_owners), (address, action)
    assert ("/decisions" in seen) == (role == "owner") and len(seen) > 20
