"""People behind a proxy: who is believed, what they see, and what they may do."""

import base64
import contextlib
import copy
import http.client
import json
import re

import pytest

import kbfs
from kbfs.model.access import ROLES
from kbfs.web.app import _ROUTES

SECRET = "the proxy's own secret"
# Each address gets all of these, so that whatever it reads of them is there.
FIELDS = {"q": "a", "in": "words", "all": 1, "way": "keep", "keep": "stored", "version": 1}
FIELDS |= {"text": "typed", "name": "n", "agent": "spy", "target": "t", "expect": "x", "to": 1}


@pytest.fixture
def proxied(serve):
    site = serve("--user-header", "X-Forwarded-Email", KBFS_PROXY_SECRET=SECRET)
    site.enter()
    return site


@pytest.fixture
def api(store):
    with kbfs.connect(store.url, author="admin") as api:
        yield api


def person(site, name):
    """A client that comes through the proxy, and has no token."""
    client = copy.copy(site)
    client.cookie = ""
    client.headers = {"x-forwarded-email": name.encode(), "kbfs-proxy-secret": SECRET}
    client.key = key_of(site, name)
    return client


def key_of(site, name):
    """The key of a person's forms, which a page with none would not show them."""
    headers = {"x_forwarded_email": name.encode(), "kbfs_proxy_secret": SECRET}
    return json.loads(site.ask("/form-key", **headers).text)["key"]


def fill(api, base, agent):
    """Gives a base one of all that the page lists, and gives the id of a run."""
    api.create_base(base, exist_ok=True)
    for name in ("a.md", "gone.md"):
        api.write(f"{base}/{name}", f"a text of {base}\n".encode())
    api.remove(f"{base}/gone.md")
    with pytest.raises(kbfs.Refused):
        api.write(f"{base}/a.md", b"late", expect=0)
    for name, review in ((agent, False), (f"{agent}-reviewed", True)):
        api.link(name, base, review=review)
        with api.tools(name, label=f"about {base}") as run:
            run.delete(f"{base}/a.md")
    return api.runs(base=base)[0].id


def requests(base, id, run):
    for pattern, page in _ROUTES.items():
        for path in {"", "/a.md"} if "…" in pattern else {""}:
            address = pattern.replace("{id:int}", str(id)).replace("…", path)
            address = address.format(base=base, run=run)
            for method, handler, need in (("GET", *page[:2]), ("POST", *page[2:])):
                if handler:
                    yield method, address, need


def send(client, method, address, **more):
    fields = FIELDS | more
    if method == "POST":
        answer = client.post(address, **fields)
    else:
        answer = client.ask(f"{address}?{'&'.join(f'{k}={v}' for k, v in fields.items())}")
    if "said=" in answer.headers.get("location", ""):
        return client.ask(answer.headers["location"])
    return answer


def seen(answer):
    """All that an answer tells, without what differs from one request to the next."""
    text = re.sub(r'name="shown" value=".*?"|>(just now|\d+ minutes? ago)<', "", answer.text)
    return answer.status, answer.headers.get("location"), text


def test_no_route_tells_of_another_base(store, proxied, api):
    """Every answer is the same before and after a base comes to be of which one is no member."""
    run = fill(api, "kb", "ann")
    api.add_member("pat", "kb", "owner")
    pat = person(proxied, "pat")

    def answers(other_run):
        own = [(m, a, {"agent": ""}) for m, a, _ in requests("kb", 1, run) if m == "GET"]
        own += [("GET", "/decisions", {"base": "hidden"}), ("GET", "/metrics", {})]
        own += [("GET", "/decisions/settle", {"every": 1, "agent": ""})]
        own += [("POST", "/", {"name": "hidden"}), ("POST", "/b/kb/relink", {})]
        for kind in ("conflict", "hold", "proposal"):
            own += [(m, "/decisions/settle", {"item": f"{kind}:2"}) for m in ("GET", "POST")]
        others = [
            (m, a, {})
            for m, a, _ in requests("hidden", 2, other_run)
            if re.search("hidden|/[0-9a-f]+\\b", a)
        ]
        return [
            (
                m,
                a.replace(other_run, "RUN"),
                str(seen(send(pat, m, a, **more))).replace(other_run, "RUN"),
            )
            for m, a, more in own + others
        ]

    before = answers("f" * 16)
    hidden_run = fill(api, "hidden", "spy")
    api.link("ann", "hidden")
    api.add_member("sam", "hidden", "owner")
    rows = store.rows()
    with api.tools("spy"):
        for old, new in zip(before, answers(hidden_run), strict=True):
            assert old == new
    assert store.rows() == rows and len(api.proposals()) == 2
    assert len(before) > 2 * len(_ROUTES) and "a text of kb" in str(before)


