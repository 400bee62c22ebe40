"""Extracted texts in the store, and through each way in."""

import random

import httpx2
import pytest
import trio

import kbfs
from kbfs import Denied, Invalid, Refused
from kbfs.adapters.deepagents import Backend
from kbfs.extraction import operations
from kbfs.model.tokens import digest
from kbfs.store.postgres.backend import Postgres
from kbfs.store.reader import Reader
from tests.extraction import files
from tests.support import call, wait_for

PDF = files.pdf("The harbour opens early.", "A walrus may ask for a refund.")
FOLDER = {
    "a.pdf": PDF,
    "d/b.docx": files.word(Scope="All staff.", Refunds="The walrus signs each one."),
    "d/c.xlsx": files.workbook(Notes=[["none"]], Costs=[["walrus food", 1200]]),
    "e.pptx": files.slides("Welcome", "Meet the walrus"),
    "menu.html": files.HTML,
    "plain.md": "No such animal.\n",
}
LINES = [
    "a.pdf:4:[page 2] A walrus may ask for a refund.",
    "d/b.docx:4:[section Refunds] The walrus signs each one.",
    "d/c.xlsx:4:[sheet Costs] walrus food\t1200",
    "e.pptx:4:[slide 2] Meet the walrus",
]
BAD = {"locked.pdf": files.pdf("x", encrypted=True), "d/scan.pdf": files.pdf("")}


@pytest.fixture
def api(store):
    with kbfs.connect(store.url) as api:
        yield api


@pytest.fixture
def folder(store, api):
    store.seed(FOLDER)
    assert api.extract("kb") == 5


def has_word(store, word):
    query = "select count(*) from kbfs.blobs where position($1 in data) > 0"
    in_index = store.sql("select from kbfs.index_words where word = $1", word)
    return bool(store.sql(query, word.encode())[0][0] or in_index)


def test_commands_see_the_text_and_name_its_place(store, folder):
    assert sorted(store.cli("grep", "walrus [fsm]|walrus$", "kb").out.splitlines()) == LINES
    found = store.cli("search", "walrus", "kb")
    assert (sorted(found.out.splitlines()), found.err) == ([e.expandtabs(1) for e in LINES], "")
    assert store.json("search", '"ask for a refund"', "kb")[0]["place"] == "page 2"
    assert store.json("grep", "food", "kb/d/c.xlsx")[0]["place"] == "sheet Costs"
    assert store.cli("cat", "--text", "kb/a.pdf").out == (
        "[page 1]\nThe harbour opens early.\n[page 2]\nA walrus may ask for a refund.\n"
    )
    assert store.cli("cat", "--text", "kb/plain.md").out == FOLDER["plain.md"]
    assert store.cli("cat", "kb/a.pdf").stdout == PDF


def test_grep_s_names_and_shapes_go_by_the_text_and_not_the_bytes(api, folder):
    def names(pattern):
        return [each.path for each in api.grep("kb", pattern, names_only=True)]

    for _ in ("scanned", "indexed"):
        assert names("walrus") == ["a.pdf", "e.pptx", "menu.html", "d/b.docx", "d/c.xlsx"]
        assert names("cold soup") == names("<b>") == ["menu.html"]
        assert names("[1-2]{2}[0]{2}") == ["d/c.xlsx"]
        assert names("%PDF") == names("[e]nd[o]bj{1}") == []
        api.build_index("kb")


def test_a_run_sees_the_text_under_its_own_names_and_the_bytes_in_its_folder(store, api, folder):
    store.put("locked.pdf", BAD["locked.pdf"])
    api.extract("kb")
    mount = store.mount()
    mount.sh("mv a.pdf d/moved.txt; mv locked.pdf d/shut")
    assert (mount.root / "kb/d/moved.txt").read_bytes() == PDF
    for command in ("grep", "search"):
        said = mount.sh(f"kbfs {command} harbour 2>&1")
        assert "d/moved.txt:2:[page 1] The harbour opens early." in said
        assert "1 document could not be read: d/shut (encrypted)." in said
    assert "<b>cold</b>" in mount.sh("kbfs grep 'cold soup'")
    assert "[page 2]" in mount.sh("kbfs cat --text kb/d/moved.txt")


