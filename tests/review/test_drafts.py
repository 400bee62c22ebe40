"""Runs that go on from their agent's waiting proposal."""

import io
import random
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

import kbfs
from tests.agents.test_conversations import Talk
from tests.store.psql import Agent
from tests.support import TEXT, tree

FILES = {"plan": TEXT, "log": "one\n", "d/a": "a\n", "d/b": "b\n"}
FIRST = """sed -i 's/line 2$/two/' plan; echo two >> log; mkdir -p e/f; echo new > e/f/new
           mv d moved; rm moved/b"""


def edited(*changes, text=TEXT):
    for number, line in changes:
        text = text.replace(f"line {number}\n", f"{line}\n")
    return text


DRAFT = {"plan": edited((2, "two")), "log": "one\ntwo\n", "e/f/new": "new\n", "moved/a": "a\n"}


@pytest.fixture
def api(store):
    store.seed(FILES)
    with kbfs.connect(store.url, author="olga") as api:
        api.link("ann", "kb", review=True, continues=True)
        yield api


def texts(folder):
    return {path: data.decode() for path, data in tree(folder).items() if data is not None}


def the_proposal(api):
    (waiting,) = api.proposals()
    return waiting.id


def changes(api):
    return {c.path: c.action for c in api.proposal_details(the_proposal(api)).changes}


def ok(run, name, **arguments):
    result = run.call(name, arguments)
    assert not result.is_error, result.text
    return result.text


def write(api, path, content):
    with api.tools("ann") as run:
        run.call("read", {"path": path})
        ok(run, "write", path=path, content=content)


def test_the_next_run_sees_the_draft_over_the_base_and_leaves_one_proposal(store, api, mode):
    mount = store.mount()
    mount.sh(FIRST)
    (first,) = mount.unmount().proposals
    store.put("plan", edited((15, "theirs")))
    store.put("d/c", "c\n")
    mount = store.mount(at=mount.root)
    merged = edited((2, "two"), (15, "theirs"))
    assert texts(mount.kb) == DRAFT | {"plan": merged, "moved/c": "c\n"}
    assert sorted(mount.sh("kbfs grep -l '^(two|new|b)$' kb").split()) == ["e/f/new", "log", "plan"]
    assert "e/f/new" in mount.sh("kbfs search new kb")
    assert "Each turn goes on from what still waits" in mount.status()["text"]
    mount.sh("sed -i 's/line 8$/eight/' plan; echo three >> log; mv e/f/new n; rm -r e; mv moved m")
    (second,) = mount.unmount().proposals
    assert changes(api) == {
        "plan": "write",
        "log": "write",
        "n": "create",
        "m": "move",
        "d/b": "delete",
    }
    assert (api.proposal(first).state, api.proposal(first).continued_in) == ("continued", second)
    assert f"continued in proposal {second}" in store.cli("proposals", "approve", "1", code=1).err
    store.put("plan", before := edited((15, "theirs"), (19, "later")))
    done = api.approve(second)
    assert store.texts() == {
        "plan": edited((2, "two"), (8, "eight"), text=before),
        "log": "one\ntwo\nthree\n",
        "n": "new\n",
        "m/a": "a\n",
        "m/c": "c\n",
    }
    assert api.run_info(done.run).agent == "ann (approved by olga)"
    assert api.undo(done.run).left == []
    assert store.texts() == FILES | {"plan": before, "d/c": "c\n"}
    assert texts(store.mount(at=mount.root).kb) == store.texts()


def test_a_run_that_only_reads_changes_nothing(store, api, mode):
    large = TEXT + "".join(f"filler {n}\n" for n in range(40_000))
    store.put("plan", large)
    store.turn(FIRST)
    store.put("plan", edited((15, "theirs"), text=large))
    api.configure_base("kb", quota=1)
    before = (
        store.rows(),
        store.sql("select xmin::text, * from kbfs.proposals"),
        api.base("kb").used,
    )
    mount = store.mount()
    assert texts(mount.kb)["plan"] == edited((2, "two"), (15, "theirs"), text=large)
    assert mount.unmount().proposals == []
    assert before[:2] == (store.rows(), store.sql("select xmin::text, * from kbfs.proposals"))
    assert api.base("kb").used == before[2]
    api.configure_base("kb", quota="off")
    store.turn("cp plan copy; echo end >> plan")
    api.approve(the_proposal(api))
    assert store.text("plan") == store.text("copy") + "end\n"
    assert store.text("copy") == edited((2, "two"), (15, "theirs"), text=large)


