"""`kbfs redact`, judged by a dump of the database."""

import errno
import os

import pytest

from kbfs import AsyncStore, Denied, Invalid, Unavailable, Unknown
from kbfs.admin import redacting
from kbfs.model.tokens import digest
from kbfs.run.command import command
from tests.agents.test_conversations import Talk
from tests.dumps import holding
from tests.extraction import files
from tests.support import call, errno_of, tree, wait_for

TERM = "Zoë Quist"
SPELLINGS = {
    "plain.md": "Ask Zoë Quist.\n".encode(),
    "nfd.md": "Ask Zoe\u0308 QUIST.\n".encode(),
    "western.txt": "Ask Zoë Quist.\n".encode("cp1252"),
    "wide.txt": "Ask Zoë Quist.\n".encode("utf-16"),
    "data.json": b'{"who": "Zo\\u00eb Quist"}',
    "page.html": b"<html><p>Ask Zo&euml; Quist.</p></html>",
    "border.txt": b"x " * 131068 + b"Zoe Quist\n",  # the first chunk ends inside the term
}


def redact(store, *flags, code=0):
    return store.json("redact", "kb", "--term", TERM, *flags or ["--yes"], code=code)


def run_labelled(store, agent, label, script, code=0):
    at = store.mount_point()
    script = f"cd kb; {script}"
    store.cli("run", agent, "--at", at, "--label", label, "--", "bash", "-ec", script, code=code)


def test_the_term_goes_from_every_place_and_all_else_stays(store, api):
    store.seed(SPELLINGS | {"Zoe Quist/cv.md": "one\n", "gone.md": "Zoe Quist left\n"})
    api.link("eve", "kb", review=True)
    api.build_index("kb")
    store.put("plain.md", "Ask nobody.\n")
    store.rm("gone.md")
    script = "printf 'by Zoe Qu' >> log; echo ist >> log; ln -s 'Zoe Quist/cv.md' link"
    run_labelled(store, "ann", "call with Zoe Quist", script)
    store.cli("put", "kb/nfd.md", "--expect", "7", stdin="Zoe Quist's draft", code=3)
    run_labelled(store, "eve", "one", "echo Zoe Quist > zoe-quist.md")
    run_labelled(store, "eve", "two", "echo more >> 'Zoe Quist/cv.md'; sed -i s/Ask/Tell/ nfd.md")
    rejected, waiting = api.proposals()
    api.reject(rejected.id, "not about Zoe Quist")
    killed = store.mount("bob")
    killed.sh("mv 'Zoe Quist/cv.md' 'Zoe Quist/Zoe Quist.md'")
    wait_for(store.journal_size)
    killed.kill()
    store.cli("recover")
    store.api(lambda owner: owner.acting_as("Zoe Quist").write("kb/by.md", b"hello"))
    talk = Talk(store)
    talk.ok("write", path="kb/for Zoe Quist.md", content="hello")
    store.cli("upkeep")
    api.build_index("kb")
    assert holding(store.url, "quist") >= {
        *("blobs.data", "nodes.name", "history.name", "journal.entry", "proposed.path"),
        *("runs.label", "runs.author", "proposals.reason", "index_words.word", "memories.value"),
    }

    rows = store.rows()
    dry = redact(store, "--dry-run")
    scanned = store.json("base", "scan", "kb", "--deny", TERM, code=3)
    assert (
        {each["where"] for each in dry["found"]}
        == {each["where"] for each in scanned}
        >= {
            *("document", "history", "trash", "conflict", "proposal", "label", "reason", "author"),
            *("event", "conversation"),
        }
    )
    assert store.rows() == rows and dry["left"] == []

    done = redact(store)
    assert holding(store.url, "quist") == set()
    assert "quist" not in repr(done).lower() and len(done["found"]) == len(dry["found"])
    assert store.json("base", "scan", "kb", "--deny", TERM) == []
    assert [store.text("plain.md", n) for n in (1, 2)] == ["Ask [redacted].\n", "Ask nobody.\n"]
    assert store.bytes("wide.txt") == "Ask [redacted].\n".encode("utf-16")
    assert store.bytes("border.txt") == b"x " * 131068 + b"[redacted]\n"
    assert (store.text("log", 1), store.text("log")) == ("by Zoe Qu", "by [redacted]\n")
    assert (store.export() / "link").read_text() == "one\n"
    assert store.refused(store.conflicts()[0]) == b"[redacted]'s draft"
    assert api.proposals(closed_too=True)[0].reason == "not about [redacted]"
    assert "plain.md" in store.cli("search", "nobody", "kb").out
    assert [e["run"] for e in store.json("events", "--type", "base.redacted")] == [done["run"]]
    with pytest.raises(Unknown, match="start a new one"):
        talk.call("read", path="kb/log")

    api.approve(waiting.id)
    assert (store.text("nfd.md"), store.text("[redacted]/cv.md")) == (
        "Tell [redacted].\n",
        "one\nmore\n",
    )
    api.restore("kb/gone.md")
    assert store.text("gone.md") == "[redacted] left\n"
    assert store.cli("redact", "kb", "--term", "-", "--yes", stdin=f"{TERM}\r\n").out == (
        "Nothing was found.\n"
    )