@pytest.mark.parametrize("indexed", [False, True])
def test_grep_gives_html_s_real_lines_for_its_source_and_its_text(api, folder, indexed):
    if indexed:
        api.build_index("kb")
    source = files.HTML.split(b"\n")

    def lines(pattern, **options):
        found = api.grep("kb", pattern, include=["*.html"], **options)
        return [line for each in found for line in each.lines]

    assert lines('class="wide"') == [(3, source[2])]
    for pattern in ("café serves cold", "<b>cold", "soup"):
        assert lines(pattern) == [(4, source[3])]
    assert lines("soup|Menu", only_matching=True) == [(2, b"Menu"), (4, b"soup")]
    assert lines("^$") == []
    assert [number for number, _ in lines("soup", invert=True)] == [1, 2, 3, 5]
    (hit,) = api.rank("kb", '"cafe serves cold"')
    assert (hit.line, hit.text) == (4, "The café serves cold soup. Daily.")
    assert api.rank("kb", "hidden") == []


def test_the_kind_follows_the_content_and_each_content_is_read_once(store, api):
    quoting = "A PDF starts with %PDF-1.7\n%âãÏÓ and so on.\n"
    late = b"junk\n" + PDF
    store.seed({"one": PDF, "two.docx": PDF, "notes.pdf": quoting, "x.md": "<div>hi</div>"})
    store.put("code.zip", files.archive({"a.txt": "a"}))
    store.put("late", late)
    assert [each.path for each in api.unread("kb")] == ["code.zip", "late", "one", "two.docx"]
    assert (api.extract("kb"), api.unread("kb")) == (3, [])
    store.mv("one", "one.xlsx")
    store.put("three", PDF)
    assert (api.unread("kb"), api.extract("kb")) == ([], 0)
    assert [e.path for e in api.grep("kb", "harbour")] == ["late", "one.xlsx", "three", "two.docx"]
    with pytest.raises(Invalid, match="it is binary"):
        api.text("kb/code.zip")


def test_a_search_names_what_it_could_not_read_and_counts_what_waits(store, api):
    store.seed(BAD | {"a.pdf": PDF})
    api.extract("kb")
    store.put("new.pdf", files.pdf("Another harbour"))
    as_agent = {"KBFS_DATABASE_URL": api.credential("ann")}
    notice = (
        "2 documents could not be read: d/scan.pdf (scanned), locked.pdf (encrypted). "
        "1 document has not been read yet.\n"
    )
    for command in ("search", "grep"):
        found = store.cli(command, "harbour", "kb", env=as_agent)
        assert (found.out.count("\n"), found.err) == (1, notice)
        assert store.cli(command, "--include=a*", "harbour", "kb", env=as_agent).err == ""
    assert api.unread("kb/d") == [("d/scan.pdf", "scanned")]
    assert "new.pdf: it has not" in store.cli("extract", "kb", "--list", env=as_agent).out
    assert "not been read yet" in store.cli("cat", "--text", "kb/new.pdf", env=as_agent, code=1).err
    assert "Another harbour" in api.text("kb/new.pdf").text  # the owner's reads it at once
    assert "it is encrypted" in store.cli("cat", "--text", "kb/locked.pdf", code=1).err
    assert store.json("extract", "kb", "--again")["tried"] == 2


def test_the_owner_s_commands_and_a_server_read_what_is_due(store, api, tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "a.pdf").write_bytes(PDF)
    store.cli("import", "kb", source)
    assert api.unread("kb") == [] and api.rank("kb", "harbour")
    store.cli("put", "kb/b", stdin=FOLDER["e.pptx"])
    assert api.unread("kb") == []
    store.put("c", FOLDER["d/b.docx"])  # as an agent's run leaves it
    assert "c:4:[section Refunds]" in store.cli("grep", "signs", "kb").out
    store.put("d", FOLDER["d/c.xlsx"])
    store.serve()
    wait_for(lambda: api.rank("kb", "food"))


def test_upkeep_starts_no_document_after_its_time(store, api):
    store.seed({f"{n}.pdf": files.pdf(f"Page {n}") for n in range(3)})
    reader, told = store.do(Reader.open, "kb"), []

    async def before_each(done, total):
        told.append((done, total))
        if done:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        call(operations.read_due, reader, before_each)
    assert (told, call(operations.waiting, reader)) == ([(0, 3), (1, 3)], 2)