def test_a_turn_stores_only_what_it_has_changed(store, api):
    store.turn("mkdir e; for n in $(seq 30); do echo $n > e/$n; done; rm d/a; mv log moved")
    live, before = store.mount(), api.base("kb").used
    api.configure_base("kb", quota=before + 6000)
    for text in ("first\n", "second\n"):
        write(api, "kb/e/1", text)
    assert len(changes(api)) == 33
    assert [each.path for each in api.proposal_details(1).changes] == ["e/1"]
    api.reject(the_proposal(api))
    api.configure_base("kb", retention=0, quota="off")
    api.gc("kb")
    live.sh("cat e/1 e/30 > e/both")
    live.unmount()
    api.approve(the_proposal(api))
    assert store.texts() == FILES | {"e/both": "1\n30\n"}


def test_a_change_that_clashes_takes_nothing_back_and_is_kept(store, api):
    store.turn(FIRST)
    store.put("plan", theirs := edited((2, "theirs")))
    store.put("d/b", "edited\n")
    mount = store.mount()
    assert texts(mount.kb) == DRAFT | {"plan": theirs, "moved/b": "edited\n"}
    assert "Your change to kb/plan in proposal 1 clashes" in mount.status()["text"]
    mount.sh("sed -i 's/line 8$/eight/' plan")
    mount.unmount()
    assert sorted(store.kinds()) == [
        ("stale-delete", "moved/b", "open"),
        ("stale-write", "plan", "open"),
    ]
    (kept,) = [each for each in store.conflicts() if each.refused]
    assert store.refused(kept).decode() == DRAFT["plan"]
    assert api.approve(the_proposal(api)).conflicts == []
    assert store.text("plan") == edited((8, "eight"), text=theirs)


@pytest.mark.parametrize("decision", ["approve", "part", "reject"])
def test_a_decision_during_a_run_applies_nothing_twice_and_brings_nothing_back(
    store, api, decision
):
    store.turn(FIRST)
    mount = store.mount()
    mount.sh("echo three >> log; sed -i 's/line 8$/eight/' plan")
    if decision == "reject":
        api.reject(1)
    else:
        api.approve(1, only=["log"] if decision == "part" else None)
    assert "three" not in store.text("log")
    api.configure_base("kb", retention=0)
    api.gc("kb")
    mount.sh("cp e/f/new e/f/more")
    mount.unmount()
    assert api.approve(the_proposal(api)).conflicts == []
    expected = (DRAFT if decision == "approve" else FILES) | {"e/f/more": "new\n"}
    log = "one\nthree\n" if decision == "reject" else "one\ntwo\nthree\n"
    plan = edited((8, "eight"), text=expected["plan"])
    assert store.texts() == expected | {"log": log, "plan": plan}


@pytest.mark.parametrize("is_edited", [False, True])
def test_approving_the_draft_is_no_outside_change_to_what_the_run_deletes(store, api, is_edited):
    store.turn("echo two >> log")
    mount = store.mount()
    mount.sh("echo three >> log; rm log")
    api.approve(1)
    if is_edited:
        store.put("log", "theirs\n")
    mount.sh("echo new > new")
    mount.unmount()
    api.approve(the_proposal(api))
    assert store.texts().get("log") == ("theirs\n" if is_edited else None)
    assert store.kinds() == [("stale-delete", "log", "open")] * is_edited


def test_a_name_that_the_draft_has_freed_stays_free_after_its_approval(store, api):
    store.turn("rm log; mv plan moved")
    mount = store.mount()
    api.approve(1)
    mount.sh("echo new > log; echo new > plan")
    mount.unmount()
    assert api.approve(the_proposal(api)).conflicts == store.conflicts() == []
    assert store.texts() == FILES | {"log": "new\n", "plan": "new\n", "moved": TEXT}


def test_an_approval_between_the_join_and_its_commit_is_noticed(store, api, monkeypatch):
    from kbfs.run.proposer import Proposer

    store.turn("echo two >> log")
    join = Proposer.join

    async def approving_first(self, change):
        store.cli("proposals", "approve", "1")
        return await join(self, change)

    monkeypatch.setattr(Proposer, "join", approving_first)
    with api.tools("ann") as run:
        ok(run, "append", path="kb/log", content="three\n")
    api.approve(the_proposal(api))
    assert store.text("log") == "one\ntwo\nthree\n"


@pytest.mark.parametrize("has_draft", [False, True])
def test_two_runs_at_once_end_in_one_proposal(store, api, has_draft):
    if has_draft:
        store.turn("echo two >> log")
    mounts = {name: store.mount() for name in "xy"}
    for number, (name, mount) in enumerate(mounts.items(), 1):
        mount.sh(f"echo {name} >> log; sed -i 's/line {number * 8}$/{name}/' plan; mkdir n")
        mount.sh(f"echo {name} > n/{name}; echo {name} > same")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda mount: mount.unmount(), mounts.values()))
    api.approve(the_proposal(api))
    now, (lost,) = store.texts(), store.conflicts()
    assert sorted(now["log"].split()) == ["one", *["two"] * has_draft, "x", "y"]
    assert (now["plan"], now["n/x"], now["n/y"]) == (edited((8, "x"), (16, "y")), "x\n", "y\n")
    assert {now["same"], store.refused(lost).decode()} == {"x\n", "y\n"}


