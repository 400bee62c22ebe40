"""`kbfs base split`, and `purge` of what is no single document."""

import random
from contextlib import nullcontext, suppress

import pytest

from kbfs import Denied, Invalid, KbfsError, Unknown
from kbfs.admin.splitting import split_base
from kbfs.history import rows
from kbfs.model.tokens import digest
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from tests.agents.test_conversations import Talk
from tests.dumps import holding
from tests.extraction import files
from tests.support import call, tree, wait_for


def left_of(store, word):
    """The columns that have a word in the old base's rows, or in those of no base."""
    return holding(store.url, word, call(store.database.base, "kb").id)


def split(store, folder="hr", code=0):
    return store.json("base", "split", f"kb/{folder}", "new", code=code)


def test_a_folder_moves_with_its_history_and_nothing_of_it_stays(store, api):
    store.seed({"hr/salary-old.md": "salary 0\n", "open.md": "open\n"})
    store.rm("hr")  # an earlier folder of the same name
    store.seed({"hr/salary.md": "salary 1\n", "hr/sub/salary-b.md": "salary b\n"})
    store.put("hr/salary.pdf", files.pdf("The salary list"))
    store.cli("extract", "kb")
    api.link("eve", "kb", review=True, write=["hr", "hr/sub"])
    api.link("fay", "kb", review=True)
    api.add_member("pat", "kb", "owner")
    api.configure_base("kb", deny=["Globex"], retention=10**8, max_size=10**6, quota=10**9)
    api.build_index("kb")
    run = store.turn("echo salary 2 >> hr/salary.md; echo more >> open.md")
    store.cli("put", "kb/hr/salary.md", "--expect", "7", stdin="salary draft", code=3)
    store.turn("echo salary 3 >> hr/salary.md", "eve")
    store.turn("mkdir hr/n; echo salary > hr/n/salary-c.md; echo c > c.md", "fay")
    killed = store.mount("bob")
    killed.sh("rm hr/sub/salary-b.md open.md")
    wait_for(lambda: store.journal_size() == 2)
    killed.kill()
    store.cli("recover")
    Talk(store).ok("read", path="kb/hr/salary.md")
    before, revision, secret = (
        tree(store.export()),
        api.base("kb").revision,
        store.ls()["hr/salary.md"],
    )

    done = split(store)
    assert left_of(store, "salar") == set()
    assert api.check() == []
    counts = "documents", "trashed", "versions", "conflicts", "holds", "proposals", "scoped_agents"
    assert [done[key] for key in counts] == [3, 1, 5, 1, 1, 2, ["eve"]]
    assert call(store.database.sizes, call(store.database.base, "kb").id, [secret.hash]) == []
    assert store.texts() == {"open.md": "open\nmore\n"}
    assert store.json("trash", "kb") == []
    assert "salary" not in store.cli("diff", run, "--base", "kb").out
    assert "salary" not in store.cli("log", "kb", "--since", "0").out

    store.cli("export", "new", store.folder / "then", "--at", str(revision))
    assert tree(store.folder / "then") == {p[3:]: v for p, v in before.items() if p[:3] == "hr/"}
    assert "ann" in store.cli("log", "new/salary.md").out
    assert "salary.pdf" in store.cli("search", "list", "new").out
    old, new = api.base("kb"), api.base("new")
    for setting in ("deny", "retention", "max_size", "quota"):
        assert getattr(new, setting) == getattr(old, setting)
    assert {each.base for each in (*api.links(), *api.members())} == {"kb"}
    assert api.links("eve")[0].write == ()
    (conflict,) = store.conflicts()
    assert (conflict.base, conflict.path) == ("new", "salary.md")
    assert store.refused(conflict) == b"salary draft"
    for proposal in api.proposals():
        api.approve(proposal.id)
    (hold,) = api.holds(base="new")
    store.cli("holds", "confirm", str(hold.id))
    api.restore("new/salary-old.md")
    assert store.ls().keys() == {"c.md", "open.md"}
    assert store.ls("new").keys() == {"n/salary-c.md", "salary-old.md", "salary.md", "salary.pdf"}
    assert store.text("salary.md", base="new") == "salary 1\nsalary 2\nsalary 3\n"
    api.undo(run)
    assert store.text("open.md") == "open\n"