def test_a_run_on_two_bases_shows_and_is_undone_only_in_one_s_own(store, proxied, api):
    for base in ("kb", "hidden"):
        store.seed({"a": "old\n"}, base)
    with api.tools("ann", label="about hidden") as run:
        run.append("hidden/secret.md", "new")
        run.append("kb/a", "new")
    api.add_member("pat", "kb", "owner")
    pat = person(proxied, "pat")
    for address in ("/", "/runs", "/b/kb/runs", f"/runs/{run.id}"):
        assert not re.search(r"(?<!type=\")hidden\b(?!=)|secret|1 more", pat.ask(address).text)
    assert "Took back 1 change." in send(pat, "POST", f"/runs/{run.id}/undo").text
    assert store.text("a") == "old\n" and "secret.md" in store.ls("hidden")
    assert "This is for hidden alone" in proxied.ask(f"/runs/{run.id}").text


def test_a_link_that_would_clash_with_a_hidden_base_names_no_cause(proxied, api):
    for base in ("kb", "mine", "hidden"):
        api.create_base(base)
    api.link("ann", "hidden", folder="kb")
    api.link("ann", "mine")
    for base in ("kb", "mine"):
        api.add_member("pat", base, "owner")
    pat = person(proxied, "pat")
    assert "You cannot link that agent" in pat.post("/b/kb/link", agent="ann").text


def test_each_route_takes_its_role(store, proxied, api):
    run = fill(api, "kb", "ann")
    rows = store.rows()
    for role in ROLES:
        api.add_member(role, "kb", role)
        client, allowed = person(proxied, role), ROLES[: ROLES.index(role) + 1]
        for method, address, need in requests("kb", 1, run):
            if address.startswith("/decisions") and need not in allowed:
                for item in ("conflict:1", "hold:1", "proposal:1"):
                    page = send(client, method, address, item=item, agent="").text
                    assert "/conflicts/1" not in page and "Settled 1" not in page
            # The conflict is not the editor's own.
            elif need not in allowed or (role, need, address[:10]) == (
                "editor",
                "editor",
                "/conflicts",
            ):
                assert send(client, method, address).status == 403, (role, method, address)
            elif method == "GET":
                page = send(client, method, address)
                assert page.status != 403, (role, address)
                assert role != "viewer" or 'name="key"' not in page.text
    assert store.rows() == rows and api.proposals()
    assert {page.to_change for page in _ROUTES.values() if page.changes} == {
        "editor",
        "owner",
        "token",
        "viewer",  # who may revoke their own tokens
    }


def test_changes_carry_the_name_and_an_editor_closes_only_their_own_conflicts(store, proxied, api):
    fill(api, "kb", "ann")
    store.cli("member", "add", "Zoë O'Neil", "kb", "--role", "editor")
    zoe, form = person(proxied, "Zoë O'Neil"), {"id": api.stat("kb/a.md").id, "version": 1}
    assert zoe.post("/b/kb/edit/a.md", text="first", closes=1, **form).status == 303
    assert zoe.post("/b/kb/edit/a.md", text="stale", **form).status == 409
    assert (
        zoe.post("/b/kb/edit/a.md", text="again", closes="1 2", **form | {"version": 2}).status
        == 303
    )
    assert [each.id for each in api.conflicts()] == [1]
    assert api.stat("kb/a.md").author == "Zoë O'Neil"
    assert zoe.ask("/b/kb/new", form | {"key": proxied.key, "name": "n"}).status == 403

    assert store.json("member", "list") == [{"user": "Zoë O'Neil", "base": "kb", "role": "editor"}]
    store.cli("member", "remove", "Zoë O'Neil", "kb")
    late = zoe.post("/b/kb/edit/a.md", text="unsaved words", **form)
    assert late.status == 404 and "unsaved words</textarea>" in late.text
    assert "You have no base yet" in zoe.ask("/").text
    assert "no member" in store.cli("member", "remove", "Zoë O'Neil", "kb", code=1).err


def test_the_header_is_believed_only_with_the_secret(store, serve, proxied, api):
    api.create_base("kb")
    api.add_member("pat", "kb", "viewer")

    def status(site, *headers):
        with contextlib.closing(http.client.HTTPConnection(site.host)) as connection:
            connection.putrequest("GET", "/b/kb/files")
            for header in headers:
                connection.putheader(*header)
            connection.endheaders()
            return connection.getresponse().status

    def basic(password, sub="pat"):
        return "Authorization", b"Basic " + base64.b64encode(f"{sub}:{password}".encode())

    name, proof = ("X-Forwarded-Email", "pat"), ("Kbfs-Proxy-Secret", SECRET)
    assert status(proxied, name, proof) == status(proxied, name, basic(SECRET)) == 200
    for sub in ("urn:example:7", "https://id.example/é:", ""):
        assert status(proxied, name, basic(SECRET, sub)) == 200
    for headers in (
        [name, basic(f"x{SECRET}")],
        [name, basic("guess", f"pat:{SECRET}")],
        [name],
        [proof],
        [name, (proof[0], SECRET[:-1])],
        [name, basic("guess")],
        [name, ("Authorization", "Basic \xff")],
        [name, name, proof],
        [(name[0], " "), proof],
        [(name[0], b"\xff"), proof],
    ):
        assert status(proxied, *headers) == 401, headers
    assert status(serve(KBFS_PROXY_SECRET=SECRET), name, proof) == 401
    assert "KBFS_PROXY_SECRET" in store.cli("serve", "--user-header", "X-User", code=1).err
    assert proxied.post("/", name="by-token").status == 303