def test_a_killed_run_s_changes_wait_beside_the_draft_until_the_next_run(store, api, mode):
    store.turn(FIRST)
    mount = store.mount()
    mount.sh("echo more >> e/f/new")
    mount.catch_up()
    mount.kill()
    mount = store.mount(at=mount.root if mode != "mount" else None)
    if mode != "unwatched":  # which saves only at its end
        assert [each.interrupted for each in api.proposals()] == [False, True]
        assert texts(mount.kb) == DRAFT | {"e/f/new": "new\nmore\n"}
    seen = texts(mount.kb)
    mount.sh("echo last > last")
    mount.unmount()
    api.approve(the_proposal(api))
    assert store.texts() == seen | {"last": "last\n"}


def test_checkpoints_keep_one_proposal_and_taking_all_back_leaves_none(store, api):
    mount = store.mount()
    for number in (1, 2):
        mount.sh(f"echo {number} >> new; kbfs checkpoint ..")
        assert changes(api) == {"new": "create"}
    mount.unmount()
    store.turn("test $(wc -l < new) = 2; rm new")
    assert api.proposals() == []
    assert "left nothing to propose" in store.cli("proposals", "show", "2").out


@pytest.mark.parametrize("review", [False, True])
def test_a_document_that_a_checkpoint_made_is_no_outside_change(store, api, review):
    api.link("ann", "kb", review=review)
    store.turn(
        """mv log old; echo new > log; mv plan gone; echo new > plan; kbfs checkpoint ..
           echo again > old; rm gone"""
    )
    for each in api.proposals():
        api.approve(each.id)
    assert store.texts() == FILES | {"log": "new\n", "plan": "new\n", "old": "again\n"}
    assert store.conflicts() == []


def test_tools_show_the_draft_as_it_is_now(store, api):
    store.turn(FIRST)
    with api.tools("ann") as run:
        assert "kb/e/f/new" in ok(run, "glob", pattern="**")
        assert "kb/e/f/new" in ok(run, "search", query="new")
        write(api, "kb/other", "by another run\n")
        assert "kb/other" in ok(run, "grep", pattern="another")
        api.reject(the_proposal(api), "No.")
        assert "kb/d/b" in (said := ok(run, "glob", pattern="**")) and "kb/other" not in said
    assert api.proposals() == []


def test_a_conversation_goes_on_across_replicas_and_rests(store, api):
    store.turn(FIRST)
    store.put("plan", edited((15, "theirs")))
    talk = Talk(store)
    for _ in range(2):
        assert "theirs" in (said := talk.ok("read", path="kb/plan")) and "two" in said
    talk.ok("edit", path="kb/plan", old="line 8\n", new="eight\n")
    talk.rest()
    assert the_proposal(api) == 2
    talk.ok("append", path="kb/e/f/new", content="more\n")
    talk.ok("delete", path="kb/moved")
    assert talk.finish().proposals == [3]
    api.approve(the_proposal(api))
    plan = edited((2, "two"), (8, "eight"), (15, "theirs"))
    assert store.texts() == {"plan": plan, "log": "one\ntwo\n", "e/f/new": "new\nmore\n"}


def test_a_draft_outside_narrowed_scopes_is_not_lost(store, api):
    write(api, "kb/top", "top\n")
    api.link("ann", "kb", write=["d"])
    mount = store.mount()
    mount.sh("cp top d/top")
    assert "beside the earlier one" in " ".join(mount.unmount().notices)
    for each in api.proposals():
        api.approve(each.id)
    assert store.texts() == FILES | {"top": "top\n", "d/top": "top\n"}


def test_a_rejection_returns_what_an_earlier_turn_moved_in(store, api):
    store.seed({"idea": "an idea\n", "stays": "s\n"}, "drafts")
    store.turn("mv ../drafts/idea .")
    store.turn("echo more >> log")
    api.reject(the_proposal(api))
    assert store.text("idea", base="drafts") == "an idea\n"


def test_the_terms_and_what_a_credential_can_join(store, api):
    assert "under review" in store.cli("link", "bob", "kb", "--continue", code=1).err
    assert store.json("link", "bob", "kb", "--review", "--continue")["continues"]
    store.turn("echo bob > bob", "bob")
    assert "changed meanwhile" in Agent(store).commit("kb", False, seals=True, joins=[1])
    assert "bob" not in texts(store.mount().kb)
    assert not store.json("link", "bob", "kb", "--no-review")["continues"]
    assert the_proposal(api) == 1


