"""The guards, odd requests and paging."""

import html
import re
import socket
import subprocess
from urllib.parse import quote

import pytest

import kbfs
from kbfs.web.app import _ROUTES
from tests.support import wait_for

EVIL = "<i>'\"&\x1b\u202e"


def addresses(base="kb", path="/a.md", run="0" * 16):
    for pattern, (shows, _, changes, _) in _ROUTES.items():
        address = pattern.replace("{id:int}", "1").replace("…", quote(path))
        yield address.format(base=quote(base), run=run), shows, changes


def test_every_address_needs_the_token_the_host_and_its_own_site(store, site):
    store.seed({"a.md": "a"})
    before, form = store.rows(), {"key": site.key, "text": "x", "version": 1, "name": "kb"}
    for address, shows, changes in addresses():
        if shows:
            assert site.ask(address, cookie="").status == 401
            assert site.ask(address, host="rebound.invalid").status == 400
        if changes:
            assert (
                site.ask(f"{address}?{site.url.partition('?')[2]}", form, cookie="").status == 401
            )
            for origin in ("http://other.invalid", "http://127.0.0.1:1", "null"):
                assert site.ask(address, form, origin=origin).status == 403
            assert site.ask(address, form, sec_fetch_site="same-site").status == 403
            assert site.ask(address, form | {"key": "é"}).status == 403
    assert "<code>kbfs serve</code>" in site.ask("/?token=wrong", cookie="").text
    assert "x</textarea>" in site.ask("/b/kb/edit/a.md", form | {"key": "from before"}).text
    assert store.rows() == before
    welcome = site.enter()
    assert welcome.headers["location"] == "/" and "HttpOnly" in welcome.headers["set-cookie"]
    assert site.ask(f"//other.invalid/?{site.url.partition('?')[2]}").headers["location"] == (
        "/other.invalid/"
    )
    assert "default-src 'none'" in site.ask("/nowhere").headers["content-security-policy"]


def test_behind_a_proxy(store, serve):
    token = "a token of my own"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    site = serve(
        "--public-url", "https://KB.example.com:443/", "--port", port, KBFS_SERVE_TOKEN=token
    )
    assert site.url.startswith("https://kb.example.com/token#")
    site.host = f"127.0.0.1:{port}"
    site.enter()
    for sign in ({"host": "kb.example.com"}, {"origin": "https://kb.example.com"}):
        assert "Secure" in site.ask("/token", {"token": token}, **sign).headers["set-cookie"]
    form = {"key": site.key, "name": "kb"}
    assert site.ask("/", form, host="kb.example.com", origin="https://kb.example.com").status == 303
    for flags, words in [
        (("--public-url", "https://kb.example.com/sub"), "no path"),
        (("--port", port), "cannot be served"),
    ]:
        assert words in store.cli("serve", *flags, code=1).err
    assert "guess" in store.cli("serve", env={"KBFS_SERVE_TOKEN": "short"}, code=1).err


def test_users_text_stays_text_on_every_page_and_looking_changes_nothing(store, site):
    path = f"{EVIL}/{EVIL}.md"
    with kbfs.connect(store.url, author="<i>") as api:
        api.create_base("<i>")
        api.link("<i>", "<i>")
        for name in (path, "page.html", "gone<i>"):
            api.write(f"<i>/{name}", f"`{EVIL}`\n```<i>\n".encode())
        api.remove("<i>/gone<i>")
        id = api.stat(f"<i>/{path}").id
        with pytest.raises(kbfs.Refused):
            api.write(f"<i>/{path}", b"<i>", expect=0)
    mount = store.mount("<i>", "--label", "<i>")
    subprocess.run("rm -r ./*/*", shell=True, cwd=mount.root, check=True)
    run = mount.unmount().run
    before = store.rows()
    for place in (f"/{path}", f"/{EVIL}", "", "/missing<i>"):
        for address, shows, _ in addresses("<i>", place, run):
            for query in (
                "",
                f"?q=%3Ci%3E&in=text&id={id}&version=1",
                "?q=%3Ci%3E&name=%3Ci%3E&all=1&source=1",
            ):
                answer = site.ask(address + query) if shows else None
                if answer and answer.headers.get("content-type", "").startswith("text/html"):
                    outside_editor = re.sub(
                        r"(?s)<textarea.*</textarea>|<input.*?>", "", answer.text
                    )
                    assert answer.status < 500 and "<i>" not in answer.text, address
                    assert "\x1b" not in re.sub("(?s)<article.*</article>", "", outside_editor), (
                        address
                    )
    assert store.rows() == before
    headers = site.ask("/b/%3Ci%3E/raw/page.html").headers
    assert headers["content-type"] == "application/octet-stream"
    assert headers["content-disposition"].startswith("attachment")
    assert "sandbox" in headers["content-security-policy"]