def test_only_the_owner_stores_a_text(store, api):
    store.seed({"a.pdf": PDF})
    api.add_member("pat", "kb", "owner")
    node, base = store.ls()["a.pdf"], call(store.database.base, "kb").id
    result = {"parts": [], "is_markup": False, "cause": None}
    credential = Postgres(api.credential("ann"))
    tokens = [store.token(agent="ann"), store.token(user="pat")]
    for database in (credential, *(store.database.as_token(digest(each)) for each in tokens)):
        with pytest.raises(Denied):
            call(database.keep_text, base, node.id, node.hash, result, b"forged")
    credential.close()
    assert api.unread("kb") == [("a.pdf", None)]


def test_a_model_that_has_read_a_text_cannot_change_the_original(store, api, folder):
    with api.tools("ann") as run:
        assert run.read("kb/a.pdf", offset=4) == (
            "[Extracted text, from page 2. It cannot be edited.]\n"
            "     4\tA walrus may ask for a refund."
        )
        assert run.grep("ask for") == f"kb/{LINES[0]}" == run.search('"ask for"')
        for path in ("kb/a.pdf", "kb/d/b.docx"):
            run.read(path)
            for exact in (False, True):
                with pytest.raises(Refused, match="not plain text"):
                    run.write(path, "mine", exact=exact)
            with pytest.raises(Invalid):
                run.edit(path, "walrus", "seal")
            with pytest.raises(Invalid):
                run.append(path, "more")
        assert "serves cold soup" in run.read("kb/menu.html", as_text=True)
        with pytest.raises(Refused, match="read none"):
            run.write("kb/menu.html", "mine")
        assert all(store.bytes(path) == FOLDER[path] for path in ("a.pdf", "d/b.docx", "menu.html"))
        assert "<b>cold</b>" in run.read("kb/menu.html")
        run.write("kb/menu.html", "mine")


def test_deepagents_writes_no_text_over_a_file_that_it_has_read_or_uploaded(store, api, folder):
    with api.tools("ann") as run:
        backend = Backend(run, "kb")
        backend.upload_files([("/new.docx", FOLDER["d/b.docx"])])
        for path in ("/a.pdf", "/new.docx"):
            assert backend.read(path).error is None
            assert "not plain text" in backend.write(path, "mine").error
        assert (store.bytes("a.pdf"), store.bytes("new.docx")) == (PDF, FOLDER["d/b.docx"])
        assert backend.upload_files([("/new.docx", b"mine")])[0].error is None


def test_the_rules_withhold_a_text_and_a_scan_reaches_every_version(store, api):
    store.seed({"a.pdf": PDF, "old.docx": FOLDER["d/b.docx"]})
    store.put("old.docx", files.word(Scope="Nothing"))
    api.configure_base("kb", deny=["walrus"])
    api.extract("kb")
    assert api.unread("kb") == [("a.pdf", "denied")] and not has_word(store, "walrus")
    with pytest.raises(Invalid, match="rules refuse"):
        api.text("kb/a.pdf")
    expected = [
        ("a.pdf", "document", 4, 'the denied term "walrus" on page 2'),
        ("old.docx", "history", 4, 'the denied term "walrus" in its text'),
    ]
    assert [(e.path, e.where, e.line, e.rule) for e in api.scan("kb")] == expected
    api.configure_base("kb", allow=["walrus"])
    assert api.extract("kb") == 1 and api.rank("kb", "walrus")
    assert [(e.path, e.where, e.line, e.rule) for e in api.scan("kb", deny=["walrus"])] == expected


@pytest.mark.parametrize("erase", ["purge", "gc", "delete_base"])
def test_erasing_reaches_the_text(store, api, erase):
    long = files.pdf(*["\n".join(["harbour " * 12] * 50)] * 60)  # its text has several chunks
    store.seed({"a.pdf": long, "kept.pptx": files.slides("Meet the walrus")})
    api.build_index("kb")
    api.extract("kb")
    api.gc("kb")
    assert has_word(store, "harbour") and api.rank("kb", "harbour")[0].place == "page 1"
    if erase == "gc":
        store.rm("a.pdf")
        api.configure_base("kb", retention=0)
    getattr(api, erase)("kb/a.pdf" if erase == "purge" else "kb")
    assert not has_word(store, "harbour")
    kept = erase != "delete_base"
    assert (len(store.sql("select from kbfs.texts")), has_word(store, "walrus")) == (kept, kept)