def test_what_has_left_the_folder_stays_without_its_past_there(store, api):
    store.seed({"hr/salary.md": "salary\n", "hr/sub/b.md": "salary b\n", "hr/sub/c.md": "salary c"})
    store.seed({"x/a.md": "outside\n", "hr/a.md": "salary a\n"})
    store.put("hr/salary.md", "for all\n")
    store.put("hr/sub/b.md", "b\n")
    store.rm("hr/sub/c.md")
    store.mv("hr/salary.md", "policy.md")
    store.mv("hr/sub", "public")
    store.mv("x/a.md", "hr/came.md")
    store.put("policy.md", "for all, again\n")
    split(store, code=3)  # both bases have the versions that were moved out
    assert left_of(store, "salar") == left_of(store, "outside") == set()
    assert store.texts() == {"policy.md": "for all, again\n", "public/b.md": "b\n"}
    assert store.text("policy.md", 2) == "for all\n"
    assert store.texts("new") == {"a.md": "salary a\n", "came.md": "outside\n"}
    api.restore("new/sub")
    api.restore("new/salary.md", version=1)
    assert store.text("salary.md", base="new") == "salary\n"
    assert store.text("sub/b.md", 1, base="new") == "salary b\n"
    for name in ("kb", "new"):
        store.cli("log", name, "--since", "0")
        api.configure_base(name, retention=0)
    api.gc()


@pytest.mark.parametrize("seed", range(6))
def test_both_bases_keep_their_own_past_after_any_moves(store, api, seed):
    chance = random.Random(seed)
    store.seed({"hr/f0/d0": "start", "f1/d1": "start", "hr/keep": "start", "keep": "start"})
    past = {}
    for step in range(2, 45):
        documents = [path for path in store.ls() if not path.endswith("keep")]
        folders = store.folders()
        folder, kind = chance.choice(["", *(f"{each}/" for each in folders)]), chance.random()
        with suppress(KbfsError):  # such as a folder into itself
            if kind < 0.35 or not documents:
                path = chance.choice([*documents, f"{folder}d{step}", f"{folder}f{step}/d{step}"])
                store.put(path, f"text {step}")
            elif kind < 0.9:
                path = chance.choice([*documents, *(each for each in folders if each != "hr")])
                store.mv(path, folder + path.rpartition("/")[2])
            else:
                store.rm(chance.choice(documents))
        past[api.base("kb").revision] = store.texts()
    split(store, code=None)

    def part(texts, inside):
        return {p.removeprefix("hr/"): t for p, t in texts.items() if p.startswith("hr/") == inside}

    now = past[max(past)]
    assert (store.texts(), store.texts("new")) == (part(now, False), part(now, True))
    for revision, texts in past.items():
        old, new = (
            {
                path: store.do(read_content, base, node)
                for path, node in call(rows.tree_at, store.do(Reader.open, base), revision).items()
                if not node.is_folder
            }
            for base in ("kb", "new")
        )
        assert old.items() <= part(texts, False).items()
        assert new.items() >= part(texts, True).items()


async def read_content(database, base, node):
    return (await Contents(await Reader.open(database, base)).whole(node.content)).decode()


def test_content_that_is_shared_stays_and_is_named(store):
    store.seed({"hr/a.md": "same", "b.md": "same"})
    assert split(store, code=3)["copies"] == ["b.md"]
    assert (store.texts(), store.texts("new")) == ({"b.md": "same"}, {"a.md": "same"})


def test_a_live_run_sees_it_go_and_loses_no_edit(store, mode):
    store.seed({"hr/sub/a.md": "salary\n", "hr/b.md": "b\n", "open.md": "1\n"})
    store.go_remote(agent="ann", bases=["kb"])
    mount = store.mount()
    mount.sh("cat hr/sub/a.md; echo more >> hr/b.md")
    store.cli("checkpoint", mount.root)
    file = (mount.kb / "hr/sub/a.md").open("r+b", buffering=0)
    assert store.do(split_base, "kb/hr", "new").live_runs == [mount.run]
    if mode == "mount":
        wait_for(lambda: mount.sh("ls") == "open.md\n")
    with pytest.raises(OSError, match="Stale") if mode == "mount" else nullcontext(), file:
        file.write(b"edited\n")
    mount.sh("echo 2 >> open.md")
    mount.unmount()
    (conflict,) = store.conflicts()
    assert store.refused(conflict) == b"edited\n"
    assert store.texts() == {"open.md": "1\n2\n"}
    assert store.texts("new") == {"b.md": "b\nmore\n", "sub/a.md": "salary\n"}
    again = store.mount(at=mount.root)
    assert tree(again.kb) == {"open.md": b"1\n2\n"}