def test_a_download_of_many_chunks_is_whole(store, site):
    data = bytes(range(251)) * 4000
    store.seed({"large.bin": data})
    assert site.ask("/b/kb/raw/large.bin").data == data


def test_odd_requests_get_a_clear_answer(store, site):
    store.seed({"a.md": "a", "binary": b"a\0", "big.md": "x" * 3 * 2**20})
    before = store.rows()
    odd = ("%00", "%FF", "-1", "9" * 30, "9" * 12, "..")
    for address, shows, changes in addresses():
        for value in odd:
            fields = dict.fromkeys(("after", "version", "id", "from", "to", "keep", "agent"), value)
            for name in ("after", "version", "id", "from", "q") if shows else ():
                assert site.ask(f"{address}?{name}={value}").status < 500, (address, name, value)
            if changes and not address.endswith(("link", "settings")):
                assert 400 <= site.post(address, **fields).status < 500, (address, value)
    for address in ("/b/kb/files/%00", "/b/%00/trash", "/b/kb/files/../x", f"/holds/{'9' * 30}"):
        assert site.ask(address).status in (400, 404)
    assert site.ask("/b/kb/upload", body=b"--", content_type="multipart/form-data").status == 400
    assert "not text" in site.ask(site.ask("/b/kb/edit/binary").headers["location"]).text
    assert "too large" in site.ask("/b/kb/files/big.md").text
    assert store.rows() == before


def test_a_save_meets_a_move_a_namesake_a_deletion_and_a_limit(store, site):
    store.seed(dict.fromkeys(("moved", "swapped", "deleted", "limited"), "old\n"))
    ids = {path: node.id for path, node in store.ls().items()}
    store.mv("moved", "elsewhere")
    store.rm("swapped")
    store.put("swapped", "another, also at version 1")
    store.rm("deleted")
    store.cli("base", "set", "kb", "--max-size", "100")
    before, text = store.texts(), "my text"
    for name, words in [
        ("moved", 'action="/b/kb/edit/elsewhere"'),
        ("swapped", "another document at this name"),
        ("deleted", "Create it again"),
        ("limited", "at most 100 bytes"),
    ]:
        text *= 1 + 20 * (name == "limited")
        answer = site.post(f"/b/kb/edit/{name}", id=ids[name], version=1, text=text)
        assert words in answer.text and f"{text}</textarea>" in answer.text
    assert site.post("/b/kb/delete/swapped", id=ids["swapped"], version=1).status == 409
    assert site.post("/b/kb/rename/swapped", id=ids["swapped"], target="z").status == 409
    store.cli("base", "set", "kb", "--deny", "acme")
    answer = site.post("/b/kb/edit/limited", id=ids["limited"], version=1, text="\nAcme")
    assert "line 2 has the denied term" in answer.text and "Acme</textarea>" in answer.text
    assert store.texts() == before
    told = {"action": "mine", "revives": 1, "their_id": ids["deleted"], "their_version": 1}
    site.post("/b/kb/edit/deleted", id=ids["deleted"], version=1, text="again", closes=3, **told)
    assert (store.text("deleted"), len(store.conflicts())) == ("again", 2)
    assert store.ls()["deleted"].id == ids["deleted"]


def test_new_markers_draw_a_warning_however_they_are_saved(store, site):
    marked = "<<<<<<< a\n1\n=======\n2\n>>>>>>> b\n"
    store.seed({"plain": "x\n", "about git": marked})
    plain, about = ({"id": store.ls()[name].id, "version": 1} for name in ("plain", "about git"))
    over = {"action": "mine", "their_id": plain["id"], "their_version": 1}
    for address, form in (("edit/plain", plain | over), ("new", {"name": "n", "version": 0})):
        answer = site.post(f"/b/kb/{address}", text=marked, **form)
        warned = re.search(r'name="warned" value="(\w+)"', answer.text)[1]
        assert (
            "markers" in site.post(f"/b/kb/{address}", text=marked * 2, warned=warned, **form).text
        )
        assert site.post(f"/b/kb/{address}", text=marked, warned=warned, **form).status == 303
    assert site.post("/b/kb/edit/about%20git", text=f"{marked}more\n", **about).status == 303