@pytest.mark.parametrize("where", ["label", "reason"])
def test_a_scan_finds_a_term_that_is_in_no_document(store, api, where):
    store.seed({"a": "1"}, review=True)
    run_labelled(store, "ann", TERM if where == "label" else "other", "echo 2 > a")
    api.reject(api.proposals()[0].id, TERM if where == "reason" else "no")
    (found,) = store.json("base", "scan", "kb", "--deny", TERM, code=3)
    assert found["where"] == where and found["run" if where == "label" else "proposal"]


def test_nothing_that_has_the_terms_letters_is_passed_over_in_silence(store, api):
    binary = {
        "a.db": b"\0\1Globex\2\0",
        "b.db": b"\0\1" + "王小明".encode() + b"\2",
        "c.txt": "at Globex".encode("utf-16-le"),
    }
    store.seed(binary | {"globexcorp/a.md": "myglobex.com\n", "plan.md": "Eli\npipeline\nbelief\n"})
    for dry_run in (True, False):
        left = api.redact("kb", ["Globex", "王小明", "Eli"], dry_run=dry_run).left
        assert [(each.path, each.line) for each in left] == [
            *((path, 1) for path in binary),
            ("plan.md", 2),
        ] + [("plan.md", 2)] * (not dry_run)
    assert store.text("[redacted]corp/a.md") == "my[redacted].com\n"
    assert store.text("plan.md", 1) == "[redacted]\npipeline\nbelief\n"
    for path in binary:
        api.purge(f"kb/{path}")
    assert holding(store.url, "globex") == set()


def test_names_that_would_collide_are_numbered(store):
    store.seed({"Zoe Quist.md": "1", "zoe-quist.md": "2", "[redacted].md": "3"})
    redact(store)
    assert store.texts() == {"[redacted]-2.md": "1", "[redacted]-3.md": "2", "[redacted].md": "3"}
    assert tree(store.export("--at", "2")) == {"[redacted]-2.md": b"1", "[redacted]-3.md": b"2"}


def test_a_file_that_cannot_be_edited_is_named_each_time_and_its_text_goes(store, api):
    stubborn = {
        "a.pdf": files.pdf("Signed by Zoe Quist"),
        "b.docx": files.word(Notes="Zoe Quist agreed"),
        "c.db": b"\0\1Zoe Quist was here\0",
        "d.html": b"<html><p>Zoe Qu<!-- a comment -->ist</p></html>",
    }
    store.seed(stubborn)
    store.cli("extract", "kb")
    api.build_index("kb")
    for flags in (["--dry-run"], ["--yes"], ["--yes"]):
        assert [each["path"] for each in redact(store, *flags, code=3)["left"]] == [*stubborn]
    store.cli("extract", "kb", "--again", code=None)
    assert holding(store.url, "quist") == {"blobs.data"}
    assert store.json("search", "signed agreed", "kb", code=None) == []
    assert {path: store.bytes(path) for path in stubborn} == stubborn
    for found in store.json("base", "scan", "kb", "--deny", TERM, code=3):
        store.cli("purge", f"kb/{found['path']}", "--yes", code=None)
    assert holding(store.url, "quist") == set()


def test_the_deny_list_and_names_in_use_stay_and_are_told(store, api):
    store.seed({"a": TERM})
    api.configure_base("kb", deny=[TERM])
    assert "deny-list still has" in store.cli("redact", "kb", "--term", TERM, "--yes").err
    assert holding(store.url, "quist") == {"bases.deny"}
    api.add_member("zoe.quist@example.com", "kb", "editor")
    Talk(store, user="zoe.quist@example.com")
    assert "runs.person" in holding(store.url, "quist")
    assert [each["where"] for each in redact(store, code=3)["left"]] == ["member"]
    api.remove_member("zoe.quist@example.com", "kb")
    redact(store)
    assert "runs.person" not in holding(store.url, "quist")


def test_a_key_goes_though_it_looks_like_noise(store, api):
    key = "ghp_16C7e42F292c6912E7710c838347Ae178B4a"
    store.seed({"env": f"TOKEN={key}\n"})
    api.redact("kb", [key])
    assert store.text("env", 1) == "TOKEN=[redacted]\n"


@pytest.mark.parametrize("terms", [[], ["redacted"], ["x"], ["a\nb c"]])
def test_what_is_no_term_is_refused(store, api, terms):
    store.seed({"a": "x"})
    with pytest.raises(Invalid):
        api.redact("kb", terms)
    assert "--yes" in store.cli("redact", "kb", "--term", TERM, code=2).err