def test_agents_try_alternatives_over_several_turns_and_one_is_approved(store, api, tmp_path):
    api.link("bob", "kb", review=True, continues=True)
    store.go_remote()
    for turn in (1, 2, 3):
        for agent in ("ann", "bob"):
            store.turn(f"echo {agent} {turn} >> idea; sed -i 's/line {turn}$/{agent}/' plan", agent)
        store.put("plan", edited((15, f"theirs {turn}")))
    proposals = {each.agent: str(each.id) for each in api.proposals()}
    assert len(api.proposals()) == 2
    for agent, proposal in proposals.items():
        store.cli("proposals", "export", proposal, tmp_path / agent)
        assert texts(tmp_path / agent) == FILES | {
            "idea": f"{agent} 1\n{agent} 2\n{agent} 3\n",
            "plan": edited((1, agent), (2, agent), (3, agent), (15, "theirs 3")),
        }
    store.cli("proposals", "approve", proposals["bob"])
    assert store.texts() == texts(tmp_path / "bob")
    clashing = store.json("proposals", "export", proposals["ann"], tmp_path / "late", code=3)
    assert sorted(each["path"] for each in clashing["skipped"]) == ["idea", "plan"]
    store.cli("proposals", "reject", proposals["ann"])
    assert texts(store.mount().kb) == store.texts()
    assert "no open proposal" in store.cli("proposals", "export", "1", tmp_path / "x", code=1).err


def test_the_http_api_links_and_exports(store, api, tmp_path):
    store.turn(
        f"{FIRST}; ln -s plan link; : > empty; head -c 9000000 /dev/urandom > 'é {'x' * 120}'"
    )
    api.export_proposal(1, tmp_path / "folder")
    headers = {"authorization": f"Bearer {store.token(owner=True)}"}
    with httpx2.Client(base_url=f"{store.serve().url}/api/v1", headers=headers, timeout=60) as http:
        terms = {"review": True, "continues": True}
        assert http.put("/bases/kb/links/bob", json=terms).json()["continues"]
        assert http.get("/proposals/2/archive").status_code == 404
        with tarfile.open(fileobj=io.BytesIO(http.get("/proposals/1/archive").content)) as archive:
            archive.extractall(tmp_path / "archive", filter="data")
    api.approve(1)
    assert tree(tmp_path / "archive") == tree(tmp_path / "folder") == tree(store.export())


def random_script(rng, turn, length):
    names = ["plan", "log", "x", "d", "e", "d/a", "d/b", "d/e", "e/a", "e/d", "d/e/a"]
    commands = ["echo {n} >> {a}", "echo {n} > {a}", "mv -T {a} {b}", "mv -T {a} {b}"]
    commands += ["mkdir -p {a}", "rm -r {a}", "cp -T {a} {b}", "sed -i '1i {n}' {a}"]
    return "; ".join(
        rng.choice(commands).format(n=f"{turn}.{n}", a=rng.choice(names), b=rng.choice(names))
        + " || true"
        for n in range(length)
    )


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 11, 14])
def test_random_turns_with_checkpoints_kills_and_approvals(store, api, seed):
    store.put("anchor", "stays\n")
    rng, local, mount = random.Random(seed), store.export(), store.mount()
    for turn in range(14):
        mount.sh(script := random_script(rng, turn, 6))
        subprocess.run(["bash", "-c", script], cwd=local, capture_output=True, check=True)
        if (event := rng.choice(["checkpoint", "approval", "end", "kill"])) == "checkpoint":
            mount.sh("kbfs checkpoint ..")
        elif event == "approval":
            for each in api.proposals():
                api.approve(each.id)
        elif event == "end":
            mount.unmount()
            mount = store.mount()
        else:
            mount.sh(last := f"echo {turn} > anchor")  # a commit takes the journal along
            subprocess.run(["bash", "-c", last], cwd=local, check=True)
            mount.kill()
            mount = store.mount()
        assert tree(mount.kb) == tree(local), (turn, event)
    mount.unmount()
    for each in api.proposals():
        api.approve(each.id)
    assert (tree(store.export()), store.conflicts()) == (tree(local), [])


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 2, 3))])
def test_random_turns_leave_what_a_local_folder_has(store, api, mode, seed):
    rng, local, at = random.Random(seed), store.export(), store.mount_point()
    store.put("anchor", "stays\n")
    (local / "anchor").write_text("stays\n")
    for turn in range(6):
        script = random_script(rng, turn, 8)
        mount = store.mount(at=at)
        assert tree(mount.kb) == tree(local)
        mount.sh(script)
        subprocess.run(["bash", "-c", script], cwd=local, capture_output=True, check=True)
        mount.unmount()
    api.approve(the_proposal(api))
    assert (tree(store.export()), store.conflicts()) == (tree(local), [])