def test_what_a_live_run_under_review_did_there_is_proposed_in_the_new_base(store, api):
    store.seed({"hr/salary.md": "salary\n", "open.md": "1\n"}, review=True)
    mount = store.mount()
    mount.sh("echo salary 1 > hr/salary.md; echo salary 2 > hr/salary.md; echo 2 > open.md")
    split(store)
    mount.sh("echo 3 > open.md")
    mount.unmount()
    assert left_of(store, "salar") == set()
    for proposal in api.proposals():
        api.approve(proposal.id)
    assert (store.texts(), store.texts("new")) == ({"open.md": "3\n"}, {"salary.md": "salary 2\n"})


def test_a_split_that_is_refused_changes_nothing(store, api):
    store.seed({"hr/a.md": "salary", "b.md": "b"}, review=True)
    store.turn("mv hr/a.md salary.md")
    before = store.rows()
    for folder, name, error, words in [
        ("kb/hr", "new", Unknown, "Proposal 1 moves"),
        ("kb/hr", "kb", KbfsError, "exists already"),
        ("kb/b.md", "new", Unknown, "no folder"),
        ("kb", "new", Invalid, "whole base"),
        ("kb/hr", "a/b", KbfsError, "a base"),
    ]:
        with pytest.raises(error, match=words):
            api.split_base(folder, name)
    api.add_member("pat", "kb", "owner")
    for grant in ({"user": "pat"}, {"owner": True, "bases": ["kb"]}):
        with pytest.raises(Denied):
            call(split_base, store.database.as_token(digest(store.token(**grant))), "kb/hr", "new")
    assert store.rows() == before
    api.reject(1)
    split(store)
    assert left_of(store, "salar") == set()


def test_each_base_goes_on_syncing_its_own_part(store, api, tmp_path):
    (source := tmp_path / "source").joinpath("hr").mkdir(parents=True)
    (source / "hr/salary.md").write_text("salary 1")
    (source / "a.md").write_text("a")
    api.sync_folder("kb", source)
    split(store)
    (source / "hr/salary.md").write_text("salary 2")
    (source / "hr/more.md").write_text("salary 3")
    (source / "a.md").write_text("b")
    assert api.sync_folder("kb", source, overwrite=True).ignored == ["hr"]
    api.sync_folder("new", source / "hr")
    assert left_of(store, "salar") == set() and store.kinds() == []
    assert store.texts() == {"a.md": "b"}
    assert store.texts("new") == {"more.md": "salary 3", "salary.md": "salary 2"}


def test_a_sync_does_not_bring_the_folder_back_under_another_name(store, api, tmp_path):
    (source := tmp_path / "source").joinpath("hr").mkdir(parents=True)
    (source / "hr/a.md").write_text("salary")
    (source / "b.md").write_text("b")
    api.sync_folder("kb", source)
    split(store)
    (source / "hr").rename(source / "people")
    assert [*api.sync_folder("kb", source).skipped] == ["people/a.md"]
    assert left_of(store, "salar") == set()


def test_purge_takes_a_folder(store, api):
    store.seed({"salary/a.md": "salary", "salary/sub/b.md": "salary b", "open.md": "1"})
    store.rm("salary/sub")
    store.cli("put", "kb/salary/a.md", "--expect", "7", stdin="salary draft", code=3)
    api.link("eve", "kb", review=True)
    store.turn("mkdir salary/n; echo salary c > salary/n/c.md", "eve")
    mount = store.mount()
    mount.sh("cat salary/a.md")
    assert store.json("purge", "kb/salary", "--yes")["documents"] == 4
    wait_for(lambda: mount.sh("ls") == "open.md\n")
    assert holding(store.url, "salar") == set()
    with pytest.raises(Unknown):
        api.purge("kb")