def test_a_refused_text_that_is_cut_short_is_not_merged(store, site):
    long = "".join(f"line {n}\n" for n in range(2000))
    store.seed({"f": long})
    mount, id = store.mount(), store.ls()["f"].id
    store.put("f", f"first\n{long}")
    mount.sh("seq -f 'line %g' 0 1999 | head -c 4096 | dd of=f bs=4096 iflag=fullblock", ok=False)
    assert "Merge both" not in site.ask("/conflicts/1").text
    for keep in ("merged", "refused"):
        assert site.post("/conflicts/1", id=id, version=2, keep=keep).status == 409
    assert "line 1999" in site.ask(f"/conflicts/1/edit?id={id}&version=2").text
    assert site.post("/conflicts/1", id=id, version=2, keep="refused", whole="on").status == 303
    assert store.text("f") == long[:4096]


def test_an_outage_leaves_the_text_in_the_editor_and_passes(store, serve, proxy):
    store.seed({"a.md": "a"})
    site = serve(KBFS_DATABASE_URL=proxy.url, KBFS_TIMEOUT="1")
    site.enter()
    form = {"id": store.ls()["a.md"].id, "version": 1, "text": "typed"}
    proxy.cut_answer_to(b"kb", stay_down=True)
    answer = site.post("/b/kb/edit/a.md", **form)
    assert answer.status == 503 and "typed</textarea>" in answer.text
    assert "Not saved" not in answer.text and proxy.folder not in answer.text + site.ask("/").text
    proxy.down = False
    wait_for(lambda: site.post("/b/kb/edit/a.md", **form).status == 303)
    assert store.text("a.md") == "typed"


def test_pages_leave_out_nothing_and_repeat_nothing(store, site):
    files = {f"f{n:03}/É {n}": "Needle" for n in range(55)} | {f"d{n:03}": "" for n in range(60)}
    store.seed(files)

    def walk(address, pattern):
        found, answer = [], site.ask(address)
        while True:
            text = answer.text.partition('<ul class="rows')[2]
            found += map(html.unescape, re.findall(pattern, text))
            if link := re.search(r'rel="next" href="(.*?)"', text):
                answer = site.ask(html.unescape(link[1]))
            elif button := re.search(r'formaction="(.*?)" name="after" value="(.*?)"', text):
                answer = site.ask("?after=".join(button.groups()))
            elif button := re.search(r'formaction="([^"]*)">Next page', text):
                answer = site.post(html.unescape(button[1]))
            else:
                return found

    nested, folders = sorted(p for p in files if "/" in p), [f"f{n:03}" for n in range(55)]
    assert walk("/b/kb/files", r">([df]\d+)</a>") == folders + sorted(set(files) - set(nested))
    for query in ("q=%C3%A9&in=names", "q=e%CC%81+&in=names", "q=eedl", "q=neEDLE&in=text"):
        assert sorted(walk(f"/b/kb/search?{query}", r">(f\d+/.*?)</a>")) == nested
    document = r">(?:kb/)?(d\d+|f\d+/É \d+)</a>"
    store.turn("rm -r *")
    assert sorted(walk("/holds/1", document)) == sorted(files)
    run = store.json("holds", "confirm", "1")["run"]
    for address in ("/b/kb/trash", f"/runs/{run}"):
        assert sorted(walk(address, document)) == sorted(files)
    with kbfs.connect(store.url) as api:
        for number in range(52):
            api.write("kb/v", b"%d" % number, force=True)
            with pytest.raises(kbfs.Refused):
                api.write("kb/v", b"stale", expect=0)
        runs = [run.id for run in reversed(api.runs())]
        assert [e.path for e in api.find("kb", "V", anywhere=False).items] == ["v"]
    assert walk("/runs", r'"grow"><a href="/runs/(\w+)') == runs
    assert walk("/decisions", r"/conflicts/(\d+)") == [str(n) for n in range(52, 0, -1)]
    assert walk("/b/kb/history/v", r">Version (\d+)</a>") == [str(n) for n in range(52, 0, -1)]