def test_the_store_is_never_sent_the_term(store, api, monkeypatch):
    store.seed({"Zoe Quist.md": TERM})
    sent, rows = [], store.database.pool.rows
    monkeypatch.setattr(
        store.database.pool, "rows", lambda *a, **k: sent.append(a) or rows(*a, **k)
    )
    api.redact("kb", [TERM])
    assert "[redacted]" in repr(sent) and "quist" not in repr(sent).lower()


def test_an_interrupted_redaction_is_finished_by_the_next(store, api, monkeypatch):
    store.seed({f"{n}.md": f"{n} {TERM}" for n in range(5)})
    monkeypatch.setattr(redacting, "_AT_ONCE", 2)
    real, calls = store.database.redact, []

    async def failing(*args):
        calls.append(args)
        if len(calls) == 2:
            raise Unavailable("The connection was cut.")
        await real(*args)

    monkeypatch.setattr(store.database, "redact", failing)
    with pytest.raises(Unavailable):
        api.redact("kb", [TERM])
    assert api.check() == [] and len(api.scan("kb", deny=[TERM])) == 3
    assert api.redact("kb", [TERM]).left == []
    assert holding(store.url, "quist") == set()


def test_no_client_can_redact_without_a_record(store):
    store.seed({"a": "1"})
    plan = dict.fromkeys(["contents", "withheld", "unstaged", "conversations"], ())

    async def rewrite(database, label):
        async with command(database, "kb", label) as writer:
            await database.redact(
                writer.base.id, writer.run, plan | {"values": {}, "reindexes": False}
            )

    store.do(rewrite, "put")
    assert len(store.json("events", "--type", "base.redacted")) == 1


def test_appends_stay_small_and_a_full_base_can_be_redacted(store, api):
    store.seed({"log": f"{TERM}\n" + "x\n" * 20000})
    store.turn("for n in $(seq 30); do echo $n >> log; done")
    before = api.configure_base("kb", quota=1).used
    api.redact("kb", [TERM])
    assert api.base("kb").used < before + 20000
    assert store.text("log", 3) == "[redacted]\n" + "x\n" * 20000 + "1\n2\n"


@pytest.mark.parametrize("reads_again", [False, True])
def test_a_live_run_sees_it_and_its_stale_save_is_refused_and_kept(store, reads_again):
    store.seed({"a.md": f"one\n{TERM}\n", "Zoe Quist/b.md": "b\n"})
    mount = store.mount()
    old = mount.sh("cat a.md 'Zoe Quist/b.md' >/dev/null; cat a.md")
    assert redact(store)["live_runs"] == [mount.run]
    mount.sees("[redacted]/b.md", "b\n")
    if reads_again:
        mount.sees("a.md", "one\n[redacted]\n")
    assert errno_of((mount.kb / "a.md").write_text, old + "two\n") == errno.ESTALE
    assert store.refused(store.conflicts()[0]).decode() == old + "two\n"
    mount.sh("sed -i s/one/uno/ a.md")
    assert store.text("a.md") == "uno\n[redacted]\n"
    mount.unmount()
    redact(store)
    assert holding(store.url, "quist") == set()


def test_a_correct_save_lands_after_a_redaction(store):
    store.seed({"a.md": f"one\n{TERM}\n"})
    mount = store.mount()
    mount.sh("cat a.md")
    redact(store)
    mount.sees("a.md", "one\n[redacted]\n")
    mount.sh("sed -i s/one/uno/ a.md")
    assert (store.text("a.md"), store.kinds()) == ("uno\n[redacted]\n", [])


def test_a_run_whose_earlier_versions_were_rewritten_can_still_save(store):
    store.seed({"a.md": "one\n"})
    mount = store.mount()
    store.put("a.md", f"one\n{TERM}\n")
    mount.sees("a.md", f"one\n{TERM}\n")
    store.put("a.md", f"one\n{TERM}\ntwo\n")
    wait_for(lambda: (mount.kb / "a.md").stat().st_size > 15)
    os.close(os.open(mount.kb / "a.md", os.O_RDONLY))  # it knows this version, and not its bytes
    redact(store)
    wait_for(lambda: mount.sh("cat a.md", ok=None) == "one\n[redacted]\ntwo\n")
    mount.sh("sed -i s/one/uno/ a.md || sed -i s/one/uno/ a.md")
    assert store.text("a.md") == "uno\n[redacted]\ntwo\n"