def test_a_purge_reaches_the_text_of_what_was_only_proposed(store, api):
    store.seed({"plain.md": "No such animal.\n"})
    api.link("ann", "kb", review=True)
    with api.tools("ann") as run:
        Backend(run, "kb").upload_files([("/a.pdf", PDF)])
        assert "walrus" in run.read("kb/a.pdf")
    assert has_word(store, "walrus")
    api.purge("kb/a.pdf")
    assert not has_word(store, "walrus")


def test_a_text_that_arrives_after_a_purge_is_not_stored(store, api):
    store.seed({"a.pdf": PDF})
    node, base = store.ls()["a.pdf"], call(store.database.base, "kb").id
    api.purge("kb/a.pdf")
    result = {"parts": [], "is_markup": False, "cause": None}
    call(store.database.keep_text, base, node.id, node.hash, result, b"harbour")
    assert not has_word(store, "harbour")


def test_an_index_answers_as_a_scan_does_whenever_texts_arrive(store, api):
    chance, words = random.Random(29), ["harbour", "walrus", "refund", "tide"]
    makers = [files.pdf, lambda text: f"<html><p id=tide>{text}".encode(), str.encode]
    contents = [make(" ".join(chance.choices(words, k=3))) for make in makers * 3]
    for base in ("kb", "scanned"):
        store.seed({}, base)
    api.build_index("kb")
    readers = [store.do(Reader.open, base) for base in ("kb", "scanned")]

    def answers(base, word):
        hits = sorted((e.path, e.score, e.line, e.place) for e in api.rank(base, word))
        return hits, api.grep(base, word), api.unread(base)

    for turn in range(24):
        path, data = f"d{chance.randrange(5)}", chance.choice(contents)
        for reader in readers:
            store.put(path, data, reader.base.name)
        if turn % 3 == 0:
            api.build_index("kb")
        for reader in readers if turn % 8 == 6 else ():
            call(operations.read_due, reader, lambda done, total: trio.sleep(0))
        word = chance.choice(words)
        assert answers("kb", word) == answers("scanned", word)
        assert turn % 8 != 6 or api.check() == []


def test_check_finds_a_lost_text(store, api):
    store.seed({"a.pdf": PDF})
    api.extract("kb")
    store.sql("update kbfs.texts set size = size + 1")
    assert "the text of content" in str(api.check())
    store.sql("update kbfs.texts set size = size - 1")


def test_the_http_api_and_a_remote_run_see_the_text(store, api, folder):
    store.put("locked.pdf", BAD["locked.pdf"])
    server = store.go_remote()
    store.cli("extract", "kb")
    token = store.token(agent="ann")
    headers = {"authorization": f"Bearer {token}"}
    address = f"{server.url}/api/v1/bases/kb"
    with httpx2.Client(base_url=address, headers=headers, trust_env=False, timeout=60) as client:
        text = client.get("/text/e.pptx")
        assert "etag" not in text.headers
        assert text.json()["parts"][1] == {"line": 3, "place": "slide 2"}
        assert "it is encrypted" in client.get("/text/locked.pdf").text
        for found in (client.get("/search?query=harbour"), client.get("/grep?pattern=harbour")):
            assert found.json()["items"][0]["place"] == "page 1"
            assert found.json()["unread"] == {"failed": 1, "waiting": 0}
        assert client.get("/unread").json()["items"] == [
            {"path": "locked.pdf", "cause": "encrypted"}
        ]
    with kbfs.connect(server.url, token=token) as remote, remote.tools("ann") as run:
        assert "walrus food" in run.read("kb/d/c.xlsx")
        assert run.grep("harbour").endswith("could not be read: kb/locked.pdf (encrypted).]")


def test_html_that_waits_is_read_as_its_source(store, api):
    store.seed({"menu.html": files.HTML})
    with kbfs.connect(api.credential("ann")) as agent, agent.tools("ann") as run:
        assert "<b>cold</b>" in run.read("kb/menu.html", as_text=True)