def test_purge_takes_each_path_that_a_scan_prints(store, api):
    store.seed({"Acme.md": "1", "d/b.md": "Acme", "Acme/c.md": "3", "e.md": "4", "open.md": "5"})
    store.cli("put", "kb/e.md", "--expect", "7", stdin="Acme draft", code=3)
    store.rm("d/b.md")
    for old, new in (("Acme.md", "a.md"), ("d", "f"), ("Acme", "g"), ("e.md", "h.md")):
        store.mv(old, new)
    for path in {each.path for each in api.scan("kb", deny=["Acme"])}:
        store.cli("purge", f"kb/{path}", "--yes")
    assert holding(store.url, "acme") == set()
    assert store.texts() == {"h.md": "4", "open.md": "5"}


def test_a_draft_goes_on_after_a_redaction_and_a_split(store, api):
    store.seed({"hr/a.md": "a\n", "open.md": "1\n"}, review=True, continues=True)
    store.turn("echo salary > hr/salary.md; echo Acme > Acme.md")
    store.turn("echo salary 2 >> hr/salary.md; echo 2 >> open.md")
    api.redact("kb", ["Acme"])
    split(store)
    store.turn("echo more >> '[redacted].md'")
    assert left_of(store, "salar") == holding(store.url, "acme") == set()
    for proposal in api.proposals():
        api.approve(proposal.id)
    assert store.texts() == {"[redacted].md": "[redacted]\nmore\n", "open.md": "1\n2\n"}
    assert store.text("salary.md", base="new") == "salary\nsalary 2\n"


def test_a_snapshot_has_the_new_names_and_nothing_that_was_in_the_folder(store, api):
    store.seed({"Acme/Acme.md": "Acme", "hr/sub/a.md": "salary"})
    api.link("ann", "kb", at=api.create_snapshot("kb", "then").name)
    store.put("hr/sub/a.md", "for all")
    store.mv("hr/sub", "public")
    api.redact("kb", ["Acme"])
    split(store, code=3)
    assert tree(store.mount().kb) == {"[redacted]": None, "[redacted]/[redacted].md": b"[redacted]"}
    assert left_of(store, "salar") == holding(store.url, "acme") == set()


@pytest.mark.parametrize("erasure", ["split", "purge", "redact"])
def test_a_stale_save_is_kept_from_the_other_readers_of_the_base(store, api, mode, erasure):
    store.seed({"hr/salary.md": "salary 1\n", "open.md": "1\n"})
    api.add_member("pat", "kb", "owner")
    api.add_member("sam", "kb", "editor")
    grants = {"ann": "agent", "bob": "agent", "pat": "user", "sam": "user"}
    readers = {
        name: store.database.as_token(digest(store.token(**{kind: name})))
        for name, kind in grants.items()
    }

    def shown_to():
        return {name for name, database in readers.items() if call(database.conflicts)}

    store.go_remote(agent="ann")
    mount = store.mount()
    mount.sh("cat hr/salary.md")
    with suppress(OSError), (mount.kb / "hr/salary.md").open("r+b", buffering=0) as file:
        if erasure == "redact":
            api.redact("kb", ["salary"])
        else:
            api.purge("kb/hr") if erasure == "purge" else api.split_base("kb/hr", "new")
        file.write(b"salary 2\n")
    owners = {"pat"} if erasure == "redact" else set()
    store.cli("checkpoint", mount.root, code=None)
    assert shown_to() == {"ann", *owners}
    assert mount.unmount().conflicts == 1
    store.sql("update kbfs.runs set ended_at = ended_at - interval '2 minutes'")
    store.go_remote(agent="bob")
    assert "salary" not in store.cli("--json", "events").out
    assert shown_to() == owners
    store.go_remote()
    assert [store.refused(each) for each in store.conflicts()] == [b"salary 2\n"]


@pytest.mark.parametrize(
    "script",
    ["echo salary 3 >> hr/salary.md", "echo salary > hr/n/b.md", "echo salary 3 > hr/salary.md"],
)
def test_a_run_under_review_proposes_nothing_of_the_folder_afterwards(store, api, script):
    store.seed({"hr/salary.md": "salary\n", "open.md": "1\n"}, review=True)
    mount = store.mount()
    mount.sh("echo salary 2 > hr/salary.md; mkdir hr/n; echo salary > hr/n/a.md")
    split(store)
    mount.sh(script, ok=None)
    mount.sh("echo 3 > open.md")
    mount.unmount()
    kb = "(select id from kbfs.bases where name = 'kb')"
    assert store.sql(f"select path from kbfs.proposed where base_id = {kb}") == [("open.md",)]