def test_a_live_run_under_review_proposes_the_redacted_text(store, api):
    store.seed({"a.md": "one\n"}, review=True)
    mount = store.mount()
    mount.sh("echo Zoe Quist 1 > b.md; echo Zoe Quist 2 > b.md")
    redact(store)
    mount.sh("echo two >> a.md")
    mount.unmount()
    assert holding(store.url, "quist") == set()
    api.approve(api.proposals()[0].id)
    assert store.texts() == {"a.md": "one\ntwo\n", "b.md": "[redacted] 2\n"}


def test_a_copy_takes_the_new_text_and_names_at_its_next_run(store):
    store.seed({"a.md": TERM, "Zoe Quist/b.md": "b"})
    store.mode = "copy"
    (first := store.mount()).unmount()
    redact(store)
    store.mount(at=first.root).unmount()
    assert tree(first.kb) == {"a.md": b"[redacted]", "[redacted]": None, "[redacted]/b.md": b"b"}
    assert store.kinds() == []


def test_a_sync_does_not_bring_it_back(store, api, tmp_path):
    (source := tmp_path / "source").joinpath("Zoe Quist").mkdir(parents=True)
    for path, text in {"a.md": TERM, "b.md": TERM, "c.md": "c", "Zoe Quist/d.md": "d"}.items():
        (source / path).write_text(text)
    api.sync_folder("kb", source)
    hashes = [node.hash for path, node in store.ls().items() if path == "a.md"]
    redact(store)
    assert holding(store.url, hashes[0]) == set()  # or the term could be guessed from it
    (source / "a.md").write_text(f"{TERM} again")
    (source / "b.md").write_text("[redacted]")
    (source / "c.md").write_text("new")
    assert {"a.md", "Zoe Quist/d.md"} <= api.sync_folder("kb", source).skipped.keys()
    assert holding(store.url, "quist") == set()
    (source / "b.md").write_text("[redacted], and more")
    api.sync_folder("kb", source)
    assert store.texts() == {
        "[redacted]/d.md": "d",
        "a.md": "[redacted]",
        "b.md": "[redacted], and more",
        "c.md": "new",
    }
    (source / "a.md").write_text("someone")
    (source / "Zoe Quist").rename(source / "people")
    api.sync_folder("kb", source, overwrite=True)
    assert not api.sync_folder("kb", source).skipped
    assert (store.text("a.md"), store.text("people/d.md")) == ("someone", "d")


@pytest.mark.parametrize(("path", "text"), [("a.md", TERM), ("Zoe Quist.md", "cv")])
def test_a_synced_file_that_has_moved_does_not_bring_it_back(store, api, tmp_path, path, text):
    (source := tmp_path / "source").mkdir()
    for name, data in {path: text, "b.txt": "b", "c.txt": "c"}.items():
        (source / name).write_text(data)
    api.sync_folder("kb", source)
    redact(store)
    before = store.texts()
    (source / "old").mkdir()
    for name in (path, "b.txt"):
        (source / name).rename(source / "old" / name)
    (source / "c.txt").write_text("new")
    for _ in range(2):
        assert f"old/{path}" in api.sync_folder("kb", source).skipped
    assert holding(store.url, "quist") == set() and store.texts() == before | {"c.txt": "new"}
    (source / "old" / path).unlink()
    api.sync_folder("kb", source, overwrite=True)
    (source / "d.txt").write_text("d")
    assert not api.sync_folder("kb", source).skipped
    assert store.texts() == {"c.txt": "new", "d.txt": "d", "old/b.txt": "b"}


def test_only_an_owner_of_the_base_may(store, api):
    store.seed({"a": TERM})
    store.seed({"b": "1"}, "other", agents=["bob"])
    api.add_member("pat", "kb", "owner")
    api.add_member("sam", "kb", "editor")
    for grant in ({"agent": "ann"}, {"user": "sam"}, {"user": "pat", "read_only": True}):
        with pytest.raises(Denied):
            call(
                redacting.redact,
                store.database.as_token(digest(store.token(**grant))),
                "kb",
                [TERM],
            )
    run_labelled(store, "bob", TERM, "true")
    store.go_remote(user="pat")
    assert [each["where"] for each in redact(store, code=3)["left"]] == ["unseen"]
    assert store.text("a", 1) == "[redacted]"

    async def on_the_page(owner):
        return await owner.seen_by("pat", "owner").redact("kb", [TERM])

    assert store.api(on_the_page).left == []
    assert holding(store.url, "quist") == set()


def test_the_server_judges_labels_and_reasons(store, api):
    store.seed({"a": "1"}, review=True)
    store.turn("echo 2 > a")
    api.configure_base("kb", deny=[TERM])
    store.go_remote()
    number = str(store.api(AsyncStore.proposals)[0].id)
    assert "denied term" in store.cli("proposals", "reject", number, "--reason", TERM, code=3).err
    run_labelled(store, "ann", f"about {TERM}", "true")
    assert api.runs(agent="ann")[-1].label == "about [redacted]"
    assert holding(store.url, "quist") == {"bases.deny"}
